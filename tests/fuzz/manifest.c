/* A manifest or a record of its journal, and what is done with one that passes. */
#include "client/cli/manifest/journal.h"
#include "client/cli/manifest/merge.h"
#include "client/cli/manifest/relocate.h"
#include "client/cli/manifest/schema.h"
#include "common/base/error.h"
#include "tests/fuzz/fuzz.h"

static void exercise(json_t *manifest)
{
    json_auto_t *copy = json_deep_copy(manifest);
    for (size_t section = 0; section < KC_SECTION_COUNT; section++) {
        const json_t *entries = json_object_get(copy, kc_section_names[section]);
        for (size_t i = 0; i < json_array_size(entries); i++) {
            assert(kc_entry_make_absolute(json_array_get(entries, i), "/job") == 0);
            assert(kc_entry_make_relative(json_array_get(entries, i), "/job") == 0);
        }
    }
    assert(kc_manifest_merge(manifest, copy) == 0 && kc_manifest_sort(manifest) == 0);

    KC_CLEANUP(kc_freep) char *text = json_dumps(manifest, 0);
    json_auto_t *again = NULL;
    assert(kc_manifest_parse(&again, "fuzz", kc_span_text(text)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *manifest = NULL;
    struct kc_span bytes = KC_SPAN((const char *)data, size);
    if (kc_manifest_parse(&manifest, "fuzz", bytes) == 0 ||
        kc_journal_parse_record(&manifest, "fuzz", bytes) == 0)
        exercise(manifest);
    else
        assert(kc_text_after(kc_error_message(), "fuzz:"));
    return 0;
}
