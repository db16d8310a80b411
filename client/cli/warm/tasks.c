/* From entries and architectures to tasks. */
#include "client/cli/warm/tasks.h"

#include <ctype.h>

#include "client/cli/manifest/manifest.h"
#include "client/cli/manifest/versions.h"
#include "client/cli/warm/made.h"
#include "client/lib/gpu/gpu.h"
#include "client/lib/nvrtc/nvcc_options.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

void kc_tasks_deinit(struct kc_tasks *tasks)
{
    for (size_t i = 0; i < tasks->count; i++) {
        json_decref(tasks->items[i].entry);
        json_decref(tasks->items[i].texts);
        kc_buffer_deinit(&tasks->items[i].place);
        kc_buffer_deinit(&tasks->items[i].label);
        kc_buffer_deinit(&tasks->items[i].problem);
    }
    free(tasks->items);
    json_decref(tasks->seen);
}

static struct kc_arch arch_of(const json_t *name)
{
    struct kc_arch arch = {0};
    if (json_is_string(name))
        kc_arch_parse(&arch, json_string_value(name));
    return arch;
}

/* What follows the name, if the word is an option that names architectures. */
static const char *after_arch_option(const char *word)
{
    static const char *const names[] = {
        "-arch", "--gpu-architecture", "-gencode", "--generate-code", "-code", "--gpu-code"};
    for (size_t i = 0; i < KC_COUNT(names); i++) {
        const char *rest = kc_text_after(word, names[i]);
        if (rest && (!*rest || *rest == '=' || *rest == ' '))
            return rest;
    }
    return NULL;
}

/* Turns sm_80 and compute_80 into those of `arch`. */
static json_t *retarget_word(const char *word, const struct kc_arch *arch)
{
    KC_BUFFER(out);
    for (const char *mark; (mark = strchr(word, '_'));) {
        kc_buffer_append(&out, KC_SPAN(word, (size_t)(mark + 1 - word)));
        word = mark + 1;
        if (isdigit((unsigned char)*word)) {
            kc_buffer_append(&out, kc_span_text(strchr(arch->name, '_') + 1));
            word += strspn(word, "0123456789af");
        }
    }
    kc_buffer_append(&out, kc_span_text(word));
    return out.failed ? NULL : json_string(kc_buffer_text(&out));
}

static int retarget_words(json_t *words, const struct kc_arch *arch)
{
    bool is_value = false;
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        const char *rest = word ? after_arch_option(word) : NULL;
        bool names_archs = word && (rest || is_value);
        is_value = rest && !*rest;
        if (names_archs && json_array_set_new(words, i, retarget_word(word, arch)) < 0)
            return -1;
    }
    return 0;
}

/* Gives a command an "arch" if its words name just one. */
static int find_arch(json_t *entry)
{
    KC_WORDS(words);
    KC_WORDS(pieces);
    kc_json_get_words(&words, json_object_get(entry, "command"));
    for (size_t i = 1; i < words.count; i++) {
        const char *rest = after_arch_option(words.items[i]);
        if (rest)
            kc_words_split(&pieces, *rest || i + 1 == words.count ? rest : words.items[i + 1],
                           " ,=[]\"");
    }
    struct kc_arch only = {0};
    KC_WORDS_EACH (piece, &pieces) {
        KC_BUFFER(name);
        struct kc_arch arch;
        if (!strchr(piece, '_'))
            continue;
        kc_buffer_printf(&name, "sm%s", strchr(piece, '_'));
        if (kc_arch_parse(&arch, kc_buffer_text(&name)) < 0 ||
            (only.number && strcmp(only.name, arch.name) != 0))
            return 0;
        only = arch;
    }
    bool failed = words.failed || pieces.failed ||
                  (only.number && json_object_set_new(entry, "arch", json_string(only.name)) < 0);
    return failed ? kc_fail_memory() : 0;
}

