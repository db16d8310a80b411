#include "daemon/server/server.h"

#include <assert.h>
#include <errno.h>
#include <sys/socket.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/namespaces.h"
#include "daemon/base/log.h"
#include "daemon/base/resources.h"
#include "daemon/cache/transfer.h"
#include "daemon/nvrtc/precompile.h"
#include "daemon/server/connection.h"
#include "daemon/server/maintenance.h"
#include "daemon/server/systemd.h"

#define FAST_TICK_MS 100
#define SLOW_TICK_MS KC_SECOND_MS
#define CHORES_MS (5 * KC_SECOND_MS)
#define ACCEPTS_PER_TURN 64

static const int signals[] = {SIGHUP, SIGINT, SIGTERM};

static void tick_cb(uv_timer_t *clock);

static void accept_cb(uv_poll_t *listener, int status, int events)
{
    (void)status, (void)events;
    struct kc_server *server = KC_CONTAINER(listener, struct kc_server, listener);
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(server->launch->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE)
                uv_poll_stop(listener); /* until the next tick */
            return;
        }
        kc_connection_open(server, fd);
    }
}

static uint64_t count_jobs(const struct kc_config *config)
{
    if (config->build_jobs > 0)
        return config->build_jobs;
    struct kc_resources resources = kc_resources_measure();
    uint64_t jobs = resources.cores + resources.cores / 2; /* a worker idles while a header comes */
    return KC_MAX(KC_MIN(jobs, resources.memory_bytes / config->build_max_memory), 1U);
}

static void reload(struct kc_server *server)
{
    struct kc_config config;
    if (kc_launch_read_config(server->launch, &config) < 0) {
        kc_log(LOG_ERR, "keeping the old configuration: %s", kc_error_message());
        return;
    }
    server->config = config;
    server->registry.surveyed_generation = 0;
    kc_scheduler_set_jobs(&server->builds.scheduler, count_jobs(&config));
    kc_chores_apply_limits(server);
    kc_log(LOG_INFO, "reloaded the configuration");
}

void kc_server_drain(struct kc_server *server, const char *reason)
{
    if (server->draining_ms)
        return;
    kc_log(LOG_INFO, "stopping: %s", reason);
    kc_systemd_notify("STOPPING=1");
    server->draining_ms = uv_now(server->loop);
    uv_close((uv_handle_t *)&server->listener, NULL);
    /* Else new clients queue until the end, which tells them to wait for the next daemon. */
    if (server->launch->detached)
        kc_launch_stop_listening(server->launch);
    server->ticking_fast = true;
    uv_timer_start(&server->clock, tick_cb, 0, FAST_TICK_MS / 10);
}

static void signal_cb(uv_signal_t *handle, int signal)
{
    if (signal == SIGHUP)
        reload(handle->data);
    else
        kc_server_drain(handle->data, strsignal(signal));
}

static void tick_draining(struct kc_server *server)
{
    bool late = uv_now(server->loop) - server->draining_ms >= server->config.drain_timeout_ms;
    kc_connections_drain(server, late);
    if (!kc_list_empty(&server->busy) || server->catalog.transfers > 0 ||
        (!late && !kc_tier_is_idle(server->builds.tier)))
        return;
    kc_tier_close(KC_TAKE(server->builds.tier));
    kc_chores_do(server);
    if (kc_store_is_idle(server->store))
        uv_stop(server->loop);
}

static void tick_cb(uv_timer_t *clock)
{
    struct kc_server *server = KC_CONTAINER(clock, struct kc_server, clock);
    uint64_t now_ms = uv_now(server->loop);
    if (!kc_list_empty(&server->busy))
        server->active_ms = now_ms;
    kc_connections_tick(server);
    kc_precompile_tick(&server->builds);
    kc_shelf_trim(&server->builds.shelf);
    kc_registry_tick(&server->registry);
    kc_systemd_feed_watchdog(now_ms);
    if (server->draining_ms) {
        tick_draining(server);
        return;
    }

    if (now_ms - server->chores_ms >= CHORES_MS) {
        server->chores_ms = now_ms;
        kc_chores_do(server);
    }
    if (!uv_is_active((uv_handle_t *)&server->listener))
        uv_poll_start(&server->listener, UV_READABLE, accept_cb);
    server->ticking_fast = now_ms - server->active_ms < SLOW_TICK_MS;
    uv_timer_start(clock, tick_cb, server->ticking_fast ? FAST_TICK_MS : SLOW_TICK_MS, 0);
    if (server->config.idle_timeout_ms && kc_list_empty(&server->busy) &&
        now_ms - server->active_ms >= server->config.idle_timeout_ms)
        kc_server_drain(server, "idle");
    else if (kc_launch_is_stranded(server->launch))
        kc_server_drain(server, "its socket was removed");
}

