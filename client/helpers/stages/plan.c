#include "client/helpers/stages/plan.h"

#include <inttypes.h>
#include <stdio.h>

#define LINE_PREFIX "#$ "
#define FILTER_PREFIX "-- Filter Dependencies -- > "
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define TEMPORARY_NAME "tmpxft_%08" PRIx32 "_"
#define NO_PID_BIT (UINT32_C(1) << 31) /* so that no name is one that nvcc may take */
#define GENERATE_OPTION " --gen_module_id_file "

/* An object has these names in it, and so would differ with nvcc's process id. */
static void rename_temporary_files(char *line, pid_t pid, uint32_t seed)
{
    char old[32], new[32];
    snprintf(old, sizeof(old), TEMPORARY_NAME, (uint32_t)pid);
    size_t size = (size_t)snprintf(new, sizeof(new), TEMPORARY_NAME, seed | NO_PID_BIT);
    for (char *name = line; (name = strstr(name, old)); name += size)
        memcpy(name, new, size);
}

static char *find_last(const char *text, const char *part)
{
    char *last = NULL;
    for (char *found; (found = strstr(text, part)); text = found + 1)
        last = found;
    return last;
}

/* The quoted path after the last `option`. False if the shell would take it for another. */
static bool find_path(struct kc_buffer *out, const char *line, const char *option)
{
    const char *path = find_last(line, option);
    if (!path)
        return false;
    path += strlen(option);
    size_t size = strcspn(path, "\"\\$`");
    kc_buffer_append(out, KC_SPAN(path, size));
    return path[size] == '"' && !out->failed;
}

static bool has_stage(const struct kc_plan *plan, enum kc_stage_kind kind)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->stages[i].kind == kind)
            return true;
    return false;
}

/* cudafe++ would write the module id, and cicc wait for it. We write it before both instead. */
static bool take_module_id(struct kc_plan *plan, char *line)
{
    char *option = strstr(line, GENERATE_OPTION);
    if (!option || plan->module_id.size > 0)
        return false;
    memset(option, ' ', strlen(GENERATE_OPTION));
    return find_path(&plan->module_id, line, " --module_id_file_name \"");
}

static bool classify(struct kc_stage *stage, struct kc_plan *plan, char *line)
{
    if (kc_text_after(line, "cudafe++ ")) {
        stage->kind = KC_STAGE_HOST_FRONT_END;
        return take_module_id(plan, line);
    }
    if (kc_text_after(line, "fatbinary ")) {
        stage->kind = KC_STAGE_FATBINARY;
        return !has_stage(plan, KC_STAGE_FATBINARY);
    }
    if (!find_path(&stage->output, line, " -o \""))
        return false;
    if (kc_text_after(line, "cicc ") || kc_text_after(line, "\"$CICC_PATH/cicc\" ")) {
        stage->kind = KC_STAGE_DEVICE_FRONT_END;
        return !strstr(line, GENERATE_OPTION);
    }
    if (kc_text_after(line, "ptxas "))
        stage->kind = KC_STAGE_ASSEMBLE;
    else if (kc_word_matches(stage->output.data, "*.cpp1.ii *.cpp4.ii"))
        stage->kind = KC_STAGE_PREPROCESS;
    else
        stage->kind = KC_STAGE_HOST_COMPILE;
    return stage->kind != KC_STAGE_HOST_COMPILE || strstr(line, ".cudafe1.cpp\" -o \"");
}

static bool add_stage(struct kc_plan *plan, char *line)
{
    /* With --threads, nvcc takes what each prints from files. */
    char *redirection = kc_word_matches(line, "*_stderr") ? find_last(line, " > ") : NULL;
    if (redirection)
        *redirection = '\0';
    plan->is_threaded |= redirection != NULL;

    struct kc_stage stage = {.streams = {{.fd = -1}, {.fd = -1}}};
    if (plan->count == KC_MAX_STAGES || has_stage(plan, KC_STAGE_HOST_COMPILE) ||
        !classify(&stage, plan, line) ||
        (has_stage(plan, KC_STAGE_FATBINARY) && stage.kind != KC_STAGE_HOST_COMPILE))
        return false;
    kc_buffer_append(&stage.command, kc_span_text(line));
    plan->stages[plan->count++] = stage;
    return !stage.command.failed;
}

static bool add_line(struct kc_plan *plan, char *line)
{
    const char *depfile = kc_text_after(line, FILTER_PREFIX);
    if (depfile)
        kc_buffer_append(&plan->depfile, kc_span_text(depfile));
    else if (line[strspn(line, NAME_CHARACTERS)] == '=' && plan->count == 0)
        kc_words_add(&plan->variables, kc_span_text(line));
    else if (!kc_text_after(line, "rm ")) /* of a temporary file */
        return add_stage(plan, line);
    return true;
}

bool kc_plan_parse(struct kc_plan *plan, struct kc_span text, pid_t pid, uint32_t seed)
{
    KC_CLEANUP(kc_freep) char *lines = strndup(text.data, text.size);
    for (char *rest = lines, *line; rest && *rest;) {
        line = strsep(&rest, "\n");
        rename_temporary_files(line, pid, seed);
        if (kc_text_after(line, LINE_PREFIX)) {
            if (!add_line(plan, line + strlen(LINE_PREFIX)))
                return false;
        } else if (plan->variables.count == 0) {
            kc_buffer_printf(&plan->warnings, "%s\n", line);
        } else {
            return false; /* as after a line break in an argument */
        }
    }
    for (enum kc_stage_kind kind = 0; kind <= KC_STAGE_HOST_COMPILE; kind++)
        if (kind != KC_STAGE_ASSEMBLE && !has_stage(plan, kind))
            return false;
    return !plan->warnings.failed && !plan->variables.failed && !plan->depfile.failed;
}

static bool needs(const struct kc_stage *stage, const struct kc_stage *earlier)
{
    switch (stage->kind) {
    case KC_STAGE_ASSEMBLE:
        return earlier->output.size > 0 && strstr(stage->command.data, earlier->output.data);
    case KC_STAGE_FATBINARY:
        return earlier->kind != KC_STAGE_HOST_FRONT_END;
    case KC_STAGE_HOST_COMPILE:
        return true;
    default: /* the front ends start only when all preprocessing is done */
        return false;
    }
}

bool kc_plan_is_ready(const struct kc_plan *plan, const struct kc_stage *stage)
{
    for (const struct kc_stage *earlier = plan->stages; earlier < stage; earlier++)
        if (!earlier->has_ended && needs(stage, earlier))
            return false;
    return true;
}
