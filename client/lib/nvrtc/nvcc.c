#include "client/lib/nvrtc/nvcc.h"

#include <ftw.h>
#include <stdio.h>

#include "client/lib/core/lease.h"
#include "client/lib/core/result.h"
#include "client/lib/nvrtc/nvcc_inputs.h"
#include "client/lib/nvrtc/record_source.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/cuda/allowed_options.h"
#include "common/fs/paths.h"

/* Change it with anything here or in nvcc_inputs.c that can change an artifact. */
#define RECIPE_FORMAT "nvcc 1"
#define TOOLCHAIN_PART "toolchain"

struct build {
    const struct kc_nvcc *nvcc;
    const struct kc_source *source;
    struct kc_request *recipe;
    struct kc_buffer options; /* OPTION fields: those that are not the preprocessor's */
    struct kc_lease *lease;
    struct kc_buffer scratch;
    struct kc_buffer log;
};

static bool lies_in(struct kc_span inner, struct kc_span outer)
{
    const char *rest = kc_text_after(inner.data, outer.data);
    return rest && (*rest == '/' || *rest == '\0');
}

/*
 * A trace files a path under one name, whichever folder led to it. So only outermost folders get a
 * name, and the recipe tells where in them the others lie.
 */
static int name_folders(struct kc_folders *out, struct kc_span searched)
{
    unsigned number = 0;
    KC_FIELDS_EACH (folder, searched, KC_TAG_FOLDER) {
        bool outermost = strcmp(folder.data, "/") != 0;
        KC_FIELDS_EACH (other, searched, KC_TAG_FOLDER)
            if (lies_in(folder, other) && (other.size < folder.size || other.data < folder.data))
                outermost = false;
        char name[24] = "source";
        if (number > 0)
            snprintf(name, sizeof(name), "include-%u", number - 1);
        if (outermost)
            kc_folders_add(out, name, folder);
        number++;
    }
    return kc_buffer_check(&out->pairs);
}

static void put_path(struct kc_request *recipe, enum kc_tag tag, const char *path)
{
    KC_BUFFER(fixed);
    kc_folders_to_fixed(&recipe->folders, &fixed, path);
    kc_put(&recipe->source, tag, kc_buffer_span(&fixed));
    recipe->source.failed |= fixed.failed;
}

static int take_option(struct build *build, const char *option)
{
    struct kc_request *recipe = build->recipe;
    const char *value;
    KC_BUFFER(word);
    if (kc_text_after(option, KC_FOLDER_OPTION))
        return 0;
    if ((value = kc_text_after(option, KC_PRE_INCLUDE_OPTION))) {
        kc_nvcc_put_pre_include(&word, build->source, value);
        put_path(recipe, KC_TAG_PATH, kc_buffer_text(&word));
        return kc_buffer_check(&word);
    }

    /* nvcc runs elsewhere, and has no long name for the front end's options. */
    if ((value = kc_text_after(option, "--compiler-bindir=")) && strchr(value, '/')) {
        kc_buffer_printf(&word, "--compiler-bindir=");
        word.failed |= kc_request_resolve(build->source->call.request, &word, value) < 0;
    } else {
        kc_buffer_append(&word, kc_span_text(kc_text_after(option, "--X") ? option + 1 : option));
    }
    kc_put(&recipe->source, KC_TAG_OPTION, kc_buffer_span(&word));
    if (!kc_text_after(option, KC_DEFINE_OPTION) && !kc_text_after(option, KC_UNDEFINE_OPTION))
        kc_put(&build->options, KC_TAG_OPTION, kc_buffer_span(&word));
    return kc_buffer_check(&word);
}

static int write_recipe(struct build *build)
{
    const struct kc_source *source = build->source;
    struct kc_request *recipe = build->recipe;
    struct kc_buffer *fields = &recipe->source;
    KC_BUFFER(searched);
    kc_source_list_folders(source, &searched);
    int rc = kc_buffer_check(&searched);
    if (rc == 0 && !kc_options_want_debug_info(kc_buffer_span(&source->options.nvcc)))
        rc = name_folders(&recipe->folders, kc_buffer_span(&searched));

    kc_put_text(fields, KC_TAG_VERSION, RECIPE_FORMAT);
    kc_put(fields, KC_TAG_TOOLCHAIN, kc_buffer_span(&build->nvcc->path));
    kc_buffer_append(fields, kc_buffer_span(&build->nvcc->environment));
    put_path(recipe, KC_TAG_NAME, source->call.request->path.data);
    kc_put_number(fields, KC_TAG_KIND, kc_nvcc_reads_in_place(source));
    kc_put(fields, KC_TAG_SOURCE, source->call.spec.source);
    kc_put_text(fields, KC_TAG_ARCH, source->call.spec.arch.name);
    kc_put_number(fields, KC_TAG_OUTPUT, source->call.spec.output);
    kc_buffer_append(fields, kc_buffer_span(&source->call.request->headers));
    KC_FIELDS_EACH (expression, source->call.spec.fields, KC_TAG_EXPRESSION)
        kc_put(fields, KC_TAG_EXPRESSION, expression);
    KC_FIELDS_EACH (folder, kc_buffer_span(&searched), KC_TAG_FOLDER)
        put_path(recipe, KC_TAG_FOLDER, folder.data);
    KC_FIELDS_EACH (option, kc_buffer_span(&source->options.nvcc), KC_TAG_OPTION)
        if (rc == 0)
            rc = take_option(build, option.data);
    if (rc == 0 && (fields->failed || build->options.failed || build->nvcc->environment.failed))
        rc = kc_fail_memory();
    return rc;
}

