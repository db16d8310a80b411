#include "client/lib/nvrtc/nvcc.h"

#include <stdio.h>

#include "client/lib/command/demand.h"
#include "client/lib/command/execute.h"
#include "client/lib/command/recipe.h"
#include "client/lib/core/lease.h"
#include "client/lib/core/result.h"
#include "client/lib/nvrtc/nvcc_inputs.h"
#include "client/lib/nvrtc/record_source.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

/* Change it with anything here or in nvcc_inputs.c that can change an artifact. */
#define INPUTS_FORMAT "nvcc-source-2"
#define TOOLCHAIN_PART "toolchain"

struct build {
    const struct kc_source *source;
    struct kc_command command; /* what its runs of nvcc share */
    struct kc_request *recipe;
    struct kc_lease *lease;
    struct kc_scratch scratch;
    struct kc_buffer log;
};

static void build_deinit(struct build *build)
{
    kc_lease_free(build->lease);
    kc_request_free(build->recipe);
    kc_command_deinit(&build->command);
    kc_scratch_deinit(&build->scratch);
    kc_buffer_deinit(&build->log);
}

/* Folders and macros go straight to the preprocessor, and pre-includes into the main file. */
static void add_option(struct kc_command *command, const struct kc_source *source,
                       const char *option)
{
    const char *value;
    if ((value = kc_text_after(option, KC_DEFINE_OPTION))) {
        kc_words_printf(&command->host_options, "-D%s", value);
    } else if ((value = kc_text_after(option, KC_UNDEFINE_OPTION))) {
        kc_words_printf(&command->host_options, "-U%s", value);
    } else if ((value = kc_text_after(option, "--compiler-bindir=")) && strchr(value, '/')) {
        KC_BUFFER(path);
        command->argv.failed |= kc_request_resolve(source->call.request, &path, value) < 0;
        kc_words_extend(&command->argv, KC_STRINGS("-ccbin", kc_buffer_text(&path)));
    } else if (!kc_word_matches(option, KC_FOLDER_OPTION "* " KC_PRE_INCLUDE_OPTION "*")) {
        /* nvcc has no long name for the front end's options. */
        kc_words_add(&command->argv,
                     kc_span_text(kc_text_after(option, "--X") ? option + 1 : option));
    }
}

static void add_folders(struct kc_words *options, const struct kc_source *source)
{
    KC_BUFFER(searched);
    kc_source_list_folders(source, &searched);
    options->failed |= searched.failed;
    struct kc_span rest = kc_buffer_span(&searched);
    const char *source_folder = kc_field_seek(&rest, KC_TAG_FOLDER).data;

    if (source->call.request->headers.size > 0)
        kc_words_extend(options, KC_STRINGS("-iquote", KC_NVCC_HEADERS, "-I", KC_NVCC_HEADERS));
    if (!kc_nvcc_reads_in_place(source))
        kc_words_extend(options, KC_STRINGS("-iquote", source_folder));
    KC_FIELDS_EACH (folder, rest, KC_TAG_FOLDER)
        kc_words_printf(options, "-I%s", folder.data);
}

static int make_command(struct kc_command *command, const char *nvcc,
                        const struct kc_source *source)
{
    const struct kc_request *request = source->call.request;
    kc_words_extend(&command->argv, KC_STRINGS(nvcc, "-arch", source->call.spec.arch.name));
    add_folders(&command->host_options, source);
    KC_FIELDS_EACH (option, kc_buffer_span(&source->options.nvcc), KC_TAG_OPTION)
        add_option(command, source, option.data);
    kc_buffer_append(&command->source, kc_buffer_span(&request->path));
    kc_buffer_append(&command->text, source->call.spec.source);
    command->has_text = true;
    command->compiler.family = KC_FAMILY_NVCC;

    struct kc_words *given = &command->environment.given;
    KC_FIELDS_EACH (variable, kc_buffer_span(&request->nvcc_environment), KC_TAG_TEXT)
        kc_words_add(given, variable);
    if (request->nvcc.size == 0)
        kc_words_extend(given, (const char *const *)environ);
    if (!kc_words_value(given, "SOURCE_DATE_EPOCH")) /* the clock stands still, as for NVRTC */
        kc_words_add(given, kc_span_text("SOURCE_DATE_EPOCH=0"));
    return kc_command_examine(command);
}

/* The trace does not hold what is in the scratch folder, so all of that is in the recipe. */
static int add_inputs(struct kc_request *recipe, const struct kc_source *source)
{
    const struct kc_spec *spec = &source->call.spec;
    KC_BUFFER(inputs);
    kc_put_number(&inputs, KC_TAG_KIND, kc_nvcc_reads_in_place(source));
    kc_put(&inputs, KC_TAG_SOURCE, spec->source);
    kc_buffer_append(&inputs, kc_buffer_span(&source->call.request->headers));
    KC_FIELDS_EACH (option, kc_buffer_span(&source->options.nvcc), KC_TAG_OPTION) {
        const char *header = kc_text_after(option.data, KC_PRE_INCLUDE_OPTION);
        if (!header)
            continue;
        KC_BUFFER(real);
        KC_BUFFER(fixed);
        kc_nvcc_put_pre_include(&real, source, header);
        kc_folders_to_fixed(&recipe->folders, &fixed, kc_buffer_text(&real));
        kc_recipe_add(recipe, "pre-include", kc_buffer_span(&fixed));
        inputs.failed |= real.failed || fixed.failed;
    }
    KC_FIELDS_EACH (expression, spec->fields, KC_TAG_EXPRESSION)
        kc_recipe_add(recipe, "name", expression);
    kc_recipe_add(recipe, "output", kc_span_text(kc_output_name(spec->output)));
    kc_recipe_add(recipe, INPUTS_FORMAT, kc_buffer_span(&inputs));
    return inputs.failed ? kc_fail_memory() : kc_buffer_check(&recipe->source);
}

