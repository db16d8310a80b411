#include "client/lib/core/lease.h"

#include <sys/socket.h>

#include "client/lib/core/events.h"
#include "client/lib/core/record.h"
#include "client/lib/core/result.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/fs/resources.h"

static struct kc_lease *allocate(struct kc_call *call)
{
    struct kc_lease *lease = malloc(sizeof(*lease));
    if (lease)
        *lease = (struct kc_lease){
            .call = call,
            .trace = {&call->folders, &call->request->parent, .lock = PTHREAD_MUTEX_INITIALIZER},
            .kills = call->request->demand.may_retry ? kc_memory_count_kills() : 0,
            .started_ms = kc_now_ms()};
    return lease;
}

int kc_lease_new(struct kc_lease **out, struct kc_call *call, struct kc_span terms)
{
    KC_CLEANUP(kc_lease_freep) struct kc_lease *lease = allocate(call);
    if (!lease)
        return kc_fail_memory();
    if (call->without_daemon[0])
        kc_lease_mark_uncacheable(lease, kc_fail(KC_EUNREACHABLE, "%s", call->without_daemon));
    int rc = call->without_daemon[0] || kc_lease_rechecks(lease)
                 ? 0
                 : kc_heartbeat_start(&lease->heartbeat, call->exchange.connection->link.fd, terms);
    if (rc == 0)
        *out = KC_TAKE(lease);
    return rc;
}

static void free_call(struct kc_call *call)
{
    kc_call_deinit(call);
    free(call);
}
KC_DEFINE_CLEANUP(struct kc_call *, free_call)

void kc_lease_free(struct kc_lease *lease)
{
    if (!lease)
        return;
    kc_heartbeat_stop(&lease->heartbeat);
    if (lease->owns_call)
        free_call(lease->call);
    kc_trace_clear(&lease->trace);
    kc_buffer_deinit(&lease->artifact);
    free(lease);
}

static int start_recipe_call(struct kc_call *call, const struct kc_request *request)
{
    int rc = kc_call_init(call, request);
    kc_put(&call->spec_fields, KC_TAG_NAME, kc_buffer_span(&request->path));
    kc_put(&call->spec_fields, KC_TAG_SOURCE, kc_buffer_span(&request->source));
    kc_buffer_append(&call->folders.pairs, kc_buffer_span(&request->folders.pairs));
    if (!kc_recheck_is_wanted(request)) /* which needs the code */
        kc_buffer_append(&call->message, kc_buffer_span(&request->copies));
    kc_put(&call->message, KC_TAG_REAL_FOLDERS, kc_buffer_span(&request->folders.pairs));
    return rc < 0 ? rc : kc_call_finish_message(call);
}

int kc_lease_claim(const struct kc_request *request, bool no_build, struct kc_result **result,
                   struct kc_lease **lease)
{
    KC_CLEANUP(free_callp) struct kc_call *call = malloc(sizeof(*call));
    struct kc_message answer = {0};
    int rc = call ? start_recipe_call(call, request) : kc_fail_memory();
    if (rc < 0 || (rc = kc_call_look_up(call, no_build, &answer)) < 0)
        return rc;

    if (answer.type == KC_MSG_RESULT) {
        rc = kc_result_new(result, call, answer.body, answer.body);
        if (rc == 0)
            *lease = NULL;
    } else if ((rc = kc_lease_new(lease, call, answer.body)) == 0) {
        (*lease)->owns_call = true;
        call = NULL;
        *result = NULL;
    }
    return rc;
}

int kc_lease_new_unclaimed(struct kc_lease **out, const struct kc_request *request)
{
    KC_CLEANUP(free_callp) struct kc_call *call = malloc(sizeof(*call));
    int rc = call ? start_recipe_call(call, request) : kc_fail_memory();
    if (rc < 0)
        return rc;
    struct kc_lease *lease = allocate(call);
    if (!lease)
        return kc_fail_memory();
    lease->owns_call = true;
    call = NULL;
    *out = lease;
    return 0;
}

