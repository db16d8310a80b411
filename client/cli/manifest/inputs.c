#include "client/cli/manifest/inputs.h"

#include <stdbool.h>

static bool reads_any(const json_t *entry, const json_t *checksums)
{
    const json_t *inputs = json_object_get(entry, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *checksum = json_object_get(json_array_get(inputs, i), "checksum");
        if (json_object_get(checksums, json_string_value(checksum)))
            return true;
    }
    return false;
}

static int add_outputs(json_t *checksums, const json_t *entry)
{
    const json_t *outputs = json_object_get(entry, "outputs");
    int failed = 0;
    for (size_t i = 0; i < json_array_size(outputs); i++)
        failed |=
            json_object_set(checksums, json_string_value(json_array_get(outputs, i)), json_true());
    return failed;
}

json_t *kc_inputs_order(const json_t *entries)
{
    json_auto_t *ordered = json_array();
    json_auto_t *pending = json_array();
    int failed = json_array_extend(pending, (json_t *)entries);
    for (size_t before = 0; json_array_size(pending) != before;) {
        before = json_array_size(pending);
        json_auto_t *to_come = json_object();
        json_auto_t *later = json_array();
        for (size_t i = 0; i < before; i++)
            failed |= add_outputs(to_come, json_array_get(pending, i));
        for (size_t i = 0; i < before; i++) {
            json_t *entry = json_array_get(pending, i);
            failed |= json_array_append(reads_any(entry, to_come) ? later : ordered, entry);
        }
        failed |= json_array_clear(pending) | json_array_extend(pending, later);
    }
    failed |= json_array_extend(ordered, pending); /* a cycle */
    return failed ? NULL : json_incref(ordered);
}

static int replace_checksum(const json_t *entries, const json_t *old, json_t *new)
{
    int failed = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *inputs = json_object_get(json_array_get(entries, i), "inputs");
        for (size_t j = 0; j < json_array_size(inputs); j++)
            if (json_equal(json_object_get(json_array_get(inputs, j), "checksum"), old))
                failed |= json_object_set(json_array_get(inputs, j), "checksum", new);
    }
    return failed;
}

int kc_inputs_follow(const json_t *entries, const json_t *old, const json_t *new)
{
    const json_t *before = json_object_get(old, "outputs"),
                 *after = json_object_get(new, "outputs");
    int failed = 0;
    for (size_t i = 0; i < json_array_size(before) && i < json_array_size(after); i++)
        failed |= replace_checksum(entries, json_array_get(before, i), json_array_get(after, i));
    return failed;
}