static int make_recipe(struct build *build)
{
    const struct kc_request *request = build->source->call.request;
    KC_BUFFER(name);
    kc_buffer_printf(&name, "%s (nvcc)", kc_path_base(request->path.data));
    int rc =
        name.failed ? kc_fail_memory() : kc_request_new_recipe(&build->recipe, name.data, NULL, 0);
    if (rc < 0)
        return rc;
    struct kc_request *recipe = build->recipe;
    uint64_t spent_ms = kc_now_ms() - build->source->call.exchange.deadline.started_ms;
    recipe->wait = request->wait;
    if (recipe->wait.timeout_ms > 0)
        recipe->wait.timeout_ms -= KC_MIN(spent_ms, recipe->wait.timeout_ms - 1);
    recipe->background = request->background;
    recipe->explain = request->explain;
    recipe->stamp_cache = request->stamp_cache;
    return write_recipe(build);
}

static void add_words(struct kc_buffer *pointers, const char *const *words)
{
    for (; *words; words++)
        kc_buffer_append(pointers, KC_SPAN_OF(*words));
}

static void add_fields(struct kc_buffer *pointers, const struct kc_buffer *fields, enum kc_tag tag)
{
    KC_FIELDS_EACH (field, kc_buffer_span(fields), tag)
        kc_buffer_append(pointers, KC_SPAN_OF(field.data));
}

/* Runs nvcc with the build's options and these, and appends what it prints to `output`. */
static int run(struct build *build, const char *const *words, struct kc_buffer *output)
{
    const char *end = NULL;
    KC_BUFFER(arguments);
    KC_BUFFER(environment);
    add_words(&arguments, (const char *[]){build->nvcc->path.data, "-arch",
                                           build->source->call.spec.arch.name, NULL});
    add_fields(&arguments, &build->options, KC_TAG_OPTION);
    add_words(&arguments, words);
    kc_buffer_append(&arguments, KC_SPAN_OF(end));
    add_fields(&environment, &build->nvcc->environment, KC_TAG_TEXT);
    kc_buffer_append(&environment, KC_SPAN_OF(end));
    if (arguments.failed || environment.failed)
        return kc_fail_memory();

    KC_CLEANUP(kc_freep) char *printed = NULL;
    int rc = kc_lease_run(build->lease, (const char *const *)arguments.data,
                          (const char *const *)environment.data, build->scratch.data,
                          build->scratch.data, &printed);
    if (rc == 0)
        kc_buffer_append(output, kc_span_text(printed));
    return rc;
}

static int load_output(const struct build *build, struct kc_buffer *out)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s/output", build->scratch.data);
    struct kc_stamp stamp;
    int rc = kc_stamp_load(&stamp, kc_buffer_text(&path), out, KC_MAX_ARTIFACT_BYTES);
    return rc == 0 && out->size == 0 ? kc_fail(KC_ETOOLCHAIN, "nvcc gave no output") : rc;
}

/* For LTO-IR the holders of the names are the host's, as they cannot be taken out afterwards. */
static int compile(struct build *build, enum kc_output output, struct kc_buffer *code)
{
    static const char *const modes[][3] = {
        [KC_OUTPUT_CUBIN] = {"-cubin", "-D__KERNCACHE_SPACE=__device__"},
        [KC_OUTPUT_PTX] = {"-ptx", "-D__KERNCACHE_SPACE=__device__"},
        [KC_OUTPUT_LTOIR] = {"-ltoir", "-D__KERNCACHE_SPACE=", "-dlto"}};
    const char *const *mode = modes[output];
    kc_buffer_truncate(&build->log, 0);
    int rc = run(build,
                 (const char *[]){("-Xcompiler=@" KC_NVCC_PREPROCESSOR_OPTIONS), KC_NVCC_MAIN, "-o",
                                  "output", mode[0], mode[1], mode[2], NULL},
                 &build->log);
    return rc < 0 ? rc : load_output(build, code);
}

