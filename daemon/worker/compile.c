/* One compile. The process ends with it, so nothing is freed, and no allocation fails (libc.c). */
#include "daemon/worker/compile.h"

#include <stdio.h>

#include "common/base/error.h"
#include "common/cuda/allowed_options.h"
#include "common/cuda/source_text.h"
#include "common/cuda/spec.h"
#include "common/fs/paths.h"
#include "common/wire/link.h"
#include "common/wire/worker_exit.h"
#include "daemon/worker/prefetch.h"
#include "daemon/worker/sandbox.h"
#include "daemon/worker/toolkit.h"

#define SPILLED_PREFIX "__kerncache_text_"

/* Debug info holds the times of files before this version. */
#define FIRST_VERSION_WITHOUT_FILE_TIMES 13050

/* A growing array of strings. */
struct words {
    struct kc_buffer pointers;
    int count;
};

struct job {
    const struct kc_nvrtc *nvrtc;
    struct kc_link link;
    struct kc_prefetch prefetch;
    struct kc_spec spec;
    uint64_t toolkit_folders;
    const struct kc_worker_pch *pch; /* or NULL */
    struct kc_span pch_description;
    struct kc_nvrtc_program *program;
    struct kc_buffer warnings; /* ours, to follow the compiler's log */
    struct words spilled;      /* texts from memory that are served as files */
    enum kc_integers integers;
    bool keeps_file_times;
};

static void add_word(struct words *words, const char *word)
{
    kc_buffer_append(&words->pointers, KC_SPAN_OF(word));
    words->count++;
}

static const char *const *words_of(const struct words *words)
{
    return (const char *const *)words->pointers.data;
}

static _Noreturn void finish(struct job *job, enum kc_message_type type,
                             const struct kc_buffer *fields)
{
    _exit(kc_prefetch_flush(&job->prefetch) < 0 ||
          kc_link_send_fields(&job->link, type, fields) < 0);
}

static _Noreturn void fail(struct job *job, int rc)
{
    struct kc_buffer fields = {0};
    kc_put_error(&fields, rc, kc_error_message());
    finish(job, KC_MSG_ERROR, &fields);
}

static void check(struct job *job, int rc)
{
    if (rc < 0)
        fail(job, rc);
}

static _Noreturn void decline(struct job *job, const char *what, const char *reason)
{
    fail(job, kc_fail(KC_EINVAL, "%s %s", what, reason));
}

static bool is_verbatim(const struct job *job)
{
    return job->spec.working_folder != NULL;
}

/* To a program's own call, KC_EBUILD means NVRTC's own verdict on the source, with its log. */
static int code_of_refusal(const struct job *job)
{
    return is_verbatim(job) ? KC_EINVAL : KC_EBUILD;
}

/* A worker has a fixed clock and no file times, so the program's own NVRTC would differ. */
static void check_verbatim_text(struct job *job, struct kc_span text, const char *name)
{
    if (kc_text_uses_clock(text))
        decline(job, name, "uses the time of the build");
}

static void check_verbatim_file(struct job *job, struct kc_span text, const char *path)
{
    check_verbatim_text(job, text, path);
    if (job->keeps_file_times)
        decline(job, path, "would have its time of change in the debug info");
}

static void patch_header(struct job *job, struct kc_span *text, const char *path)
{
    check(job, kc_text_prepare(text, path));
    struct kc_buffer patched = {0};
    kc_toolkit_patch(&job->integers, path, text->data, &patched);
    if (patched.size > 0)
        *text = kc_buffer_span(&patched);
}

static bool serve_spilled(const struct job *job, const char *path, struct kc_served_file *out)
{
    const char *suffix = kc_text_after(kc_path_base(path), SPILLED_PREFIX);
    size_t index = suffix ? strtoul(suffix, NULL, 10) : SIZE_MAX;
    if (index >= (size_t)job->spilled.count)
        return false;
    *out = (struct kc_served_file){KC_FILE_REGULAR, KC_MAX_PROBES + index,
                                   kc_span_text(words_of(&job->spilled)[index])};
    return true;
}