int kc_claim(const struct kc_request *request, struct kc_result **result, struct kc_lease **lease)
{
    if (request->kind != KC_SPEC_RECIPE)
        return kc_fail(KC_EINVAL, "only a recipe can be claimed; a source is for kc_compile()");
    struct kc_recording recording;
    kc_recording_begin_recipe(&recording, request);
    int rc = kc_lease_claim(request, false, result, lease);
    kc_recording_end_recipe(&recording, rc == 0 && *result);
    return rc;
}

int kc_request_set_parent(struct kc_request *request, struct kc_lease *parent,
                          const char *except_folder)
{
    if (request->kind != KC_SPEC_RECIPE)
        return kc_fail(KC_EINVAL, "only a recipe can be a step of another build");
    request->parent.trace = parent ? &parent->trace : NULL;
    kc_buffer_truncate(&request->parent.except, 0);
    if (!except_folder)
        return 0;
    int rc = kc_path_absolute(&request->parent.except, except_folder);
    kc_buffer_append(&request->parent.except, kc_span_text("/"));
    return rc < 0 ? rc : kc_buffer_check(&request->parent.except);
}

static int peek_for_cancel(const struct kc_lease *lease)
{
    if (lease->handed_in || lease->call->without_daemon[0] || kc_lease_rechecks(lease))
        return 0;

    /* Only a peek: a lease that was lost in another way is left for the PUBLISH to find. */
    struct {
        struct kc_frame_header header;
        char body[256];
    } frame;
    ssize_t size = recv(lease->call->exchange.connection->link.fd, &frame, sizeof(frame),
                        MSG_PEEK | MSG_DONTWAIT);
    if (size < (ssize_t)sizeof(frame.header) || frame.header.type != KC_MSG_ERROR)
        return 0;
    struct kc_span body = KC_SPAN(frame.body, (size_t)size - sizeof(frame.header));
    return kc_get_number(body, KC_TAG_CODE) == -KC_EABORTED ? kc_get_error(body) : 0;
}

int kc_lease_check(const struct kc_lease *lease)
{
    int rc = 0;
    while (lease && (rc = peek_for_cancel(lease)) == 0) {
        struct kc_trace *parent = lease->call->request->parent.trace;
        lease = parent ? KC_CONTAINER(parent, struct kc_lease, trace) : NULL;
    }
    return rc;
}

bool kc_lease_lacked_memory(const struct kc_lease *lease)
{
    return lease && lease->heartbeat.measures && lease->call->request->demand.may_retry &&
           kc_memory_count_kills() > lease->kills;
}

int kc_lease_note(struct kc_lease *lease, const char *path)
{
    return kc_trace_note(&lease->trace, path);
}

int kc_lease_mark_uncacheable(struct kc_lease *lease, int rc)
{
    return lease ? kc_trace_mark_uncacheable(&lease->trace, rc) : rc;
}

int kc_lease_add_part(struct kc_lease *lease, const char *name, const void *bytes, size_t size)
{
    if (size > KC_MAX_ARTIFACT_BYTES - KC_MIN(lease->artifact.size, KC_MAX_ARTIFACT_BYTES))
        return kc_fail(KC_ELIMIT, "the artifact is past the limit of %zu MiB",
                       KC_MAX_ARTIFACT_BYTES >> 20);
    kc_put_text(&lease->artifact, KC_TAG_PART_NAME, name);
    kc_put(&lease->artifact, KC_TAG_PART, KC_SPAN(size > 0 ? bytes : "", size));
    return kc_buffer_check(&lease->artifact);
}

/* The reason is this thread's error message, and stays so. */
static void count_uncached(const struct kc_request *request, bool tells_daemon)
{
    KC_BUFFER(reason);
    kc_buffer_append(&reason, kc_span_text(kc_error_message()));
    kc_count_uncached(request->counts_as, request->path.data, kc_buffer_text(&reason),
                      tells_daemon);
    kc_error_set("%s", kc_buffer_text(&reason));
}

static struct kc_span end_recheck(struct kc_lease *lease, const struct kc_buffer *outcome)
{
    const struct kc_call *call = lease->call;
    struct kc_span fields = kc_buffer_span(outcome);
    if (lease->handed_in || outcome->failed)
        return KC_SPAN("", 0);
    lease->handed_in = true;
    if (lease->trace.uncacheable[0])
        kc_recheck_skip(call->request, lease->trace.uncacheable);
    else if (!kc_artifact_is_refusal(kc_get(fields, KC_TAG_ARTIFACT)))
        kc_recheck_end(&call->recheck, call->request, fields);
    return kc_buffer_span(&call->recheck.hit);
}

