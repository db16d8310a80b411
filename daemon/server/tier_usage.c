#include "daemon/server/tier_usage.h"

#include "common/base/error.h"
#include "daemon/base/errors.h"
#include "daemon/base/json.h"
#include "daemon/base/log.h"

#define LONGEST_WALK_MS KC_HOUR_MS

/* Apart from its RPC, which a thread that is stuck may outlive. */
struct walk {
    struct kc_remote_work work;
    struct kc_rpc *rpc;
    bool purging;
    struct kc_tier_usage usage;
};

#define OF_WORK(pointer) KC_CONTAINER(pointer, struct walk, work)

static int measure(struct kc_remote_work *work, struct kc_session *session)
{
    int rc = session->backend->ping(session); /* a folder that is not mounted looks empty */
    return rc < 0
               ? rc
               : session->backend->measure(session, OF_WORK(work)->purging, &OF_WORK(work)->usage);
}

static void measure_cb(struct kc_remote_work *work, int rc)
{
    struct walk *walk = OF_WORK(work);
    if (!kc_rpc_resume(walk->rpc))
        return;
    if (rc < 0) {
        kc_rpc_fail(walk->rpc, kc_fail(KC_EIO, "the cluster tier failed: %s", kc_error_text(rc)));
        return;
    }
    const struct kc_tier *tier = walk->rpc->services->tier;
    json_t *report = json_pack("{so sb}", "url", kc_json_text(tier->endpoint->address.shown),
                               "purged", walk->purging);
    kc_json_add(report, "objects", walk->usage.objects);
    kc_json_add(report, "bytes", walk->usage.bytes);
    if (tier->backend->sweep)
        kc_json_add(report, "max_size", tier->endpoint->max_size);
    kc_rpc_report(walk->rpc, report);
}

static void free_walk(struct kc_remote_work *work)
{
    free(OF_WORK(work));
}

static void free_rpc(struct kc_rpc *rpc)
{
    free(rpc);
}

int kc_tier_usage_start(struct kc_caller *caller, struct kc_span fields)
{
    static const struct kc_rpc_type asking = {.free = free_rpc};
    static const struct kc_remote_work_type walking = {
        .bulky = true, .run = measure, .done = measure_cb, .free = free_walk};
    struct kc_tier *tier = caller->services->tier;
    if (!kc_user_is_admin(caller->peer.user))
        return kc_fail(KC_EDENIED, "only an administrator may measure or purge the cluster tier");
    if (!tier)
        return kc_fail(KC_ENOENT, "this daemon has no cluster tier (cluster.url)");
    KC_CLEANUP(kc_freep) struct kc_rpc *rpc = malloc(sizeof(*rpc));
    struct walk *walk = rpc ? malloc(sizeof(*walk)) : NULL;
    if (!walk)
        return kc_fail_memory();

    kc_rpc_init(rpc, &asking, caller);
    rpc->pending++;
    *walk = (struct walk){.rpc = KC_TAKE(rpc), .purging = kc_get_number(fields, KC_TAG_EVERYTHING)};
    if (walk->purging)
        kc_log(LOG_NOTICE, "user %u purges the cluster tier", caller->peer.user->uid);
    kc_dispatcher_submit(tier->dispatcher, &walk->work, &walking, LONGEST_WALK_MS);
    return 0;
}
