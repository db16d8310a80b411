#include "daemon/server/server.h"

#include <errno.h>
#include <malloc.h>
#include <sys/socket.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/resources.h"
#include "daemon/base/log.h"
#include "daemon/lookup/lookup.h"
#include "daemon/remote/remote.h"
#include "daemon/server/connection.h"
#include "daemon/server/maintenance.h"
#include "daemon/server/reload.h"
#include "daemon/server/systemd.h"

#define FAST_TICK_MS 100
#define SLOW_TICK_MS KC_SECOND_MS
#define MAINTENANCE_MS (5 * KC_SECOND_MS)
#define ACCEPTS_PER_TURN 64

static const int signals[] = {SIGHUP, SIGINT, SIGTERM};

struct server {
    uv_loop_t *loop;
    struct kc_launch *launch;
    struct kc_config config;
    struct kc_reloader reloader;
    struct kc_memo memo;
    struct kc_db db;
    struct kc_store store;
    struct kc_services services;
    struct kc_connections connections;

    uv_poll_t listener;
    uv_timer_t clock;
    uv_signal_t signals[KC_COUNT(signals)];
    bool ticking_fast;
    bool lacks_socket;
    uint64_t active_ms, maintenance_ms, watched_ms;
    uint64_t draining_ms; /* since when, or 0 */
};

static void tick_cb(uv_timer_t *clock);

