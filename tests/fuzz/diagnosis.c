/* A log quotes the source, so it can hold any bytes. */
#include "client/lib/nvrtc/diagnosis.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KC_BUFFER(log);
    KC_BUFFER(folders);
    KC_BUFFER(hints);
    kc_buffer_append(&log, KC_SPAN(data, size));
    kc_put_text(&folders, KC_TAG_FOLDER, "/toolkit");

    struct kc_failed_build build = {kc_buffer_text(&log), kc_arch_of(90), kc_buffer_span(&folders),
                                    kc_buffer_span(&folders)};
    kc_diagnose_needs_nvcc(&build, NULL);
    kc_diagnose_add_hints(&hints, &build);
    if (hints.size > 0 && !kc_text_after(hints.data, "note: "))
        abort();
    return 0;
}
