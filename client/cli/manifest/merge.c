#include "client/cli/manifest/merge.h"

#include "client/cli/manifest/schema.h"
#include "common/base/error.h"

/* A request is recorded as it begins, in case the job dies, and again with its outcome. */
static const char *const findings[] = {"toolchain", "written",  "nvcc",   "environment",
                                       "in_place",  "may_fail", "python", "compilers"};

static char *request_of(json_t *entry)
{
    json_auto_t *request = json_copy(entry);
    json_object_del(request, "comment");
    for (size_t i = 0; i < KC_COUNT(findings); i++)
        json_object_del(request, findings[i]);
    return json_dumps(request, JSON_COMPACT | JSON_SORT_KEYS);
}

static bool has_ended(const json_t *entry)
{
    return json_object_get(entry, "toolchain") || json_object_get(entry, "written");
}

/* One request is two entries only where the job wrote other files for it. */
static json_t *find_same(const json_t *alike, const json_t *entry)
{
    const json_t *written = json_object_get(entry, "written");
    for (size_t i = 0; i < json_array_size(alike); i++) {
        json_t *other = json_array_get(alike, i);
        const json_t *others = json_object_get(other, "written");
        if (!has_ended(entry) || !has_ended(other) || written == others ||
            json_equal(written, others))
            return other;
    }
    return NULL;
}

/* The entries that are the same request as this one. It belongs to `index`. */
static json_t *list_alike(json_t *index, json_t *entry)
{
    KC_CLEANUP(kc_freep) char *request = request_of(entry);
    if (request && !json_object_get(index, request))
        json_object_set_new(index, request, json_array());
    return json_object_get(index, request);
}

static int merge_entries(json_t *entries, const json_t *additions)
{
    json_auto_t *index = json_object();
    int failed = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        failed |= json_array_append(list_alike(index, entry), entry);
    }
    for (size_t i = 0; i < json_array_size(additions); i++) {
        json_t *entry = json_array_get(additions, i);
        json_t *alike = list_alike(index, entry);
        json_t *same = find_same(alike, entry);
        if (same)
            failed |= json_object_update(same, entry);
        else
            failed |= json_array_append(alike, entry) | json_array_append(entries, entry);
    }
    return failed ? kc_fail_memory() : 0;
}

int kc_manifest_merge(json_t *manifest, const json_t *additions)
{
    int rc = 0;
    for (size_t section = 0; section < KC_SECTION_COUNT && rc == 0; section++) {
        const char *name = kc_section_names[section];
        if (json_array_size(json_object_get(additions, name)) == 0)
            continue;
        if (!json_object_get(manifest, name))
            json_object_set_new(manifest, name, json_array());
        rc = merge_entries(json_object_get(manifest, name), json_object_get(additions, name));
    }
    return rc;
}

struct sortable {
    json_t *entry;
    char *text;
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct sortable *)a)->text, ((const struct sortable *)b)->text);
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
