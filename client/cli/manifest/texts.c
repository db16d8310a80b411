#include "client/cli/manifest/texts.h"

#include <inttypes.h>
#include <stdio.h>

#include "client/cli/manifest/json.h"
#include "common/base/checksum.h"
#include "common/base/error.h"

#define MIN_SHARED_BYTES 1024

int kc_texts_share(json_t *manifest, const json_t *entry)
{
    const json_t *files = json_object_get(entry, "written");
    for (size_t i = 0; i < json_array_size(files); i++) {
        json_t *file = json_array_get(files, i), *text = json_object_get(file, "text");
        KC_BUFFER(bytes);
        kc_json_get_bytes(&bytes, text);
        if (bytes.size < MIN_SHARED_BYTES)
            continue;
        uint64_t checksum = 0;
        kc_checksum_add(&checksum, kc_buffer_span(&bytes));
        char name[17];
        snprintf(name, sizeof(name), "%016" PRIx64, checksum);
        if (!json_object_get(manifest, "texts"))
            json_object_set_new(manifest, "texts", json_object());
        if (bytes.failed || json_object_set(json_object_get(manifest, "texts"), name, text) < 0 ||
            json_object_set_new(file, "shared", json_string(name)) < 0)
            return kc_fail_memory();
        json_object_del(file, "text");
    }
    return 0;
}

int kc_texts_merge(json_t *manifest, const json_t *additions)
{
    json_auto_t *all = json_copy(json_object_get(additions, "texts"));
    json_t *present = json_object_get(manifest, "texts");
    if (!json_object_get(additions, "texts"))
        return 0;
    int failed = !all || (present && json_object_update(all, present) < 0);

    KC_WORDS(names);
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at))
        kc_words_add(&names, kc_span_text(json_object_iter_key(at)));
    kc_words_sort(&names);
    json_t *sorted = json_object();
    KC_WORDS_EACH (name, &names)
        failed |= json_object_set(sorted, name, json_object_get(all, name));
    json_object_del(manifest, "texts"); /* so that they come last */
    failed |= json_object_set_new(manifest, "texts", sorted);
    return failed || names.failed ? kc_fail_memory() : 0;
}

const json_t *kc_texts_find(const json_t *texts, const json_t *file)
{
    const char *name = json_string_value(json_object_get(file, "shared"));
    return name ? json_object_get(texts, name) : json_object_get(file, "text");
}