static void read_header(struct job *job, const char *path, struct kc_served_file *out)
{
    KC_BUFFER(question);
    kc_put_text(&question, KC_TAG_PATH, path);
    if (kc_files_know(path))
        kc_put_number(&question, KC_TAG_PCH, true);
    struct kc_message answer;
    check(job, kc_prefetch_flush(&job->prefetch));
    check(job, kc_link_send_fields(&job->link, KC_MSG_READ, &question));
    check(job, kc_link_receive(&job->link, &answer));
    *out = kc_served_file_get(answer.body);
    kc_prefetch_scan(&job->prefetch, path, out->text);
}

static void serve_header(void *context, const char *path, struct kc_served_file *out)
{
    struct job *job = context;
    if (serve_spilled(job, path, out))
        return;
    if (kc_is_no_stand_in(path)) {
        *out = (struct kc_served_file){.state = KC_FILE_ABSENT};
        return;
    }
    int taken = kc_files_know(path) ? 0 : kc_prefetch_take(&job->prefetch, path, out);
    check(job, taken);
    if (!taken)
        read_header(job, path, out);

    if (out->state == KC_FILE_REGULAR && is_verbatim(job))
        check_verbatim_file(job, out->text, path);
    else if (out->state == KC_FILE_REGULAR)
        patch_header(job, &out->text, path);
    else if (out->state == KC_FILE_SPECIAL)
        fail(job, kc_fail(code_of_refusal(job),
                          "%s: error: it is a FIFO or a device, not a regular file", path));
    else if (out->state == KC_FILE_UNREADABLE && !is_verbatim(job))
        kc_buffer_printf(&job->warnings,
                         "%s: warning: skipped, as it cannot be read: Permission denied\n", path);
}

/* NVRTC ends a text from memory at the byte 0xFF, a letter in Latin-1, but reads a file whole. */
static const char *spill(struct job *job, struct kc_span text, const char *name)
{
    struct kc_buffer file = {0}, include = {0};
    kc_text_put_line_directive(&file, name);
    kc_buffer_append(&file, text);
    kc_buffer_printf(&include, "#include \"" SPILLED_PREFIX "%d\"\n", job->spilled.count);
    add_word(&job->spilled, file.data);
    return include.data;
}

static const char *take_text(struct job *job, struct kc_span text, const char *name)
{
    if (is_verbatim(job)) {
        check_verbatim_text(job, text, name);
        return text.data;
    }
    check(job, kc_text_prepare(&text, name));
    return memchr(text.data, 0xff, text.size) ? spill(job, text, name) : text.data;
}

static bool makes_pch(const struct job *job)
{
    return job->pch && job->pch->room_bytes > 0;
}

static void create_program(struct job *job)
{
    struct words names = {0}, texts = {0};
    KC_FIELDS_EACH (name, job->spec.fields, KC_TAG_HEADER_NAME) {
        add_word(&names, name.data);
        add_word(&texts, take_text(job, kc_get(name_rest, KC_TAG_HEADER_TEXT), name.data));
    }
    const char *source = take_text(job, job->spec.source, job->spec.name);
    if (makes_pch(job))
        source = kc_pch_add_check(source);
    job->integers =
        kc_text_wants_linux_integers(job->spec.source) ? KC_INTEGERS_LINUX : KC_INTEGERS_OPEN;

    int result = job->nvrtc->create(&job->program, source, job->spec.name, names.count,
                                    words_of(&texts), words_of(&names));
    KC_FIELDS_EACH (expression, job->spec.fields, KC_TAG_EXPRESSION)
        if (result == 0)
            result = job->nvrtc->add_expression(job->program, expression.data);
    if (result != 0)
        fail(job,
             kc_fail(KC_EINVAL, "NVRTC refused the program: %s", job->nvrtc->error_string(result)));
}

static struct words list_options(const struct job *job)
{
    struct words options = {0};
    struct kc_buffer arch = {0};
    kc_buffer_printf(&arch, "--gpu-architecture=%s_%s",
                     job->spec.output == KC_OUTPUT_PTX ? "compute" : "sm",
                     job->spec.arch.name + strlen("sm_"));
    add_word(&options, arch.data);
    if (job->nvrtc->has_no_cache)
        add_word(&options, "--no-cache");
    for (const char *const *word = job->pch ? kc_pch_options(job->pch) : NULL; word && *word;
         word++)
        add_word(&options, *word);
    if (job->spec.output == KC_OUTPUT_LTOIR && !kc_options_want_ltoir(job->spec.fields))
        add_word(&options, "-dlto");

