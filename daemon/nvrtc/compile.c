#include "daemon/nvrtc/compile.h"

#include "common/base/error.h"
#include "common/base/units.h"
#include "common/wire/prefetch.h"
#include "common/wire/worker_exit.h"

static void stop_worker(struct kc_compile *compile)
{
    kc_channel_close(KC_TAKE(compile->channel));
    kc_list_remove(&compile->worker.link);
}

void kc_compile_deinit(struct kc_compile *compile)
{
    stop_worker(compile);
    kc_toolchain_unref(compile->toolchain);
    kc_blob_unref(compile->wanted);
    kc_buffer_deinit(&compile->used);
    kc_blob_unref(compile->artifact);
    free(compile->failure_text);
    *compile = (struct kc_compile){0};
}

static void fail(struct kc_compile *compile, int rc)
{
    compile->failure = rc;
    compile->failure_text = strdup(kc_error_message());
    stop_worker(compile);
}

static void worker_died(struct kc_worker *worker, int status)
{
    struct kc_compile *compile = KC_CONTAINER(worker, struct kc_compile, worker);
    compile->lost = kc_worker_was_killed(status);
    fail(compile, kc_worker_exit_error(status, compile->memory_bytes));
    kc_waiter_wake(compile->waiter);
}

static bool names_paths(struct kc_span fields)
{
    KC_FIELDS_EACH (path, fields, KC_TAG_PATH)
        if (!kc_value_is_text(path) || path.size >= PATH_MAX)
            return false;
    return kc_get(fields, KC_TAG_PATH).data && !kc_get(fields, KC_TAG_SEARCH).data;
}

static bool is_question(enum kc_message_type type, struct kc_span fields)
{
    if (type != KC_MSG_PREFETCH)
        return type == KC_MSG_READ && names_paths(fields);
    KC_FIELDS_EACH (search, fields, KC_TAG_SEARCH)
        if (!names_paths(search))
            return false;
    return kc_get(fields, KC_TAG_SEARCH).data;
}

/* A worker runs the user's source, so it is trusted no more than a client. */
static int worker_message(void *context, enum kc_message_type type, struct kc_blob *body)
{
    struct kc_compile *compile = context;
    if (type == KC_MSG_USED && compile->used.size + body->size <=
                                   KC_MAX_PREFETCHED_PATHS * sizeof(struct kc_prefetch_use)) {
        kc_buffer_append(&compile->used, kc_blob_span(body));
        return 0; /* another message follows */
    }
    if (!compile->wanted && is_question(type, kc_blob_span(body))) {
        compile->wanted = kc_blob_ref(body);
    } else if (type == KC_MSG_BUILT && !compile->wanted) {
        compile->artifact = kc_blob_ref(body);
        stop_worker(compile);
    } else if (type == KC_MSG_ERROR) {
        fail(compile, kc_get_error(kc_blob_span(body)));
    } else {
        fail(compile, kc_fail(KC_ECRASH, "the compiler's worker sent a malformed message"));
    }
    kc_waiter_wake(compile->waiter);
    return 0;
}

static void worker_broken(void *context, int rc)
{
    struct kc_compile *compile = context;
    if (rc == KC_EUNREACHABLE) { /* worker_died() follows, with the cause */
        kc_channel_close(KC_TAKE(compile->channel));
        return;
    }
    if (rc == KC_ELIMIT)
        kc_error_set("the compiler's output is past the limit of %s (build.max_output)",
                     kc_format_bytes(compile->output_bytes).text);
    fail(compile, rc);
    kc_waiter_wake(compile->waiter);
}

int kc_compile_start(struct kc_compile *compile, struct kc_toolchain *toolchain,
                     struct kc_user *user, struct kc_span spec, uint64_t toolkit_folders,
                     const struct kc_pch_job *pch, struct kc_waiter *waiter)
{
    static const struct kc_channel_handlers handlers = {worker_message, worker_broken};
    const struct kc_config *config = user->config;
    *compile = (struct kc_compile){.worker = {.user = user, .died = worker_died},
                                   .toolchain = kc_toolchain_ref(toolchain),
                                   .waiter = waiter,
                                   .timeout_ms = config->build_timeout_ms,
                                   .memory_bytes = config->build_max_memory,
                                   .output_bytes = config->build_max_output,
                                   .started_ms = uv_now(toolchain->loop),
                                   .ticked_ms = uv_now(toolchain->loop)};
    int fd;
    int rc =
        kc_toolchain_start_worker(toolchain, &compile->worker, compile->memory_bytes, pch, &fd);
    if (rc == 0)
        rc = kc_channel_new(&compile->channel, toolchain->loop, fd, NULL, &handlers, compile);
    if (rc < 0)
        return rc;
    kc_channel_limit(compile->channel, compile->output_bytes);

    KC_BUFFER(message);
    kc_put(&message, KC_TAG_SPEC, spec);
    kc_put_number(&message, KC_TAG_FOLDER_COUNT, toolkit_folders);
    if (pch)
        kc_put(&message, KC_TAG_PCH, pch->description);
    /* The maker of a precompiled header is answered from a trace, path by path. */
    kc_put_number(&message, KC_TAG_PREFETCH, !pch || pch->room_bytes == 0);
    kc_channel_send(compile->channel, KC_MSG_COMPILE, &message, NULL);
    return kc_buffer_check(&message);
}

void kc_compile_put_header(struct kc_buffer *fields, const struct kc_finding *finding,
                           struct kc_span text)
{
    kc_put_number(fields, KC_TAG_STATE, finding->state);
    kc_put_number(fields, KC_TAG_NUMBER, finding->number);
    kc_put(fields, KC_TAG_TEXT, text);
}

void kc_compile_answer(struct kc_compile *compile, const struct kc_buffer *fields)
{
    kc_blob_unref(KC_TAKE(compile->wanted));
    if (fields->failed) /* its waiter sees this at the next tick */
        fail(compile, kc_fail_memory());
    else if (compile->channel)
        kc_channel_send(compile->channel, KC_MSG_HEADER, fields, NULL);
}

void kc_compile_serve(struct kc_compile *compile, const struct kc_finding *finding,
                      struct kc_span text)
{
    KC_BUFFER(header);
    kc_compile_put_header(&header, finding, text);
    kc_compile_answer(compile, &header);
}

void kc_compile_tick(struct kc_compile *compile)
{
    if (!kc_list_linked(&compile->worker.link))
        return;
    uint64_t now_ms = uv_now(compile->toolchain->loop);
    if (now_ms - compile->ticked_ms > KC_SUSPENSION_MS)
        compile->started_ms += now_ms - compile->ticked_ms;
    compile->ticked_ms = now_ms;
    if (now_ms - compile->started_ms > compile->timeout_ms)
        fail(compile, kc_fail(KC_ETIMEOUT, "the compile was stopped after %s (build.timeout)",
                              kc_format_ms(compile->timeout_ms).text));
}