/* `outcome` holds ARTIFACT, or CODE and TEXT. Gives the fields of RESULT, or none. */
static struct kc_span publish(struct kc_lease *lease, const struct kc_buffer *outcome)
{
    if (kc_lease_rechecks(lease))
        return end_recheck(lease, outcome);
    struct kc_exchange *exchange = &lease->call->exchange;
    kc_heartbeat_stop(&lease->heartbeat);
    KC_BUFFER(head);
    kc_buffer_append(&head, kc_buffer_span(&lease->call->message));
    kc_put_number(&head, KC_TAG_COST_MS, kc_now_ms() - lease->started_ms);
    kc_buffer_append(&head, kc_buffer_span(&lease->trace.paths));

    /* The build is done, so neither the caller's timeout nor a lost daemon may fail the call. */
    kc_deadline_init(&exchange->deadline, NULL);
    exchange->connect_mode = KC_CONNECT_ANY;
    exchange->answers.trace = &lease->trace;
    exchange->answers.parent = NULL; /* it has every path of the trace already */
    exchange->answers.on_file = kc_recording_file_hook();
    struct kc_message answer = {0};
    kc_error_set("%s", lease->trace.uncacheable);
    /* A file that has changed cancels it too. */
    int rc = lease->trace.uncacheable[0] || lease->handed_in || head.failed || outcome->failed
                 ? KC_ECANCELED
                 : kc_exchange_run(exchange, KC_MSG_PUBLISH, kc_buffer_span(&head),
                                   kc_buffer_span(outcome), &answer);
    bool cached = rc == 0 && answer.type == KC_MSG_RESULT;
    if (answer.type == KC_MSG_ERROR)
        kc_get_error(answer.body);
    bool is_first = !lease->handed_in;
    lease->handed_in = true;
    if (!cached)
        kc_exchange_deinit(exchange); /* so that a waiter takes over now */

    const struct kc_request *request = lease->call->request;
    struct kc_span artifact = kc_get(kc_buffer_span(outcome), KC_TAG_ARTIFACT);
    if (is_first && !kc_artifact_is_refusal(artifact)) {
        if (!artifact.data)
            kc_events_add_failure(request);
        else if (cached)
            kc_events_add_result(request, answer.body);
        else /* a daemon that gave no answer is not waited for again */
            count_uncached(request, rc == 0 || rc == KC_ECANCELED);
    }
    return cached ? answer.body : KC_SPAN("", 0);
}

int kc_lease_hand_in(struct kc_lease *lease, struct kc_result **out)
{
    int rc = kc_buffer_check(&lease->artifact);
    if (rc < 0)
        return rc;
    KC_BUFFER(outcome);
    kc_put(&outcome, KC_TAG_ARTIFACT, kc_buffer_span(&lease->artifact));
    struct kc_span head = publish(lease, &outcome);
    kc_buffer_deinit(&outcome);
    return out ? kc_result_new(out, lease->call, head, kc_buffer_span(&lease->artifact)) : 0;
}

void kc_lease_hand_in_failure(struct kc_lease *lease, int rc, const char *text)
{
    KC_BUFFER(outcome);
    kc_put_error(&outcome, rc, text);
    publish(lease, &outcome);
}

int kc_lease_publish(struct kc_lease *lease, const char *log, struct kc_result **out)
{
    KC_BUFFER(fixed);
    kc_folders_fix_text(&lease->call->folders, &fixed, log ? log : "");
    kc_put(&lease->artifact, KC_TAG_LOG, kc_buffer_span(&fixed));
    struct kc_recording recording;
    kc_recording_begin_recipe(&recording, lease->call->request);
    int rc = kc_lease_hand_in(lease, out);
    kc_recording_end_recipe(&recording, rc == 0 && out);
    return rc;
}

void kc_lease_fail(struct kc_lease *lease, const char *log)
{
    KC_BUFFER(fixed);
    kc_folders_fix_text(&lease->call->folders, &fixed, log ? log : "");
    kc_lease_hand_in_failure(lease, KC_EBUILD, kc_buffer_text(&fixed));
}