    KC_FIELDS_EACH (option, job->spec.fields, KC_TAG_OPTION)
        add_word(&options, option.data);
    for (unsigned i = 0; i < job->toolkit_folders && !is_verbatim(job); i++) {
        struct kc_buffer folder = {0};
        kc_buffer_printf(&folder, "-I" KC_FIXED_TOOLKIT "%u", i);
        add_word(&options, folder.data);
    }
    return options;
}

static struct kc_buffer take_output(const struct job *job, const struct kc_nvrtc_output *output,
                                    bool is_text)
{
    struct kc_buffer bytes = {0};
    size_t size;
    if (!output->get || output->size(job->program, &size) != 0 || size == 0)
        return bytes;
    if (output->get(job->program, kc_buffer_extend(&bytes, size)) != 0)
        kc_buffer_deinit(&bytes);
    if (is_text)
        kc_buffer_truncate(&bytes, strlen(kc_buffer_text(&bytes)));
    return bytes;
}

static void put_part(struct kc_buffer *artifact, enum kc_output output,
                     const struct kc_buffer *code)
{
    kc_put_text(artifact, KC_TAG_PART_NAME, kc_output_name(output));
    kc_put(artifact, KC_TAG_PART, kc_buffer_span(code));
}

static void put_code(struct job *job, struct kc_buffer *artifact, struct kc_buffer *log)
{
    enum kc_output output = job->spec.output;
    struct kc_buffer code = take_output(job, &job->nvrtc->outputs[output], output == KC_OUTPUT_PTX);
    if (code.size == 0)
        fail(job,
             kc_fail(KC_EINVAL, "NVRTC gives no %s with these options; -dlto makes only LTO-IR",
                     kc_output_name(output)));
    kc_output_warn_if_empty(log, job->spec.name, output, kc_buffer_span(&code));
    put_part(artifact, output, &code);
}

/* The one that was asked for comes first. Each has the size that NVRTC gives, final NUL and all. */
static void put_every_output(const struct job *job, struct kc_buffer *artifact)
{
    for (size_t i = 0; i < KC_COUNT(job->nvrtc->outputs); i++) {
        enum kc_output output = (job->spec.output + i) % KC_COUNT(job->nvrtc->outputs);
        struct kc_buffer code = take_output(job, &job->nvrtc->outputs[output], false);
        put_part(artifact, output, &code);
    }
    struct kc_buffer log = take_output(job, &job->nvrtc->log, false);
    if (job->pch)
        kc_pch_strip_notice(job->pch, job->spec.name, &log);
    kc_put_text(artifact, KC_TAG_PART_NAME, KC_EXACT_LOG_PART);
    kc_put(artifact, KC_TAG_PART, kc_buffer_span(&log));
}

static _Noreturn void send_artifact(struct job *job, struct kc_buffer *log)
{
    struct kc_buffer artifact = {0};
    if (is_verbatim(job))
        put_every_output(job, &artifact);
    else
        put_code(job, &artifact, log);
    kc_put(&artifact, KC_TAG_LOG, kc_buffer_span(log));
    KC_FIELDS_EACH (expression, job->spec.fields, KC_TAG_EXPRESSION) {
        const char *lowered;
        if (job->nvrtc->lowered_name(job->program, expression.data, &lowered) != 0)
            fail(job, kc_fail(code_of_refusal(job), "error: '%s' names no kernel or variable",
                              expression.data));
        kc_put(&artifact, KC_TAG_EXPRESSION, expression);
        kc_put_text(&artifact, KC_TAG_LOWERED, lowered);
    }
    finish(job, KC_MSG_BUILT, &artifact);
}

