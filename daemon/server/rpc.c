#include "daemon/server/rpc.h"

#include "common/base/error.h"
#include "daemon/base/json.h"
#include "daemon/cache/transfer.h"

int kc_caller_report(struct kc_caller *caller, json_t *report)
{
    KC_CLEANUP(kc_freep) char *text = json_dumps(report, JSON_COMPACT);
    json_decref(report);
    if (!text || kc_json_failures() != caller->json_failures)
        return kc_fail_memory();
    KC_BUFFER(fields);
    kc_put_text(&fields, KC_TAG_JSON, text);
    kc_channel_send(caller->peer.channel, KC_MSG_REPORT, &fields, NULL);
    return 0;
}

void kc_rpc_init(struct kc_rpc *rpc, const struct kc_rpc_type *type, struct kc_caller *caller)
{
    *rpc = (struct kc_rpc){.type = type,
                           .caller = caller,
                           .services = caller->services,
                           .user = caller->peer.user,
                           .trusted_publishers = caller->services->config->trusted_publishers};
    caller->rpc = rpc;
}

int kc_rpc_take_keys(struct kc_rpc *rpc, struct kc_span fields, size_t bytes_each,
                     struct kc_buffer *keys)
{
    int rc =
        kc_user_charge(rpc->user, &rpc->charge, kc_fields_count(fields, KC_TAG_KEY) * bytes_each);
    if (rc < 0)
        return rc;
    KC_FIELDS_EACH (key, fields, KC_TAG_KEY) {
        if (key.size != sizeof(struct kc_digest))
            return kc_fail(KC_EPROTOCOL, "an entry's key is malformed");
        kc_buffer_append(keys, key);
    }
    return kc_buffer_check(keys);
}

int kc_rpc_take_selection(struct kc_rpc *rpc, struct kc_span fields, struct kc_selection *out)
{
    int rc = kc_selection_parse(out, fields, rpc->user);
    return rc < 0 ? rc : kc_user_charge(rpc->user, &rpc->charge, out->keys.size);
}

void kc_rpc_ask_store(struct kc_rpc *rpc, struct kc_store_job *job,
                      void (*run)(struct kc_store_job *, struct kc_db *),
                      void (*done)(struct kc_store_job *))
{
    *job = (struct kc_store_job){.run = run, .done = done};
    rpc->pending++;
    kc_transfer_save_uses(&rpc->services->catalog);
    kc_store_write(rpc->services->catalog.store, job);
}

static void free_if_over(struct kc_rpc *rpc)
{
    if (rpc->caller || rpc->pending > 0)
        return;
    kc_charge_deinit(&rpc->charge);
    rpc->type->free(rpc);
}

bool kc_rpc_resume(struct kc_rpc *rpc)
{
    bool goes_on = rpc->caller;
    rpc->pending--;
    free_if_over(rpc);
    return goes_on;
}

void kc_rpc_report(struct kc_rpc *rpc, json_t *report)
{
    struct kc_caller *caller = rpc->caller;
    int rc = kc_caller_report(caller, report);
    if (rc < 0)
        caller->refuse(caller, rc);
    else
        kc_rpc_disown(KC_TAKE(caller->rpc));
}

void kc_rpc_fail(struct kc_rpc *rpc, int rc)
{
    rpc->caller->refuse(rpc->caller, rc);
}

int kc_rpc_receive(struct kc_rpc *rpc, enum kc_message_type type, struct kc_span body)
{
    if (rpc->pending > 0)
        return kc_fail(KC_EPROTOCOL, "message %u came out of turn", type);
    return rpc->type->receive(rpc, type, body);
}

void kc_rpc_disown(struct kc_rpc *rpc)
{
    if (!rpc)
        return;
    rpc->caller = NULL;
    free_if_over(rpc);
}
