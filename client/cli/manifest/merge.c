#include "client/cli/manifest/merge.h"

#include "client/cli/manifest/inputs.h"
#include "client/cli/manifest/relocate.h"
#include "client/cli/manifest/schema.h"
#include "client/cli/manifest/texts.h"
#include "client/cli/manifest/versions.h"
#include "common/base/error.h"

/* A request is recorded as it begins, in case the job dies, and again with its outcome. */
#define FINDINGS                                                                                   \
    "toolchain", "written", "nvcc", "environment", "in_place", "may_fail", "python", "inputs",     \
        "outputs", "triton"

/* Search paths count by what they resolve to, and every build is given the others. */
#define UNCOUNTED_VARIABLES "PATH", "LD_LIBRARY_PATH", "CCACHE_DISABLE", "TZ"

/* A list of entries, in which those for the same request can be found. */
struct index {
    json_t *entries;
    json_t *by_request;   /* lists of them, by what request_of() gives */
    bool unites_versions; /* else each version is a request of its own */
};

static void index_deinit(struct index *index)
{
    json_decref(index->entries);
    json_decref(index->by_request);
}

static void remove_keys(json_t *object, const char *const *keys)
{
    KC_STRINGS_EACH (key, keys)
        json_object_del(object, key);
}

/* A compiler that is upgraded, or named by a link, is still the same request. */
static void reduce_to_real_path(json_t *compiler)
{
    const char *path = json_string_value(json_object_get(compiler, "file"));
    KC_CLEANUP(kc_freep) char *real = path && path[0] == '/' ? realpath(path, NULL) : NULL;
    if (real)
        json_object_set_new(compiler, "file", kc_json_from_word(kc_span_text(real)));
    remove_keys(compiler, KC_STRINGS("sha256", "checksum"));
}

/* Unlike a kernel's, a command's variables are part of its request. */
static void keep_counted_variables(json_t *request, const json_t *variables)
{
    json_t *counted = json_array();
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *variable = json_string_value(json_array_get(variables, i));
        if (!variable || !kc_word_matches(variable, "PATH=* LD_LIBRARY_PATH=*"))
            json_array_append(counted, json_array_get(variables, i));
    }
    json_object_set_new(request, "environment", counted);
}

static char *request_of(const struct index *index, const json_t *entry)
{
    json_auto_t *request = json_deep_copy(entry);
    remove_keys(request, KC_STRINGS(FINDINGS, "comment", "made"));
    if (json_object_get(entry, "command"))
        keep_counted_variables(request, json_object_get(entry, "environment"));
    if (index->unites_versions)
        json_object_del(request, "versions");
    remove_keys(json_object_get(json_object_get(request, "plan"), "environment"),
                KC_STRINGS(UNCOUNTED_VARIABLES));
    const json_t *compilers = json_object_get(request, "compilers");
    for (size_t i = 0; i < json_array_size(compilers); i++)
        reduce_to_real_path(json_array_get(compilers, i));
    return json_dumps(request, JSON_COMPACT | JSON_SORT_KEYS);
}

static void get_made(struct kc_words *out, json_t *entry)
{
    KC_STRINGS_EACH (key, KC_STRINGS("made", "packages")) {
        json_auto_t *part = json_pack("{so*}", key, json_deep_copy(json_object_get(entry, key)));
        out->failed |= kc_entry_make_absolute(part, KC_MANIFEST_FOLDER) < 0;
        kc_json_get_words(out, json_object_get(part, key));
    }
}

/*
 * The entry, with the folders that its job made named as those of `model`, or by their numbers if
 * that is NULL. As it is, if the two have not as many. NULL without memory.
 */
static json_t *with_folders_of(json_t *model, json_t *entry)
{
    KC_WORDS(old);
    KC_WORDS(new);
    get_made(&old, entry);
    get_made(&new, model);
    for (size_t i = 0; !model && i < old.count; i++)
        kc_words_printf(&new, KC_FIXED_ROOT "made-%zu", i);
    if (old.count == 0 || old.count != new.count)
        return old.failed || new.failed ? NULL : json_incref(entry);

    json_auto_t *copy = json_deep_copy(entry);
    bool failed = kc_entry_make_absolute(copy, KC_MANIFEST_FOLDER) < 0 ||
                  kc_entry_rename_folders(copy, &old, &new) < 0 ||
                  kc_entry_make_relative(copy, KC_MANIFEST_FOLDER) < 0;
    return failed ? NULL : json_incref(copy);
}

/* The list belongs to the index. */
static json_t *list_for(struct index *index, const json_t *entry)
{
    KC_CLEANUP(kc_freep) char *request = request_of(index, entry);
    if (request && !json_object_get(index->by_request, request))
        json_object_set_new(index->by_request, request, json_array());
    return json_object_get(index->by_request, request);
}

/*
 * A later run of the job may make its folders under other names, or find them there and not make
 * them. So an entry is listed both as it is and without those names.
 */
struct lists {
    json_t *exact, *nameless;
};

static struct lists lists_for(struct index *index, json_t *entry)
{
    json_auto_t *nameless = with_folders_of(NULL, entry);
    json_t *exact = list_for(index, entry);
    return (struct lists){exact, nameless == entry ? exact : list_for(index, nameless)};
}