static void prepare_verbatim(struct job *job)
{
    if (job->spec.working_folder[0])
        kc_files_set_working_folder(job->spec.working_folder);
    KC_FIELDS_EACH (option, job->spec.fields, KC_TAG_OPTION)
        check_verbatim_text(job, option, "an option");

    /* The source counts as a file too, if there is one of its name. */
    job->keeps_file_times = job->nvrtc->version < FIRST_VERSION_WITHOUT_FILE_TIMES &&
                            kc_options_want_debug_info(job->spec.fields);
    if (job->keeps_file_times)
        kc_files_ask(job->spec.name);
}

/* The daemon then compiles without it. */
static _Noreturn void reject_pch(struct job *job, const char *reason)
{
    decline(job, "the precompiled header", reason);
}

/* Restores the state that reading the prelude would have left in this worker. */
static void resume_after_prelude(struct job *job)
{
    struct kc_span description = job->pch_description;
    if (!kc_files_resume(description))
        reject_pch(job, "includes the source");
    job->integers = kc_get_number(description, KC_TAG_INTEGERS);
}

/* A compile that uses the header logs nothing for the prelude, so this log must be empty. */
static _Noreturn void send_pch_description(struct job *job, const struct kc_buffer *log)
{
    if (log->size > 0)
        reject_pch(job, "would hide a warning");
    if (kc_pch_holds_name(job->pch, kc_path_base(job->spec.name)))
        reject_pch(job, "depends on the name of the source");
    struct kc_buffer description = {0};
    kc_put_number(&description, KC_TAG_INTEGERS, job->integers);
    kc_files_describe(&description);
    finish(job, KC_MSG_BUILT, &description);
}

static void receive_job(struct job *job)
{
    struct kc_message message;
    check(job, kc_link_receive(&job->link, &message));

    /* The link's buffer is reused for headers, so the copy needs a copy. */
    struct kc_buffer copy = {0};
    kc_buffer_append(&copy, message.body);
    job->pch_description = kc_get(kc_buffer_span(&copy), KC_TAG_PCH);
    job->toolkit_folders = kc_get_number(message.body, KC_TAG_FOLDER_COUNT);
    check(job, kc_spec_parse(&job->spec, kc_get(kc_buffer_span(&copy), KC_TAG_SPEC)));
    if (kc_get_number(message.body, KC_TAG_PREFETCH))
        kc_prefetch_init(&job->prefetch, &job->link, job->spec.fields);
}

void kc_worker_run(const struct kc_nvrtc *nvrtc, int fd, struct kc_span filter,
                   uint64_t memory_bytes, const struct kc_worker_pch *pch)
{
    struct job job = {.nvrtc = nvrtc, .link = {.fd = fd}, .pch = pch};
    if (pch)
        check(&job, kc_pch_preopen_files(pch));
    else
        kc_pch_release_heap(nvrtc);
    check(&job, kc_sandbox_enter(filter, memory_bytes));
    receive_job(&job);
    create_program(&job);

    struct words options = list_options(&job);
    kc_files_serve(job.spec.name, serve_header, &job);
    if (is_verbatim(&job))
        prepare_verbatim(&job);
    if (pch && !makes_pch(&job))
        resume_after_prelude(&job);
    kc_prefetch_scan(&job.prefetch, job.spec.name, job.spec.source);
    int result = nvrtc->compile(job.program, options.count, words_of(&options));
    if (result == KC_NVRTC_OUT_OF_MEMORY)
        _exit(KC_WORKER_OUT_OF_MEMORY);

    struct kc_buffer log = take_output(&job, &nvrtc->log, true);
    kc_buffer_append(&log, kc_buffer_span(&job.warnings));
    bool is_whole = take_output(&job, &nvrtc->log, false).size == log.size + 1;
    if (result == KC_NVRTC_COMPILATION && log.size > 0 && is_whole)
        fail(&job, kc_fail(KC_EBUILD, "%s", log.data));
    if (result != 0)
        fail(&job, kc_fail(result == KC_NVRTC_INVALID_OPTION ? KC_EINVAL : code_of_refusal(&job),
                           "%s", log.size > 0 ? log.data : nvrtc->error_string(result)));
    if (pch && !kc_pch_strip_notice(pch, job.spec.name, &log))
        reject_pch(&job, "was not taken up by NVRTC");
    if (makes_pch(&job))
        send_pch_description(&job, &log);
    send_artifact(&job, &log);
}
