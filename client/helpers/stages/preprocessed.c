#include "client/helpers/stages/preprocessed.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/checksum.h"
#include "common/base/map.h"

struct scan {
    const struct kc_stage_options *options;
    uint64_t checksum;
    struct kc_words files; /* the source, and then its headers */
    struct kc_map listed;
    bool has_odd_name;
};

/* A line marker is `# LINE "FILE" FLAGS`. Flag 1 enters a file, and 3 is for a system header. */
static void note_marker(struct scan *scan, const char *line)
{
    const char *name = strchr(line, '"'), *end = name ? strrchr(++name, '"') : NULL;
    if (!end || name[0] == '<' || (scan->files.count > 0 && !kc_text_after(end, "\" 1")) ||
        (!scan->options->has_system_headers && strstr(end, " 3")))
        return;
    struct kc_span file = KC_SPAN(name, (size_t)(end - name));
    if (kc_map_get(&scan->listed, file))
        return;
    kc_words_add(&scan->files, file);
    char *copy = scan->files.failed ? NULL : scan->files.items[scan->files.count - 1];
    scan->has_odd_name |=
        !copy || strpbrk(copy, "\\\t") || kc_map_put(&scan->listed, kc_span_text(copy), copy) < 0;
}

/* The markers stay out of the checksum, as they name folders that are not in the key. */
static bool scan_file(struct scan *scan, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    KC_CLEANUP(kc_freep) char *line = NULL;
    size_t room = 0;
    for (ssize_t size; (size = getline(&line, &room, file)) > 0;)
        if (kc_text_after(line, "# ") && isdigit((unsigned char)line[2]))
            note_marker(scan, line);
        else
            kc_checksum_add(&scan->checksum, KC_SPAN(line, (size_t)size));
    bool is_whole = feof(file);
    fclose(file);
    return is_whole;
}

static void put_escaped(FILE *file, const char *name)
{
    for (; *name; name++)
        fprintf(file, *name == ' ' ? "\\%c" : "%c", *name);
}

static bool write_depfile(const struct kc_plan *plan, const struct scan *scan)
{
    const struct kc_stage_options *options = scan->options;
    FILE *file =
        scan->files.count == 0 || scan->has_odd_name ? NULL : fopen(plan->depfile.data, "we");
    if (!file)
        return false;
    fprintf(file, "%s : ",
            options->target[0] ? options->target : plan->stages[plan->count - 1].output.data);
    for (size_t i = 0; i < scan->files.count; i++) {
        put_escaped(file, scan->files.items[i]);
        fputs(i + 1 < scan->files.count ? " \\\n    " : "\n", file);
    }
    for (size_t i = 1; i < scan->files.count && options->has_phony_targets; i++) {
        fputs("\n", file);
        put_escaped(file, scan->files.items[i]);
        fputs(":\n", file);
    }
    return fclose(file) == 0;
}

/*
 * The names of static and anonymous entities have the module id in them, so it must differ between
 * the objects of a library. This has the form of cudafe++'s, which is made of the source's path.
 */
static bool write_module_id(const struct kc_plan *plan, const struct scan *scan)
{
    FILE *file = fopen(plan->module_id.data, "we");
    if (!file)
        return false;
    const char *name = scan->options->source_name;
    fprintf(file, "_%08" PRIx32 "_%zu_", (uint32_t)(scan->checksum >> 32), strlen(name));
    for (; *name; name++)
        fputc(isalnum((unsigned char)*name) ? *name : '_', file);
    fprintf(file, "_%08" PRIx32, (uint32_t)scan->checksum);
    return fclose(file) == 0;
}

bool kc_preprocessed_finish(const struct kc_plan *plan, const struct kc_stage_options *options)
{
    struct scan scan = {.options = options, .checksum = options->seed};
    bool is_done = true;
    for (size_t i = 0; i < plan->count && is_done; i++)
        if (plan->stages[i].kind == KC_STAGE_PREPROCESS)
            is_done = scan_file(&scan, plan->stages[i].output.data);
    is_done = is_done && write_module_id(plan, &scan) &&
              (plan->depfile.size == 0 || write_depfile(plan, &scan));
    kc_map_deinit(&scan.listed);
    kc_words_deinit(&scan.files);
    return is_done;
}
