#include "client/cli/manifest/versions.h"

#include <stdbool.h>

#include "common/base/error.h"

static size_t count_versions(const json_t *entry)
{
    size_t count = json_array_size(json_object_get(entry, "versions"));
    return count > 0 ? count : 1;
}

static json_int_t version_at(const json_t *entry, size_t index)
{
    return json_integer_value(json_array_get(json_object_get(entry, "versions"), index));
}

json_int_t kc_entry_version(const json_t *entry)
{
    return version_at(entry, 0);
}

int kc_entry_split_versions(json_t *entries, json_t *entry)
{
    for (size_t i = 0; i < count_versions(entry); i++) {
        json_t *copy = json_copy(entry);
        json_int_t version = version_at(entry, i);
        json_object_del(copy, "versions");
        if (json_array_append_new(entries, copy) < 0 ||
            (version > 0 && json_object_set_new(copy, "versions", json_pack("[I]", version)) < 0))
            return kc_fail_memory();
    }
    return 0;
}

static int insert_versions(json_t *list, const json_t *entry)
{
    for (size_t i = 0; i < count_versions(entry); i++) {
        json_int_t version = version_at(entry, i);
        size_t at = 0, count = json_array_size(list);
        while (at < count && json_integer_value(json_array_get(list, at)) < version)
            at++;
        if ((at == count || json_integer_value(json_array_get(list, at)) != version) &&
            json_array_insert_new(list, at, json_integer(version)) < 0)
            return -1;
    }
    return 0;
}

json_t *kc_entry_unite_versions(const json_t *entry, const json_t *other)
{
    json_auto_t *list = json_array();
    bool failed = insert_versions(list, entry) < 0 || insert_versions(list, other) < 0;
    return failed ? NULL : json_incref(list);
}
