#include "daemon/server/reload.h"

#include "common/base/error.h"
#include "daemon/base/log.h"
#include "daemon/remote/remote.h"

#define NAMES_MS (30 * KC_SECOND_MS)

#define OF_WORK(pointer) KC_CONTAINER(pointer, struct kc_reloader, work)

static void log_warning(void *context, const char *warning)
{
    (void)context;
    kc_log(LOG_WARNING, "%s", warning);
}

void kc_log_config_warnings(const struct kc_config *config)
{
    kc_config_each_warning(config, log_warning, NULL);
}

static int read_next(struct kc_work *work)
{
    struct kc_reloader *reloader = OF_WORK(work);
    struct kc_config *next = &reloader->next;
    int rc = reloader->names_only ? kc_uids_resolve(&next->admins)
                                  : kc_launch_read_config(reloader->launch, next);
    if (rc < 0)
        return rc;
    return reloader->names_only ? kc_uids_resolve(&next->trusted_publishers)
                                : kc_remote_check(next, reloader->endpoint);
}

static bool is_same(const struct kc_uids *a, const struct kc_uids *b)
{
    return a->count == b->count && memcmp(a->uids, b->uids, a->count * sizeof(uid_t)) == 0 &&
           strcmp(a->left_out, b->left_out) == 0;
}

static void read_next_cb(struct kc_work *work, int rc)
{
    struct kc_reloader *reloader = OF_WORK(work);
    struct kc_config *next = &reloader->next, *config = reloader->config;
    if (rc < 0) {
        kc_log(LOG_ERR, "keeping the old configuration: %s", kc_error_message());
    } else if (!reloader->names_only || !is_same(&next->admins, &config->admins) ||
               !is_same(&next->trusted_publishers, &config->trusted_publishers)) {
        kc_config_keep_fixed(next, config);
        *config = *next;
        reloader->changed(reloader);
        kc_log_config_warnings(config);
        kc_log(LOG_INFO, reloader->names_only
                             ? "the users that the configuration names have changed"
                             : "reloaded the configuration");
    }
    reloader->busy = false;
    if (reloader->wanted)
        kc_reloader_start(reloader);
}

static void start(struct kc_reloader *reloader, bool names_only)
{
    static const struct kc_work_type type = {.run = read_next, .done = read_next_cb};
    reloader->next = *reloader->config;
    reloader->busy = true;
    reloader->names_only = names_only;
    reloader->read_ms = uv_now(reloader->loop);
    kc_work_start(&reloader->work, &type, reloader->loop);
}

void kc_reloader_start(struct kc_reloader *reloader)
{
    reloader->wanted = reloader->busy;
    if (!reloader->busy)
        start(reloader, false);
}

void kc_reloader_tick(struct kc_reloader *reloader)
{
    const struct kc_config *config = reloader->config;
    if (!reloader->busy && uv_now(reloader->loop) - reloader->read_ms >= NAMES_MS &&
        (*config->admins.names || *config->trusted_publishers.names))
        start(reloader, true);
}

void kc_reloader_stop(struct kc_reloader *reloader)
{
    if (reloader->busy)
        kc_work_cancel(&reloader->work);
}