void kc_server_stir(struct kc_server *server)
{
    server->active_ms = uv_now(server->loop);
    if (!server->ticking_fast)
        uv_timer_start(&server->clock, tick_cb, FAST_TICK_MS, 0);
    server->ticking_fast = true;
}

static void mask_signals(int how)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < KC_COUNT(signals); i++)
        sigaddset(&set, signals[i]);
    pthread_sigmask(how, &set, NULL);
}

static void start_serving(struct kc_server *server)
{
    static_assert(KC_COUNT(signals) == KC_COUNT(server->signals), "a handle for each signal");
    for (size_t i = 0; i < KC_COUNT(signals); i++) {
        uv_signal_init(server->loop, &server->signals[i]);
        server->signals[i].data = server;
        uv_signal_start(&server->signals[i], signal_cb, signals[i]);
    }
    mask_signals(SIG_UNBLOCK);
    uv_poll_start(&server->listener, UV_READABLE, accept_cb);
    uv_timer_init(server->loop, &server->clock);
    server->started_ms = server->chores_ms = uv_now(server->loop);
    kc_server_stir(server);

    kc_launch_announce(server->launch);
    kc_log(LOG_INFO, "kerncache %s serves %s on %s, with %u jobs and the store in %s", KC_VERSION,
           server->config.shared ? "all users" : "its own user", server->launch->socket.data,
           (unsigned)server->builds.scheduler.jobs, server->launch->folder.data);
    kc_systemd_notify("READY=1");
}

static void finish_serving(struct kc_server *server)
{
    kc_connections_close(server);
    uv_close((uv_handle_t *)&server->clock, NULL);
    for (size_t i = 0; i < KC_COUNT(server->signals); i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
    /* Closing the handles put the default action back, and a second signal should not count. */
    signal(SIGHUP, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
}

static int serve(struct kc_server *server)
{
    int rc = kc_store_new(&server->store, server->loop, &server->db, kc_catalog_forget,
                          &server->catalog);
    if (rc < 0)
        return rc;
    kc_catalog_init(&server->catalog, server->loop, &server->config, server->store);
    server->builds = (struct kc_builds){.loop = server->loop,
                                        .config = &server->config,
                                        .catalog = &server->catalog,
                                        .registry = &server->registry};
    kc_list_init(&server->builds.lookups);
    kc_shelf_init(&server->builds.shelf, server->loop, &server->config);
    kc_scheduler_init(&server->builds.scheduler);
    kc_scheduler_set_jobs(&server->builds.scheduler, count_jobs(&server->config));

    rc = kc_registry_init(&server->registry, server->loop, &server->config, &server->memo);
    if (rc == 0)
        rc = kc_tier_new(&server->builds.tier, &server->catalog);
    if (rc == 0)
        rc = kc_launch_listen(server->launch, server->config.shared);
    if (rc == 0 && uv_poll_init(server->loop, &server->listener, server->launch->listen_fd) < 0)
        rc = kc_fail(KC_EIO, "cannot listen on %s", server->launch->socket.data);
    if (rc == 0) {
        kc_chores_apply_limits(server);
        start_serving(server);
        uv_run(server->loop, UV_RUN_DEFAULT);
        finish_serving(server);
    }

    kc_tier_close(server->builds.tier);
    kc_precompile_stop(&server->builds);
    kc_shelf_deinit(&server->builds.shelf);
    kc_registry_stop(&server->registry);
    kc_store_close(server->store);
    uv_run(server->loop, UV_RUN_DEFAULT);
    kc_registry_deinit(&server->registry);
    kc_catalog_deinit(&server->catalog);
    return rc;
}

int kc_server_run(struct kc_launch *launch, const struct kc_config *config)
{
    mask_signals(SIG_BLOCK); /* until they are handled, which is after the socket appears */

    static struct kc_server server;
    server = (struct kc_server){.loop = uv_default_loop(), .launch = launch, .config = *config};
    server.users.config = &server.config;
    server.unmapped_uid = kc_unmapped_uid();
    kc_list_init(&server.connections);
    kc_list_init(&server.busy);
    kc_memo_init(&server.memo);

    int rc = kc_db_open(&server.db, launch->folder.data, kc_chores_store_limits(config));
    if (rc == 0) {
        kc_chores_restore_memo(&server);
        rc = serve(&server);
        kc_db_close(&server.db);
    }
    kc_users_deinit(&server.users);
    kc_memo_deinit(&server.memo);
    return rc;
}
