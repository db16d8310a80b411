#include "client/lib/core/call.h"

#include <stdio.h>

#include "client/lib/core/events.h"
#include "client/lib/core/record.h"
#include "common/base/error.h"

int kc_call_init(struct kc_call *call, const struct kc_request *request)
{
    *call = (struct kc_call){.request = request, .folders.working = request->working_folder.data};
    kc_exchange_init(&call->exchange, &request->wait);
    /* `warm` and `explain` have no use for an uncached build. */
    call->exchange.is_optional = !request->background && !request->explain;
    call->exchange.patience.waits_out_suspension = request->background;
    call->exchange.answers =
        (struct kc_answers){.folders = &call->folders,
                            .stamp_cache = request->stamp_cache,
                            .parent = request->parent.trace ? &request->parent : NULL,
                            .on_file = kc_recording_file_hook()};
    kc_put_number(&call->spec_fields, KC_TAG_KIND, request->kind);
    return kc_exchange_connect_early(&call->exchange);
}

int kc_call_finish_message(struct kc_call *call)
{
    if (call->spec_fields.failed || call->folders.pairs.failed)
        return kc_fail_memory();

    /* The daemon checks too, but this refuses a request before it is sent. */
    int rc = kc_spec_parse(&call->spec, kc_buffer_span(&call->spec_fields));
    if (rc < 0)
        return rc;
    if (call->request->background)
        kc_put_number(&call->message, KC_TAG_BACKGROUND, true);
    if (secure_getenv(KC_SPECULATIVE_VARIABLE))
        kc_put_number(&call->message, KC_TAG_SPECULATIVE, true);
    if (call->request->no_wait)
        kc_put_number(&call->message, KC_TAG_NO_WAIT, true);
    if (call->request->prepares)
        kc_put_number(&call->message, KC_TAG_PREPARE, true);
    if (call->request->lacks_compiler)
        kc_put_number(&call->message, KC_TAG_NO_COMPILER, true);
    if (call->request->explain)
        kc_put_number(&call->message, KC_TAG_EXPLAIN, true);
    if (kc_events_folder())
        kc_put_text(&call->message, KC_TAG_REASON, "");
    kc_put_text(&call->message, KC_TAG_BUILD_KIND, kc_kind_name(call->request->counts_as));
    kc_put(&call->message, KC_TAG_SPEC, call->spec.fields);
    return kc_buffer_check(&call->message);
}

void kc_call_deinit(struct kc_call *call)
{
    kc_exchange_deinit(&call->exchange);
    kc_folders_deinit(&call->folders);
    kc_buffer_deinit(&call->spec_fields);
    kc_buffer_deinit(&call->message);
    kc_buffer_deinit(&call->recheck.hit);
}

static int do_without_daemon(struct kc_call *call, bool no_build, struct kc_message *answer)
{
    kc_call_fail(call, 0);
    snprintf(call->without_daemon, sizeof(call->without_daemon), "%.*s",
             (int)strcspn(kc_error_message(), "\n"), kc_error_message());
    kc_exchange_deinit(&call->exchange);
    *answer = (struct kc_message){KC_MSG_LEASE, KC_SPAN("", 0)};
    return no_build ? KC_ENOENT : 0;
}

int kc_call_look_up(struct kc_call *call, bool no_build, struct kc_message *answer)
{
    KC_BUFFER(tail);
    kc_buffer_deinit(&call->recheck.hit);
    if (no_build)
        kc_put_number(&tail, KC_TAG_NO_BUILD, true);
    const struct kc_demand *demand = &call->request->demand;
    if (demand->guess_bytes > 0) {
        kc_put_number(&tail, KC_TAG_GUESS_BYTES, demand->guess_bytes);
        kc_put_number(&tail, KC_TAG_COMMAND_ID, demand->command);
        kc_put_number(&tail, KC_TAG_SOURCE_ID, demand->source);
        kc_put_number(&tail, KC_TAG_ALONE, demand->alone);
    }
    if (demand->shares > 1)
        kc_put_number(&tail, KC_TAG_SHARES, demand->shares);
    int rc = kc_exchange_run(&call->exchange, KC_MSG_LOOKUP, kc_buffer_span(&call->message),
                             kc_buffer_span(&tail), answer);
    call->without_daemon[0] = '\0';
    if (rc < 0 && call->exchange.patience.gave_up && call->exchange.is_optional)
        return do_without_daemon(call, no_build, answer);
    if (rc < 0 || answer->type == KC_MSG_LEASE)
        return rc;
    rc = answer->type == KC_MSG_RESULT ? 0 : kc_get_error(answer->body);
    bool will_ask_again = rc == KC_ENOENT && no_build && !call->request->explain;
    if (call->uses_daemon_toolkit && !will_ask_again)
        kc_folders_add_toolkit(&call->folders, answer->body);
    if (rc == 0) {
        kc_events_add_result(call->request, answer->body);
        if (kc_recheck_begin(&call->recheck, call->request, answer->body)) {
            kc_exchange_deinit(&call->exchange);
            *answer = (struct kc_message){KC_MSG_LEASE, KC_SPAN("", 0)};
        }
        return 0;
    }
    if (rc == KC_EBUILD)
        kc_events_add_failure(call->request);
    kc_exchange_deinit(&call->exchange); /* the daemon hangs up after an error */
    return kc_call_fail(call, rc);
}

int kc_call_fail(const struct kc_call *call, int rc)
{
    KC_BUFFER(text);
    kc_folders_map_text(&call->folders, &text, kc_error_message());
    return text.failed ? rc : kc_fail(rc, "%s", kc_buffer_text(&text));
}