static int append(struct index *index, struct lists lists, json_t *entry)
{
    return json_array_append(index->entries, entry) | json_array_append(lists.exact, entry) |
           (lists.nameless == lists.exact ? 0 : json_array_append(lists.nameless, entry));
}

static bool has_ended(const json_t *entry)
{
    return json_object_get(entry, "toolchain") || json_object_get(entry, "written") ||
           json_object_get(entry, "outputs");
}

static bool have_equal(const json_t *entry, const json_t *other, const char *key)
{
    const json_t *first = json_object_get(entry, key), *second = json_object_get(other, key);
    return first == second || json_equal(first, second);
}

/* One request is two entries only where the job wrote other files for it. */
static json_t *find_same(const struct index *index, const json_t *alike, json_t *entry)
{
    for (size_t i = 0; i < json_array_size(alike); i++) {
        json_t *other = json_array_get(alike, i);
        json_auto_t *renamed = with_folders_of(other, entry);
        bool is_open = !index->unites_versions && !(has_ended(entry) && has_ended(other));
        if (is_open ||
            (have_equal(renamed, other, "written") && have_equal(renamed, other, "inputs")))
            return other;
    }
    return NULL;
}

/* The later recording of a request holds, but for its folders' names. Of versions, the first does.
 */
static int add(struct index *index, json_t *entry)
{
    struct lists lists = lists_for(index, entry);
    json_t *same = find_same(index, lists.exact, entry);
    if (!same && !(same = find_same(index, lists.nameless, entry)))
        return append(index, lists, entry);

    json_auto_t *renamed = with_folders_of(same, entry);
    if (!index->unites_versions)
        return kc_inputs_follow(index->entries, same, entry) | json_object_update(same, renamed);
    json_auto_t *versions = kc_entry_unite_versions(same, entry);
    if (kc_entry_version(entry) < kc_entry_version(same) && json_object_update(same, renamed) < 0)
        return -1;
    return json_array_size(versions) == 1 ? 0 : json_object_set(same, "versions", versions);
}

static int merge_section(json_t *manifest, enum kc_section section, const json_t *additions)
{
    const json_t *present = json_object_get(manifest, kc_section_names[section]);
    json_auto_t *singles = json_array();
    int failed = 0;
    for (size_t i = 0; i < json_array_size(present); i++)
        failed |= kc_entry_split_versions(singles, json_array_get(present, i));

    KC_CLEANUP(index_deinit) struct index merged = {json_array(), json_object(), false};
    for (size_t i = 0; i < json_array_size(singles); i++) {
        json_t *entry = json_array_get(singles, i);
        failed |= append(&merged, lists_for(&merged, entry), entry);
    }
    json_auto_t *ordered = kc_inputs_order(additions);
    failed |= !ordered;
    for (size_t i = 0; i < json_array_size(ordered); i++)
        failed |= add(&merged, json_array_get(ordered, i));

    /* Only now is it known which versions were built from the same files. */
    KC_CLEANUP(index_deinit) struct index united = {json_array(), json_object(), true};
    bool has_versions = section == KC_SECTION_EXTENSIONS;
    for (size_t i = 0; has_versions && i < json_array_size(merged.entries); i++)
        failed |= add(&united, json_array_get(merged.entries, i));
    failed |= json_object_set(manifest, kc_section_names[section],
                              has_versions ? united.entries : merged.entries);
    return failed ? kc_fail_memory() : 0;
}

int kc_manifest_merge(json_t *manifest, const json_t *additions)
{
    int rc = 0;
    for (enum kc_section section = 0; section < KC_SECTION_COUNT && rc == 0; section++) {
        const json_t *entries = json_object_get(additions, kc_section_names[section]);
        if (json_array_size(entries) > 0)
            rc = merge_section(manifest, section, entries);
    }
    return rc < 0 ? rc : kc_texts_merge(manifest, additions);
}

struct sortable {
    json_t *entry;
    char *text;
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct sortable *)a)->text, ((const struct sortable *)b)->text);
}

/* For a key that may join an entry at any stage of merging, which must not show in the file. */
static int move_to_end(json_t *entry, const char *key)
{
    json_auto_t *value = json_incref(json_object_get(entry, key));
    return value ? json_object_del(entry, key) | json_object_set(entry, key, value) : 0;
}

static int sort_entries(json_t *entries)
{
    size_t count = json_array_size(entries);
    KC_CLEANUP(kc_freep) struct sortable *items = calloc(count + 1, sizeof(*items));
    if (!items)
        return kc_fail_memory();
    bool failed = false;
    for (size_t i = 0; i < count; i++) {
        items[i].entry = json_incref(json_array_get(entries, i));
        failed |= move_to_end(items[i].entry, "versions") < 0;
        items[i].text = json_dumps(items[i].entry, JSON_COMPACT);
        failed |= !items[i].text;
    }
    if (!failed)
        qsort(items, count, sizeof(*items), compare);
    for (size_t i = 0; i < count; i++) {
        json_array_set_new(entries, i, items[i].entry);
        free(items[i].text);
    }
    return failed ? kc_fail_memory() : 0;
}

int kc_manifest_sort(json_t *manifest)
{
    int rc = 0;
    for (size_t section = 0; section < KC_SECTION_COUNT && rc == 0; section++)
        rc = sort_entries(json_object_get(manifest, kc_section_names[section]));
    return rc;
}
