/* A request's spec, with the architectures and options in it. */
#include "common/cuda/spec.h"
#include "common/cuda/allowed_options.h"
#include "daemon/lookup/outline.h"
#include "tests/fuzz/fuzz.h"

static void parse_spec(struct kc_span fields)
{
    struct kc_spec spec;
    if (kc_spec_parse(&spec, fields) < 0)
        return;
    assert(kc_fields_check(fields) == 0);
    assert(strlen(spec.name) < fields.size && spec.source.data[spec.source.size] == '\0');
    assert(kc_output_name(spec.output)[0]);
    assert(spec.kind == KC_SPEC_RECIPE || kc_text_after(spec.arch.name, "sm_"));
    KC_FIELDS_EACH (option, fields, KC_TAG_OPTION)
        assert(kc_value_is_text(option) && kc_option_check(option.data) == 0);
}

/* The daemon reads the recipes that it knows, to explain a miss. */
static void outline_recipe(const char *prefix, struct kc_span rest)
{
    KC_BUFFER(recipe);
    KC_BUFFER(outline);
    kc_buffer_append(&recipe, kc_span_text(prefix));
    kc_buffer_append(&recipe, rest);
    struct kc_spec spec = {.kind = KC_SPEC_RECIPE, .source = kc_buffer_span(&recipe)};
    kc_outline_spec(&outline, &spec, "");
    assert(kc_fields_check(kc_buffer_span(&outline)) == 0);
}

static void parse_word(const char *word)
{
    struct kc_arch arch, again;
    if (kc_arch_parse(&arch, word) == 0) {
        assert(kc_arch_parse(&again, arch.name) == 0);
        assert(again.number == arch.number && strcmp(again.name, arch.name) == 0);
    }
    assert(kc_option_check(word) < 0 || word[0] == '-');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KC_BUFFER(fields);
    kc_fuzz_fields(&fields, KC_SPAN(data, size));
    parse_spec(kc_buffer_span(&fields));
    parse_spec(KC_SPAN(data, size));
    KC_CLEANUP(kc_freep) char *word = kc_fuzz_text(data, size);
    parse_word(word);
    outline_recipe(KC_RECIPE_PREFIX, KC_SPAN(data, size));
    outline_recipe(KC_TRITON_PREFIX, KC_SPAN(data, size));
    outline_recipe("another", KC_SPAN(data, size));
    return 0;
}
