#include "client/interposer/intercept.h"

#include "client/interposer/outage.h"
#include "client/lib/core/events.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/cuda/allowed_options.h"
#include "common/cuda/arch.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

/* What NVRTC reads that can change its output. A worker has none of them. */
static const char *const variables[] = {
    "DUMP_KNOBS_TO_FILE", "EDG_BASE",        "EDG_MODULES_PATH", "LLVM_OVERRIDE_PRODUCER",
    "NVRTC_APPEND_FLAGS", "NVVM_IR_VER_CHK", "NV_NVVM_VERSION",  "NVRTCWIZ"};

void kc_intercept_init(struct kc_intercept *call, const char *source, const char *name, int count,
                       const char *const *headers, const char *const *names)
{
    *call = (struct kc_intercept){0};
    name = name && name[0] ? name : "default_program";
    memccpy(call->name, kc_path_base(name), 0, sizeof(call->name) - 1);
    int rc = kc_request_new_verbatim(&call->request, name, source, strlen(source));
    for (int i = 0; rc == 0 && i < count; i++)
        rc = names[i] && headers[i]
                 ? kc_request_add_header(call->request, names[i], headers[i], strlen(headers[i]))
                 : kc_fail(KC_EINVAL, "a header or its name is NULL");
    if (rc < 0)
        kc_intercept_decline(call, kc_error_message());
}

void kc_intercept_add_name(struct kc_intercept *call, const char *expression)
{
    if (call->request && kc_request_add_name(call->request, expression) < 0)
        kc_intercept_decline(call, kc_error_message());
}

void kc_intercept_decline(struct kc_intercept *call, const char *reason)
{
    kc_buffer_truncate(&call->reason, 0);
    kc_buffer_append(&call->reason, kc_span_text(reason));
    kc_request_free(KC_TAKE(call->request));
}

void kc_intercept_deinit(struct kc_intercept *call)
{
    kc_request_free(call->request);
    kc_buffer_deinit(&call->reason);
    kc_buffer_deinit(&call->options);
    kc_result_free(call->result);
    free(call->failure);
}

/* A worker loads the library's file, which must still be the one that this program loaded. */
static int check_worker_would_match(const struct kc_real_nvrtc *real)
{
    for (size_t i = 0; i < KC_COUNT(variables); i++)
        if (getenv(variables[i]))
            return kc_fail(KC_EINVAL, "%s is set", variables[i]);
    struct stat now;
    bool is_same = stat(real->path, &now) == 0 && now.st_dev == real->status.st_dev &&
                   now.st_ino == real->status.st_ino && now.st_size == real->status.st_size &&
                   memcmp(&now.st_mtim, &real->status.st_mtim, sizeof(now.st_mtim)) == 0;
    return is_same ? 0 : kc_fail(KC_ETOOLCHAIN, "%s was replaced after it was loaded", real->path);
}

static const char *target_of(const char *option)
{
    const char *target = kc_text_after(option, "-arch=");
    return target ? target : kc_text_after(option, "--gpu-architecture=");
}

/* The worker rebuilds the option from architecture and output, and must get the same text. */
static bool set_target(struct kc_intercept *call, const char *target)
{
    struct kc_arch arch;
    const char *real = kc_text_after(target, "sm_");
    const char *number = real ? real : kc_text_after(target, "compute_");
    if (!number || kc_arch_parse(&arch, target) < 0 ||
        strcmp(arch.name + strlen("sm_"), number) != 0)
        return false;
    enum kc_output output = !real ? KC_OUTPUT_PTX
                            : kc_options_want_ltoir(kc_buffer_span(&call->options))
                                ? KC_OUTPUT_LTOIR
                                : KC_OUTPUT_CUBIN;
    return kc_request_set_arch(call->request, arch.name) == 0 &&
           kc_request_set_output(call->request, output) == 0;
}

/* Empty for NVRTC 12, which warns if its default is named: the log would differ. */
static const char *default_target(const struct kc_real_nvrtc *real)
{
    int major = 0, minor = 0;
    real->Version(&major, &minor);
    return major == 11 ? "compute_52" : major == 13 && minor <= 5 ? "compute_75" : "";
}

static bool take_options(struct kc_intercept *call, const struct kc_real_nvrtc *real, int count,
                         const char *const *options)
{
    if (count < 0 || (count > 0 && !options))
        return false;
    const char *target = NULL;
    for (int i = 0; i < count; i++) {
        if (!options[i] || (target && target_of(options[i])))
            return false;
        kc_put_text(&call->options, KC_TAG_OPTION, options[i]);
        if (target_of(options[i]))
            target = target_of(options[i]);
        else if (kc_request_add_option(call->request, options[i]) < 0)
            return false;
    }
    return !call->options.failed && set_target(call, target ? target : default_target(real));
}

/* If the daemon fails in another way, counting the compile as uncached tells whether it is there.
 */
static int compile(struct kc_intercept *call)
{
    uint64_t started_ms = kc_now_ms();
    int rc = kc_compile(call->request, &call->result);
    if (rc == KC_EBUILD || rc == KC_EABORTED)
        call->failure = strdup(kc_error_message());
    else if (rc == KC_EUNREACHABLE)
        kc_outage_begin(started_ms);
    else if (rc == KC_ETIMEOUT)
        call->unanswered_ms = started_ms;
    return rc == KC_EBUILD && call->failure ? 0 : rc;
}

static int serve(struct kc_intercept *call, const struct kc_real_nvrtc *real, int count,
                 const char *const *options)
{
    if (kc_outage_is_on())
        return kc_fail(KC_EUNREACHABLE, "the daemon is out of reach");
    int rc = check_worker_would_match(real);
    if (rc == 0 && !take_options(call, real, count, options))
        rc = kc_fail(KC_EINVAL,
                     "its options do not name exactly one architecture, as sm_90 or compute_90");
    return rc < 0 || (rc = kc_request_set_nvrtc(call->request, real->path)) < 0 ? rc
                                                                                : compile(call);
}

bool kc_intercept_serve(struct kc_intercept *call, const struct kc_real_nvrtc *real, int count,
                        const char *const *options)
{
    if (call->request && serve(call, real, count, options) < 0)
        kc_intercept_decline(call, kc_error_message());
    kc_request_free(KC_TAKE(call->request)); /* to free its copy of the source */
    return call->result || call->failure;
}

void kc_intercept_replay(const struct kc_intercept *call, const struct kc_real_nvrtc *real,
                         void *program)
{
    KC_BUFFER(pointers);
    KC_FIELDS_EACH (option, kc_buffer_span(&call->options), KC_TAG_OPTION)
        kc_buffer_append(&pointers, KC_SPAN_OF(option.data));
    kc_intercept_count_uncached(call);
    if (!pointers.failed)
        real->CompileProgram(program, (int)(pointers.size / sizeof(char *)),
                             (const char *const *)pointers.data);
}

void kc_intercept_count_uncached(const struct kc_intercept *call)
{
    const char *reason = call->reason.size > 0
                             ? call->reason.data
                             : "the program went on to ask what only NVRTC itself can answer";
    uint64_t started_ms = call->unanswered_ms ? call->unanswered_ms : kc_now_ms();
    if (kc_count_uncached(KC_KIND_NVRTC, call->name, reason, !kc_outage_is_on()) < 0)
        kc_outage_begin(started_ms);
}