static int retarget(json_t *entry, const struct kc_arch *arch)
{
    const json_t *steps = json_object_get(json_object_get(entry, "plan"), "compiles");
    int failed = retarget_words(json_object_get(entry, "options"), arch) |
                 retarget_words(json_object_get(entry, "command"), arch);
    for (size_t i = 0; i < json_array_size(steps); i++)
        failed |= retarget_words(json_object_get(json_array_get(steps, i), "command"), arch);
    return failed;
}

/* Takes the entry over. */
static int add_task(struct kc_tasks *tasks, enum kc_section section, json_t *owned,
                    const char *place)
{
    json_auto_t *entry = owned;
    KC_CLEANUP(kc_freep) char *text = json_dumps(entry, JSON_COMPACT | JSON_SORT_KEYS);
    if (json_object_get(tasks->seen, text))
        return 0;
    if (!tasks->seen)
        tasks->seen = json_object();
    if (json_object_set_new(tasks->seen, text, json_true()) < 0)
        return kc_fail_memory();
    int rc = section == KC_SECTION_COMMANDS ? 0 : kc_made_move(entry, false);
    if (rc < 0)
        return rc;
    if (tasks->count == tasks->capacity) {
        size_t capacity = 2 * tasks->capacity + 64;
        struct kc_task *items = reallocarray(tasks->items, capacity, sizeof(*items));
        if (!items)
            return kc_fail_memory();
        tasks->items = items;
        tasks->capacity = capacity;
    }

    KC_BUFFER(name);
    kc_json_get_bytes(&name,
                      json_object_get(entry, section == KC_SECTION_KERNELS ? "file" : "name"));
    if (kc_entry_version(entry) > 0)
        kc_buffer_printf(&name, "_v%" JSON_INTEGER_FORMAT, kc_entry_version(entry));
    const char *arch = json_string_value(json_object_get(entry, "arch"));
    struct kc_task *task = &tasks->items[tasks->count++];
    *task = (struct kc_task){.section = section, .entry = KC_TAKE(entry)};
    kc_buffer_append(&task->place, kc_span_text(place));
    kc_buffer_printf(&task->label, "%s%s%s",
                     *place ? kc_path_base(kc_buffer_text(&name)) : kc_buffer_text(&name),
                     arch ? " for " : "", arch ? arch : "");
    return kc_buffer_check(&task->label);
}

static int add_for_arch(struct kc_tasks *tasks, enum kc_section section, const json_t *entry,
                        struct kc_arch arch, const char *place)
{
    /* A kernel that asks for sm_90a will do so on every sm_90. */
    struct kc_arch own = arch_of(json_object_get(entry, "arch"));
    bool is_own = own.number == arch.number && strlen(own.name) >= strlen(arch.name);
    json_auto_t *copy = json_deep_copy(entry);
    if (!copy || (!is_own && retarget(copy, &arch) < 0) ||
        json_object_set_new(copy, "arch", json_string(is_own ? own.name : arch.name)) < 0)
        return kc_fail_memory();
    return add_task(tasks, section, KC_TAKE(copy), place);
}

/* Better one message now than one for each kernel. */
static int check_default_arch(const json_t *entry, const char *place)
{
    KC_BUFFER(words);
    const json_t *options = json_object_get(entry, "options");
    for (size_t i = 0; i < json_array_size(options); i++)
        if (json_is_string(json_array_get(options, i)))
            kc_put_text(&words, KC_TAG_OPTION, json_string_value(json_array_get(options, i)));
    KC_CLEANUP(kc_translation_deinit) struct kc_translation translation = {0};
    if (kc_options_translate(&translation, kc_buffer_span(&words)) < 0 || translation.arch.number)
        return 0;
    int rc = kc_gpu_default_arch(&translation.arch);
    return rc < 0 ? kc_fail(rc, "%s%s%s", place, *place ? ": " : "", kc_error_message()) : 0;
}

