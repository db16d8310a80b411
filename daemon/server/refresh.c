#include "daemon/server/refresh.h"

#include "common/base/error.h"

#define LONGEST_WAIT_MS (3 * KC_SECOND_MS)

struct refresh {
    struct kc_rpc rpc;
    kc_refreshed_fn *next;
    uv_timer_t timer;
    struct kc_waiter scan, probe;
};

#define OF(pointer, member) KC_CONTAINER(pointer, struct refresh, member)

static void timer_cb(uv_timer_t *timer)
{
    struct refresh *refresh = OF(timer, timer);
    struct kc_caller *caller = refresh->rpc.caller;
    bool tier_is_silent = kc_list_linked(&refresh->probe.link);
    kc_rpc_disown(KC_TAKE(caller->rpc));
    int rc = refresh->next(caller, tier_is_silent);
    if (rc < 0)
        caller->refuse(caller, rc);
}

static void end_if_done(struct refresh *refresh)
{
    if (!kc_list_linked(&refresh->scan.link) && !kc_list_linked(&refresh->probe.link))
        uv_timer_start(&refresh->timer, timer_cb, 0, 0);
}

static void scan_cb(struct kc_waiter *scan)
{
    end_if_done(OF(scan, scan));
}

static void probe_cb(struct kc_waiter *probe)
{
    end_if_done(OF(probe, probe));
}

static void close_cb(uv_handle_t *timer)
{
    free(OF(timer, timer));
}

static void free_refresh(struct kc_rpc *rpc)
{
    kc_list_remove(&OF(rpc, rpc)->scan.link);
    kc_list_remove(&OF(rpc, rpc)->probe.link);
    uv_close((uv_handle_t *)&OF(rpc, rpc)->timer, close_cb);
}

int kc_refresh_start(struct kc_caller *caller, kc_refreshed_fn *next)
{
    static const struct kc_rpc_type type = {.free = free_refresh};
    struct kc_services *services = caller->services;
    struct refresh *refresh = malloc(sizeof(*refresh));
    if (!refresh)
        return kc_fail_memory();
    *refresh = (struct refresh){.next = next, .scan.wake = scan_cb, .probe.wake = probe_cb};
    kc_rpc_init(&refresh->rpc, &type, caller);
    uv_timer_init(services->loop, &refresh->timer);
    uv_timer_start(&refresh->timer, timer_cb, LONGEST_WAIT_MS, 0);

    int rc = services->tier ? kc_dispatcher_probe(services->tier->dispatcher, &refresh->probe) : 0;
    if (rc == 0 && !kc_registry_is_fresh(&services->registry))
        rc = kc_registry_scan(&services->registry, &refresh->scan);
    end_if_done(refresh);
    return rc;
}