static int make_recipe(struct build *build)
{
    const struct kc_request *request = build->source->call.request;
    KC_BUFFER(name);
    kc_buffer_printf(&name, "%s (nvcc)", kc_path_base(request->path.data));
    int rc = name.failed ? kc_fail_memory()
                         : kc_recipe_new(&build->recipe, name.data, &build->command, 1);
    if (rc < 0)
        return rc;
    struct kc_request *recipe = build->recipe;
    uint64_t spent_ms = kc_now_ms() - build->source->call.exchange.deadline.started_ms;
    recipe->wait = request->wait;
    if (recipe->wait.timeout_ms > 0)
        recipe->wait.timeout_ms -= KC_MIN(spent_ms, recipe->wait.timeout_ms - 1);
    recipe->background = request->background;
    recipe->no_wait = request->no_wait;
    recipe->explain = request->explain;
    recipe->stamp_cache = request->stamp_cache;
    return add_inputs(recipe, build->source);
}

/* Runs nvcc with the build's options and these, and appends what it prints to `log`. */
static int run(struct build *build, const char *const *words, struct kc_buffer *log)
{
    struct kc_execution execution = {.command = &build->command,
                                     .scratch = &build->scratch,
                                     .lease = build->lease,
                                     .deadline = &build->lease->call->exchange.deadline,
                                     .last = words,
                                     .folder = build->scratch.files.data};
    KC_CLEANUP(kc_command_result_deinit) struct kc_command_result result = {0};
    int rc = kc_execute(&result, &execution);
    if (rc == 0 && result.declined[0])
        kc_lease_mark_uncacheable(build->lease, kc_fail(KC_EDENIED, "%s", result.declined));
    return rc < 0 ? rc : kc_command_result_check(&result, &build->command, log);
}

static int load_output(const struct build *build, struct kc_buffer *out)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s/output", build->scratch.files.data);
    struct kc_stamp stamp;
    int rc = kc_stamp_load(&stamp, kc_buffer_text(&path), out, KC_MAX_ARTIFACT_BYTES);
    return rc == 0 && out->size == 0 ? kc_fail(KC_ETOOLCHAIN, "nvcc gave no output") : rc;
}

/* The variables that reveal lowered names cannot be taken out of LTO-IR, so there the host has
 * them. */
static int compile(struct build *build, enum kc_output output, struct kc_buffer *code)
{
    static const char *const modes[][3] = {
        [KC_OUTPUT_CUBIN] = {"-cubin", "-D__KERNCACHE_SPACE=__device__"},
        [KC_OUTPUT_PTX] = {"-ptx", "-D__KERNCACHE_SPACE=__device__"},
        [KC_OUTPUT_LTOIR] = {"-ltoir", "-D__KERNCACHE_SPACE=", "-dlto"}};
    const char *const *mode = modes[output];
    kc_buffer_truncate(&build->log, 0);
    int rc = run(build, KC_STRINGS(KC_NVCC_MAIN, "-o", "output", mode[0], mode[1], mode[2]),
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

    rc = kc_scratch_write(&build->scratch, "source.ptx", kc_buffer_span(code));
    kc_buffer_truncate(code, 0);
    if (rc == 0 && spec->output == KC_OUTPUT_LTOIR)
        return compile(build, KC_OUTPUT_LTOIR, code);
    if (rc == 0)
        rc = run(build, KC_STRINGS("-cubin", "source.ptx", "-o", "output"), &build->log);
    return rc < 0 ? rc : load_output(build, code);
}

/* It prints "Cuda compilation tools, release 13.0, V13.0.88". */
static int add_toolchain(struct build *build)
{
    KC_BUFFER(printed);
    int rc = run(build, KC_STRINGS("--version"), &printed);
    const char *mark = strstr(kc_buffer_text(&printed), ", V");
    const char *version = mark ? mark + strlen(", V") : "unknown";
    char name[32];
    snprintf(name, sizeof(name), "nvcc-%.*s", (int)strcspn(version, "\n"), version);
    return rc < 0 ? rc : kc_lease_add_part(build->lease, TOOLCHAIN_PART, name, strlen(name));
}

static int make_artifact(struct build *build)
{
    const struct kc_spec *spec = &build->source->call.spec;
    KC_BUFFER(code);
    KC_BUFFER(names);
    int rc = kc_scratch_init(&build->scratch, NULL);
    if (rc == 0)
        rc = kc_nvcc_write_inputs(&build->scratch, build->source);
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

int kc_nvcc_compile(const char *nvcc, const struct kc_source *source, bool no_build,
                    struct kc_result **out)
{
    KC_CLEANUP(build_deinit) struct build build = {.source = source};
    struct kc_result *result;
    int rc = make_command(&build.command, nvcc, source);
    if (rc < 0 || (rc = make_recipe(&build)) < 0)
        return rc;
    build.recipe->demand = kc_command_demand(&build.command);
    if ((rc = kc_lease_claim(build.recipe, no_build, &result, &build.lease)) < 0 ||
        (build.lease && (rc = build_under_lease(&build, &result)) < 0))
        return rc;

    KC_WORDS(environment);
    kc_environment_for_manifest(&environment, &build.command.environment);
    kc_recording_see_nvcc(nvcc, kc_words_list(&environment), kc_nvcc_reads_in_place(source));
    const char *toolchain = kc_result_part(result, TOOLCHAIN_PART, NULL);
    kc_result_set_origin(result, source->call.spec.arch, toolchain ? toolchain : "nvcc");
    *out = result;
    return 0;
}