static int add_entry(struct kc_tasks *tasks, enum kc_section section, json_t *entry,
                     const json_t *archs, const char *place)
{
    json_t *own = json_object_get(entry, "arch");
    int rc = 0;
    if (section != KC_SECTION_KERNELS) {
        /* Where the job spelled the architecture out, it may ask for that one on any GPU. */
        if (!own || json_array_size(archs) == 0 ||
            !json_is_true(json_object_get(entry, "follows_gpu")))
            rc = add_task(tasks, section, json_deep_copy(entry), place);
        archs = own ? archs : NULL;
    } else if (json_array_size(archs) == 0) {
        if (json_is_string(own))
            return add_for_arch(tasks, section, entry, arch_of(own), place);
        archs = own;
        if (json_array_size(archs) == 0 && (rc = check_default_arch(entry, place)) == 0)
            rc = add_task(tasks, section, json_deep_copy(entry), place);
    }
    for (size_t i = 0; i < json_array_size(archs) && rc == 0; i++)
        rc = add_for_arch(tasks, section, entry, arch_of(json_array_get(archs, i)), place);
    return rc;
}

int kc_tasks_add_kernel(struct kc_tasks *tasks, json_t *entry, const json_t *archs)
{
    return add_entry(tasks, KC_SECTION_KERNELS, entry, archs, "");
}

static int expand_command(json_t *entries, json_t *entry, const json_t *texts)
{
    int rc = find_arch(entry);
    if (rc < 0 || json_array_append(entries, entry) < 0)
        return kc_fail_memory();
    if (!kc_made_is_left(entry, texts))
        return 0;
    json_t *in_place = json_copy(entry);
    return json_array_append_new(entries, in_place) < 0 ||
                   json_object_set_new(in_place, "in_place", json_true()) < 0
               ? kc_fail_memory()
               : 0;
}

/* Appends an entry for each request that the job may make by this one, architectures aside. */
static int expand(json_t *entries, json_t *entry)
{
    int rc = kc_entry_split_versions(entries, entry);
    if (rc < 0 || !kc_made_is_ambiguous(entry))
        return rc;
    json_auto_t *moved = json_deep_copy(entry);
    rc = kc_made_move(moved, true);
    return rc < 0 ? rc : kc_entry_split_versions(entries, moved);
}

int kc_tasks_add_manifest(struct kc_tasks *tasks, const char *path, const json_t *archs)
{
    json_auto_t *manifest = NULL;
    int rc = kc_manifest_read(&manifest, path);
    json_t *texts = json_object_get(manifest, "texts");
    size_t first = tasks->count;
    for (enum kc_section section = 0; section < KC_SECTION_COUNT; section++) {
        const json_t *entries = json_object_get(manifest, kc_section_names[section]);
        for (size_t i = 0; i < json_array_size(entries) && rc == 0; i++) {
            KC_BUFFER(place);
            kc_buffer_printf(&place, "%s: %s[%zu]", path, kc_section_names[section], i);
            json_auto_t *expanded = json_array();
            json_t *entry = json_array_get(entries, i);
            rc = section == KC_SECTION_COMMANDS ? expand_command(expanded, entry, texts)
                                                : expand(expanded, entry);
            for (size_t j = 0; j < json_array_size(expanded) && rc == 0; j++)
                rc = add_entry(tasks, section, json_array_get(expanded, j), archs,
                               kc_buffer_text(&place));
        }
    }
    for (size_t i = first; i < tasks->count; i++)
        tasks->items[i].texts = json_incref(texts);
    return rc;
}

struct kc_task_counts kc_tasks_count(const struct kc_tasks *tasks)
{
    struct kc_task_counts counts = {0};
    for (size_t i = 0; i < tasks->count; i++) {
        const struct kc_task *task = &tasks->items[i];
        counts.built += task->rc == 0 && task->was_built;
        counts.cached += task->rc == 0 && !task->was_built;
        counts.missing += task->rc == KC_ENOENT;
        counts.uncached += kc_task_is_uncached(task);
        counts.failed += kc_task_has_failed(task);
    }
    return counts;
}
