/* NVRTC builds a source if it can, and else nvcc does. */
#include "client/lib/api/compile.h"

#include "client/lib/api/recheck_source.h"
#include "client/lib/core/result.h"
#include "client/lib/nvrtc/diagnosis.h"
#include "client/lib/nvrtc/nvcc.h"
#include "client/lib/nvrtc/nvcc_search.h"
#include "client/lib/nvrtc/own_worker.h"
#include "client/lib/nvrtc/record_source.h"
#include "common/base/error.h"

static int look_up_or_build(struct kc_source *source, bool no_build, struct kc_result **out)
{
    struct kc_call *call = &source->call;
    struct kc_message answer;
    int rc = kc_call_look_up(call, no_build, &answer);
    if (rc < 0)
        return rc;
    if (answer.type != KC_MSG_LEASE)
        return kc_result_new(out, call, answer.body, answer.body);
    if (call->recheck.hit.size > 0)
        return kc_recheck_source(source, out);
    if (call->without_daemon[0] && call->request->verbatim) /* the program has its own NVRTC */
        return kc_fail(KC_EUNREACHABLE, "%s", call->without_daemon);
    if (call->without_daemon[0] && call->uses_daemon_toolkit)
        return kc_own_worker_build_with_usual_nvrtc(source, out);
    return kc_own_worker_build(source, answer.body, out);
}

static int ask_nvrtc(struct kc_source *source, bool no_build, struct kc_result **out)
{
    struct kc_call *call = &source->call;
    int rc = look_up_or_build(source, no_build, out);
    if (rc != KC_ENOENT || no_build || !call->without_daemon[0])
        return rc;

    /* There is nothing here to build with, so the daemon is the only hope. */
    call->exchange.is_optional = false;
    call->exchange.patience.waits_out_suspension = true;
    return look_up_or_build(source, false, out);
}

/* Looks before NVRTC builds, so that a source that needs nvcc hits without failing first. */
static int look_for_nvcc_entry(const struct kc_source *source, const char *nvcc,
                               struct kc_result **out)
{
    KC_BUFFER(reason);
    kc_buffer_append(&reason, kc_span_text(kc_error_message()));
    int rc = nvcc ? kc_nvcc_compile(nvcc, source, true, out) : KC_ENOENT;
    if (rc == 0 || rc == KC_EBUILD || rc == KC_ECANCELED || rc == KC_EABORTED || rc == KC_ETIMEOUT)
        return rc;

    /* If NVRTC failed at this request or never saw it, nvcc's reason for the miss is the useful
     * one. */
    if (rc == KC_ENOENT &&
        (strcmp(kc_buffer_text(&reason), KC_REASON_FAILED) == 0 ||
         strcmp(kc_buffer_text(&reason), KC_REASON_NEW) == 0) &&
        strcmp(kc_error_message(), KC_REASON_NEW) != 0)
        return rc;
    return kc_fail(KC_ENOENT, "%s", kc_buffer_text(&reason));
}

/* The compiler's log, and where it looked. */
struct failure {
    struct kc_buffer log, own_folders, toolkit_folders;
    struct kc_failed_build build;
};

static void failure_deinit(struct failure *failure)
{
    kc_buffer_deinit(&failure->log);
    kc_buffer_deinit(&failure->own_folders);
    kc_buffer_deinit(&failure->toolkit_folders);
}

static void describe_failure(struct failure *out, const struct kc_source *source)
{
    *out = (struct failure){0};
    kc_buffer_append(&out->log, kc_span_text(kc_error_message()));
    kc_source_list_folders(source, &out->own_folders);
    KC_FIELDS_EACH (name, kc_buffer_span(&source->call.folders.pairs), KC_TAG_NAME)
        if (kc_text_after(name.data, "toolkit-"))
            kc_put(&out->toolkit_folders, KC_TAG_FOLDER, kc_get(name_rest, KC_TAG_FOLDER));
    out->build = (struct kc_failed_build){kc_buffer_text(&out->log), source->call.spec.arch,
                                          kc_buffer_span(&out->own_folders),
                                          kc_buffer_span(&out->toolkit_folders)};
}