static void accept_cb(uv_poll_t *listener, int status, int events)
{
    (void)status, (void)events;
    struct server *server = KC_CONTAINER(listener, struct server, listener);
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(server->launch->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            if (errno == EMFILE || errno == ENFILE)
                uv_poll_stop(listener); /* until the next tick */
            return;
        }
        kc_connections_add(&server->connections, fd);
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

static void apply_config(struct kc_reloader *reloader)
{
    struct server *server = KC_CONTAINER(reloader, struct server, reloader);
    server->services.registry.scanned_generation = 0;
    kc_registry_scan(&server->services.registry, NULL);
    kc_scheduler_set_jobs(&server->services.scheduler, count_jobs(&server->config));
    kc_maintenance_apply_limits(&server->store, &server->config);
}

/* Takes no more work, and stops once what it has is done. */
static void drain(struct server *server, const char *reason)
{
    if (server->draining_ms)
        return;
    kc_log(LOG_INFO, "stopping: %s", reason);
    kc_systemd_notify("STOPPING=1");
    server->draining_ms = uv_now(server->loop);
    server->connections.draining = true;
    uv_close((uv_handle_t *)&server->listener, NULL);
    /* Unless detached, it keeps its socket open: new clients queue, and then ask again. */
    if (server->launch->detached)
        kc_launch_stop_listening(server->launch);
    server->ticking_fast = true;
    uv_timer_start(&server->clock, tick_cb, 0, FAST_TICK_MS / 10);
}

static void stop_cb(struct kc_connections *connections)
{
    drain(KC_CONTAINER(connections, struct server, connections), "asked to");
}

static void signal_cb(uv_signal_t *handle, int signal)
{
    if (signal == SIGHUP)
        kc_reloader_start(&((struct server *)handle->data)->reloader);
    else
        drain(handle->data, strsignal(signal));
}

static void tick_draining(struct server *server)
{
    bool late = uv_now(server->loop) - server->draining_ms >= server->config.drain_timeout_ms;
    kc_connections_drain(&server->connections, late);
    if (!kc_list_empty(&server->connections.busy) || server->services.catalog.transfers > 0 ||
        (!late && !kc_remote_is_idle(server->services.tier)))
        return;
    kc_remote_close(KC_TAKE(server->services.tier));
    kc_maintenance_flush(&server->services.catalog, &server->memo);
    if (kc_store_is_idle(&server->store))
        uv_stop(server->loop);
}

static void restore_socket(struct server *server)
{
    uv_poll_stop(&server->listener);
    int rc = kc_launch_restore_socket(server->launch);
    if (rc == 0)
        kc_log(LOG_WARNING, "the socket %s was deleted; made it again",
               server->launch->socket.data);
    else if (!server->lacks_socket)
        kc_log(LOG_ERR, "the socket was deleted: %s", kc_error_message());
    server->lacks_socket = rc < 0;
    uv_poll_start(&server->listener, UV_READABLE, accept_cb);
}

/* Cleaners of temporary files and jobs' epilogs delete what they find. */
static void watch_files(struct server *server)
{
    server->watched_ms = uv_now(server->loop);
    if (!server->launch->detached && kc_launch_has_lost_socket(server->launch))
        restore_socket(server);
    kc_launch_restore_log(server->launch);
    kc_maintenance_watch_disk(&server->store);
    if (server->launch->activated && (server->lacks_socket || server->launch->lost_folder))
        drain(server, "so that systemd makes again what was deleted");
    else if (server->launch->detached && server->launch->lost_folder)
        drain(server, "its folder was moved");
}

static void tick_cb(uv_timer_t *clock)
{
    struct server *server = KC_CONTAINER(clock, struct server, clock);
    uint64_t now_ms = uv_now(server->loop);
    if (!kc_list_empty(&server->connections.busy))
        server->active_ms = now_ms;
    kc_connections_tick(&server->connections);
    kc_lookups_preempt(&server->services);
    kc_precompiler_tick(&server->services.precompiler);
    kc_registry_tick(&server->services.registry);
    kc_systemd_feed_watchdog(now_ms);
    if (server->draining_ms) {
        tick_draining(server);
        return;
    }

    kc_reloader_tick(&server->reloader);
    if (now_ms - server->maintenance_ms >= MAINTENANCE_MS) {
        server->maintenance_ms = now_ms;
        kc_maintenance_flush(&server->services.catalog, &server->memo);
        /* Builds leave the heap full of holes, which an idle daemon should not keep resident. */
        if (kc_list_empty(&server->connections.busy))
            malloc_trim(0);
    }
    if (!uv_is_active((uv_handle_t *)&server->listener))
        uv_poll_start(&server->listener, UV_READABLE, accept_cb);
    server->ticking_fast = now_ms - server->active_ms < SLOW_TICK_MS;
    uv_timer_start(clock, tick_cb, server->ticking_fast ? FAST_TICK_MS : SLOW_TICK_MS, 0);
    if (server->config.idle_timeout_ms && kc_list_empty(&server->connections.busy) &&
        now_ms - server->active_ms >= server->config.idle_timeout_ms)
        drain(server, "idle");
    else if (kc_launch_is_orphaned(server->launch))
        drain(server, "its socket was removed or replaced");
    else if (now_ms - server->watched_ms >= SLOW_TICK_MS)
        watch_files(server);
}

/* The clock ticks fast while anything is under way. */
static void active_cb(struct kc_connections *connections)
{
    struct server *server = KC_CONTAINER(connections, struct server, connections);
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

static void log_start(const struct server *server)
{
    KC_BUFFER(barrier);
    if (server->config.shared)
        kc_launch_find_barrier(server->launch, &barrier);
    const char *users = barrier.size > 0 ? "the users who have access to " : "all users";
    kc_log(LOG_INFO, "kerncache %s serves %s%s on %s, with %u jobs and the store in %s", KC_VERSION,
           server->config.shared ? users : "its own user", kc_buffer_text(&barrier),
           server->launch->socket.data, (unsigned)server->services.scheduler.jobs,
           server->launch->folder.data);
}

static void start_serving(struct server *server)
{
    for (size_t i = 0; i < KC_COUNT(signals); i++) {
        uv_signal_init(server->loop, &server->signals[i]);
        server->signals[i].data = server;
        uv_signal_start(&server->signals[i], signal_cb, signals[i]);
    }
    mask_signals(SIG_UNBLOCK);
    uv_poll_start(&server->listener, UV_READABLE, accept_cb);
    uv_timer_init(server->loop, &server->clock);
    server->services.started_ms = server->maintenance_ms = server->watched_ms =
        uv_now(server->loop);
    active_cb(&server->connections);

    const struct kc_tier *tier = server->services.tier;
    server->reloader = (struct kc_reloader){.loop = server->loop,
                                            .launch = server->launch,
                                            .endpoint = tier ? tier->endpoint : NULL,
                                            .config = &server->config,
                                            .changed = apply_config,
                                            .read_ms = uv_now(server->loop)};
    kc_registry_scan(&server->services.registry, NULL);

    kc_launch_announce(server->launch);
    kc_log_config_warnings(&server->config);
    log_start(server);
    kc_systemd_notify("READY=1");
}

static void finish_serving(struct server *server)
{
    kc_reloader_stop(&server->reloader);
    kc_connections_deinit(&server->connections);
    uv_close((uv_handle_t *)&server->clock, NULL);
    for (size_t i = 0; i < KC_COUNT(server->signals); i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
    /* Closing the handles put the default action back, and a second signal should not count. */
    signal(SIGHUP, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
}

static void init_services(struct server *server)
{
    struct kc_services *services = &server->services;
    *services = (struct kc_services){
        .loop = server->loop,
        .config = &server->config,
        .folder = server->launch->folder.data,
        .users.config = &server->config,
        .precompiler = {.config = &server->config, .scheduler = &services->scheduler},
    };
    kc_catalog_init(&services->catalog, server->loop, &server->config, &server->store);
    kc_list_init(&services->lookups);
    kc_pch_cache_init(&services->precompiler.cache, server->loop, &server->config);
    kc_scheduler_init(&services->scheduler);
    kc_scheduler_set_jobs(&services->scheduler, count_jobs(&server->config));

    kc_connections_init(&server->connections, services);
    server->connections.active = active_cb;
    server->connections.stop = stop_cb;
}

static int serve(struct server *server)
{
    init_services(server);
    int rc = kc_store_open(&server->store, server->loop, &server->db, kc_catalog_forget,
                           &server->services.catalog);
    if (rc < 0)
        return rc;
    rc = kc_registry_init(&server->services.registry, server->loop, &server->config, &server->memo);
    if (rc == 0)
        rc = kc_remote_open(&server->services.tier, &server->services.catalog);
    if (rc == 0)
        rc = kc_launch_listen(server->launch);
    if (rc == 0 && uv_poll_init(server->loop, &server->listener, server->launch->listen_fd) < 0)
        rc = kc_fail(KC_EIO, "cannot listen on %s", server->launch->socket.data);
    if (rc == 0) {
        kc_maintenance_apply_limits(&server->store, &server->config);
        start_serving(server);
        uv_run(server->loop, UV_RUN_DEFAULT);
        finish_serving(server);
    }

    kc_remote_close(server->services.tier);
    kc_precompiler_stop(&server->services.precompiler);
    kc_registry_stop(&server->services.registry);
    while (!kc_store_is_idle(&server->store))
        uv_run(server->loop, UV_RUN_ONCE);
    kc_store_close(&server->store);
    uv_run(server->loop, UV_RUN_DEFAULT);
    kc_registry_deinit(&server->services.registry);
    kc_catalog_deinit(&server->services.catalog);
    return rc;
}

int kc_server_run(struct kc_launch *launch, const struct kc_config *config)
{
    mask_signals(SIG_BLOCK); /* until they are handled, which is after the socket appears */

    static struct server server;
    server = (struct server){.loop = uv_default_loop(), .launch = launch, .config = *config};
    kc_memo_init(&server.memo);

    int rc = kc_db_open(&server.db, launch->folder.data, kc_maintenance_store_limits(config));
    if (rc == 0) {
        kc_maintenance_restore_memo(&server.db, &server.memo);
        server.db.claim_folder = kc_launch_restore_folder;
        server.db.claim_context = launch;
        rc = serve(&server);
        kc_db_close(&server.db);
    }
    kc_users_deinit(&server.services.users);
    kc_memo_deinit(&server.memo);
    return rc;
}