/* Lowered names are read from the PTX, which is then assembled in a step of its own. */
static int compile_with_names(struct build *build, struct kc_buffer *code, struct kc_buffer *names)
{
    const struct kc_spec *spec = &build->source->call.spec;
    KC_BUFFER(ptx);
    int rc = compile(build, KC_OUTPUT_PTX, &ptx);
    if (rc == 0)
        rc = kc_nvcc_take_names(names, code, ptx.data, spec->fields);
    if (rc < 0 || spec->output == KC_OUTPUT_PTX)
        return rc;

    rc = kc_nvcc_write_file(build->scratch.data, "source.ptx", code);
    kc_buffer_truncate(code, 0);
    if (rc == 0 && spec->output == KC_OUTPUT_LTOIR)
        return compile(build, KC_OUTPUT_LTOIR, code);
    if (rc == 0)
        rc =
            run(build, (const char *[]){"-cubin", "source.ptx", "-o", "output", NULL}, &build->log);
    return rc < 0 ? rc : load_output(build, code);
}

/* It prints "Cuda compilation tools, release 13.0, V13.0.88". */
static int add_toolchain(struct build *build)
{
    KC_BUFFER(printed);
    int rc = run(build, (const char *[]){"--version", NULL}, &printed);
    const char *mark = strstr(kc_buffer_text(&printed), ", V");
    const char *version = mark ? mark + strlen(", V") : "unknown";
    char name[32];
    snprintf(name, sizeof(name), "nvcc-%.*s", (int)strcspn(version, "\n"), version);
    return rc < 0 ? rc : kc_lease_add_part(build->lease, TOOLCHAIN_PART, name, strlen(name));
}

static int make_artifact(struct build *build)
{
    const char *temporary = secure_getenv("TMPDIR");
    KC_BUFFER(scratch);
    int rc = kc_path_absolute(&scratch, temporary && *temporary ? temporary : "/tmp");
    kc_buffer_printf(&scratch, "/kerncache-nvcc-XXXXXX");
    if (rc < 0 || scratch.failed || !mkdtemp(scratch.data))
        return kc_fail(KC_EIO, "cannot make a folder for nvcc at %s: %m", kc_buffer_text(&scratch));
    build->scratch = kc_buffer_move(&scratch);

    const struct kc_spec *spec = &build->source->call.spec;
    KC_BUFFER(code);
    KC_BUFFER(names);
    rc = kc_nvcc_write_inputs(build->scratch.data, build->source, &build->recipe->folders);
    if (rc == 0)
        rc = kc_get(spec->fields, KC_TAG_EXPRESSION).data ? compile_with_names(build, &code, &names)
                                                          : compile(build, spec->output, &code);
    if (rc == 0)
        rc = kc_lease_add_part(build->lease, kc_output_name(spec->output), code.data, code.size);
    if (rc < 0)
        return rc;
    kc_buffer_append(&build->lease->artifact, kc_buffer_span(&names));
    kc_output_warn_if_empty(&build->log, build->source->call.request->path.data, spec->output,
                            kc_buffer_span(&code));
    rc = kc_spec_check_artifact(spec, kc_buffer_span(&build->lease->artifact));
    return rc < 0 ? rc : add_toolchain(build);
}

static int build_under_lease(struct build *build, struct kc_result **out)
{
    int rc = make_artifact(build);
    if (rc < 0 && rc != KC_EBUILD)
        return rc;
    KC_BUFFER(log);
    kc_nvcc_put_log(&log, build->source,
                    rc == 0 ? kc_buffer_text(&build->log) : kc_error_message());
    if (build->log.failed || log.failed)
        return kc_fail_memory();
    if (rc == 0)
        return kc_lease_publish(build->lease, kc_buffer_text(&log), out);
    kc_lease_fail(build->lease, kc_buffer_text(&log));
    return kc_fail(rc, "%s", kc_buffer_text(&log));
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void build_deinit(struct build *build)
{
    if (build->scratch.size > 0)
        nftw(build->scratch.data, remove_file, 16, FTW_DEPTH | FTW_PHYS);
    kc_request_free(build->recipe);
    kc_buffer_deinit(&build->options);
    kc_buffer_deinit(&build->scratch);
    kc_buffer_deinit(&build->log);
}

static int claim(struct build *build, bool no_build, struct kc_result **out)
{
    struct kc_result *result;
    int rc = kc_lease_claim(build->recipe, no_build, &result, &build->lease);
    if (rc == 0 && result)
        *out = result;
    else if (rc == 0)
        rc = build_under_lease(build, out);
    kc_lease_free(KC_TAKE(build->lease));
    return rc;
}

int kc_nvcc_compile(const struct kc_nvcc *nvcc, const struct kc_source *source, bool no_build,
                    struct kc_result **out)
{
    KC_CLEANUP(build_deinit) struct build build = {.nvcc = nvcc, .source = source};
    int rc = make_recipe(&build);
    if (rc == 0)
        rc = claim(&build, no_build, out);
    if (rc < 0)
        return rc;
    kc_recording_see_nvcc(nvcc->path.data, kc_buffer_span(&nvcc->environment),
                          kc_nvcc_reads_in_place(source));
    const char *toolchain = kc_result_part(*out, TOOLCHAIN_PART, NULL);
    kc_result_set_origin(*out, source->call.spec.arch, toolchain ? toolchain : "nvcc");
    return 0;
}