static int add_hints(const struct kc_source *source, const char *last_hint)
{
    KC_CLEANUP(failure_deinit) struct failure failure;
    describe_failure(&failure, source);
    KC_BUFFER(hints);
    kc_diagnose_add_hints(&hints, &failure.build);
    kc_buffer_append(&hints, kc_span_text(last_hint));
    bool needs_break =
        hints.size > 0 && failure.log.size > 0 && failure.log.data[failure.log.size - 1] != '\n';
    return kc_fail(KC_EBUILD, "%s%s%s", failure.build.log, needs_break ? "\n" : "",
                   kc_buffer_text(&hints));
}

static int fall_back(const struct kc_source *source, const char *nvcc, struct kc_result **out)
{
    if (!nvcc)
        return add_hints(source,
                         "note: nvcc may build what NVRTC cannot (host code, the host's C++ "
                         "library, Thrust, all of CUB at once), but there is none in "
                         "KERNCACHE_NVCC, CUDA_HOME or PATH\n");
    int rc = kc_nvcc_compile(nvcc, source, false, out);
    return rc == KC_EBUILD ? add_hints(source, "") : rc;
}

static int compile_source(struct kc_source *source, struct kc_result **out)
{
    const struct kc_translation *options = &source->options;
    if (options->needs_nvcc && options->needs_nvrtc)
        return kc_fail(KC_EINVAL, "the option %s is nvcc's alone, and %s NVRTC's",
                       options->needs_nvcc, options->needs_nvrtc);
    int rc = options->needs_nvcc ? kc_fail(KC_EBUILD, "error: NVRTC has nothing like the option %s",
                                           options->needs_nvcc)
                                 : ask_nvrtc(source, !options->needs_nvrtc, out);
    if (rc != KC_ENOENT && rc != KC_EBUILD)
        return rc;
    if (options->needs_nvrtc)
        return rc == KC_EBUILD ? add_hints(source, "") : rc;

    KC_BUFFER(nvcc);
    kc_nvcc_find(&nvcc, source);
    if (rc == KC_ENOENT) {
        rc = look_for_nvcc_entry(source, nvcc.data, out);
        if (rc != KC_ENOENT || source->call.request->explain)
            return rc == KC_EBUILD ? add_hints(source, "") : rc;
        rc = ask_nvrtc(source, false, out);
        if (rc != KC_EBUILD)
            return rc;
    }

    KC_CLEANUP(failure_deinit) struct failure failure;
    describe_failure(&failure, source);
    if (options->needs_nvcc || kc_diagnose_needs_nvcc(&failure.build, nvcc.data))
        return fall_back(source, nvcc.data, out);
    return add_hints(source, "");
}

static int compile(const struct kc_request *request, const char *expression, struct kc_result **out)
{
    for (;;) {
        KC_CLEANUP(kc_source_deinit) struct kc_source source;
        int rc = kc_source_init(&source, request, expression);
        if (rc == 0 && source.options.needs_nvcc) {
            kc_exchange_deinit(&source.call.exchange); /* nvcc's recipe opens another */
            rc = kc_own_nvrtc_confirm(&source.nvrtc);  /* nvcc may be the one beside it */
        }
        if (rc == 0)
            rc = request->verbatim ? ask_nvrtc(&source, false, out) : compile_source(&source, out);
        if (source.nvrtc.state != KC_NVRTC_OUTDATED)
            return rc;
    }
}

int kc_compile_with_name(const struct kc_request *request, const char *expression,
                         struct kc_result **out)
{
    if (request->kind != KC_SPEC_NVRTC)
        return kc_fail(KC_EINVAL, "a recipe is built by its caller, after kc_claim()");
    struct kc_recording recording;
    kc_recording_begin_source(&recording, request, expression);
    int rc = compile(request, expression, out);
    kc_recording_end_source(&recording, rc == 0 ? *out : NULL);
    return rc;
}

int kc_compile(const struct kc_request *request, struct kc_result **out)
{
    return kc_compile_with_name(request, NULL, out);
}
