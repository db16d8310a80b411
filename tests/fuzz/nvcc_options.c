/* Any command line is translated or refused. The input's NULs part its words. */
#include "client/lib/nvrtc/nvcc_options.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KC_BUFFER(input);
    KC_BUFFER(words);
    kc_buffer_append(&input, KC_SPAN(data, size));
    for (size_t at = 0; at < input.size; at += strlen(input.data + at) + 1)
        kc_put_text(&words, KC_TAG_OPTION, input.data + at);

    KC_CLEANUP(kc_translation_deinit) struct kc_translation translation = {0};
    if (kc_options_translate(&translation, kc_buffer_span(&words)) == 0)
        KC_FIELDS_EACH (option, kc_buffer_span(&translation.nvrtc), KC_TAG_OPTION)
            if (!kc_value_is_text(option) || !kc_text_after(option.data, "--"))
                abort();
    return 0;
}
