#include "daemon/lookup/reasons.h"

#include <time.h>

#define MAX_WORD_BYTES 200
#define MAX_OUTLINE_BYTES 6000

static void put_word(struct kc_buffer *out, enum kc_tag tag, struct kc_span word)
{
    word.size = KC_MIN(word.size, (size_t)MAX_WORD_BYTES);
    if (word.size > 0 && out->size < MAX_OUTLINE_BYTES)
        kc_put(out, tag, word);
}

/* A recipe is opaque, but in practice a command line or JSON, whose words are worth showing. */
static void put_recipe_words(struct kc_buffer *out, struct kc_span recipe)
{
    static const char separators[] = " \t\n\",[]{}";
    for (size_t at = 0; at < recipe.size && out->size < MAX_OUTLINE_BYTES; at++) {
        struct kc_span word = KC_SPAN(recipe.data + at, strcspn(recipe.data + at, separators));
        put_word(out, KC_TAG_SOURCE, word);
        at += word.size;
    }
}

void kc_outline_spec(struct kc_buffer *out, const struct kc_spec *spec, const char *toolchain)
{
    kc_put_number(out, KC_TAG_KIND, spec->kind);
    kc_put_text(out, KC_TAG_ARCH, spec->arch.name);
    kc_put_text(out, KC_TAG_TOOLCHAIN, toolchain);
    kc_put_text(out, KC_TAG_OUTPUT, kc_output_name(spec->output));
    struct kc_hasher headers;
    kc_hasher_init(&headers);
    struct kc_span rest = spec->fields;
    for (struct kc_field field; kc_field_next(&rest, &field);) {
        if (field.tag == KC_TAG_OPTION || field.tag == KC_TAG_EXPRESSION)
            put_word(out, field.tag, field.value);
        else if (field.tag == KC_TAG_HEADER_NAME || field.tag == KC_TAG_HEADER_TEXT)
            kc_hasher_add(&headers, KC_SPAN(field.value.data, field.value.size + 1));
    }
    struct kc_digest digest = kc_hasher_finish(&headers);
    kc_put_text(out, KC_TAG_DIGEST, kc_digest_hex(&digest).text);
    if (spec->kind == KC_SPEC_RECIPE)
        put_recipe_words(out, spec->source);
}

/* The first field of `these` that `those` lack, or NULL. */
static const char *find_extra(struct kc_span these, struct kc_span those, enum kc_tag tag)
{
    KC_FIELDS_EACH (word, these, tag) {
        struct kc_span rest = those, other;
        while ((other = kc_field_seek(&rest, tag)).data && !kc_span_equal(other, word))
            ;
        if (!other.data)
            return word.data;
    }
    return NULL;
}

static bool tell_words(struct kc_buffer *out, struct kc_span now, struct kc_span earlier,
                       enum kc_tag tag, const char *what)
{
    const char *added = find_extra(now, earlier, tag), *gone = find_extra(earlier, now, tag);
    if (added && gone)
        kc_buffer_printf(out, "%s %s became %s", what, gone, added);
    else if (added || gone)
        kc_buffer_printf(out, "%s %s is %s", what, added ? added : gone, added ? "new" : "gone");
    return added || gone;
}

static enum kc_cause tell(struct kc_buffer *out, enum kc_cause cause, const char *text)
{
    kc_buffer_append(out, kc_span_text(text));
    return cause;
}

static enum kc_cause tell_loss(struct kc_buffer *out, const struct kc_past_build *earlier)
{
    if (earlier->failed)
        return tell(out, KC_CAUSE_FAILED, KC_REASON_FAILED);
    if (!earlier->removed_ms)
        return tell(out, KC_CAUSE_EVICTED, "its last build could not be stored");
    char text[64];
    time_t seconds = (time_t)(earlier->removed_ms / 1000);
    struct tm when = {0};
    gmtime_r(&seconds, &when);
    strftime(text, sizeof(text), "it was evicted at %F %T UTC", &when);
    return tell(out, KC_CAUSE_EVICTED, text);
}

enum kc_cause kc_reason_for(struct kc_buffer *out, const struct kc_past_build *now,
                            const struct kc_past_build *earlier)
{
    static const struct {
        enum kc_tag tag;
        enum kc_cause cause;
        const char *what;
    } aspects[] = {
        {KC_TAG_ARCH, KC_CAUSE_ARCH, "the architecture"},
        {KC_TAG_TOOLCHAIN, KC_CAUSE_TOOLCHAIN, "the toolchain"},
        {KC_TAG_OUTPUT, KC_CAUSE_OPTION, "the output"},
        {KC_TAG_OPTION, KC_CAUSE_OPTION, "the option"},
        {KC_TAG_EXPRESSION, KC_CAUSE_OPTION, "the name"},
        {KC_TAG_SOURCE, KC_CAUSE_OPTION, "in the recipe,"},
    };
    if (!earlier)
        return tell(out, KC_CAUSE_NEW, KC_REASON_NEW);
    if (kc_digest_equal(&now->request, &earlier->request))
        return tell_loss(out, earlier);

    bool is_recipe = kc_get_number(now->outline, KC_TAG_KIND) == KC_SPEC_RECIPE;
    if (!is_recipe && !kc_digest_equal(&now->source, &earlier->source))
        return tell(out, KC_CAUSE_SOURCE, "the source changed");
    for (size_t i = 0; i < KC_COUNT(aspects); i++)
        if (tell_words(out, now->outline, earlier->outline, aspects[i].tag, aspects[i].what))
            return aspects[i].cause;
    if (find_extra(now->outline, earlier->outline, KC_TAG_DIGEST))
        return tell(out, KC_CAUSE_HEADER, "a header from memory changed");
    return tell(out, KC_CAUSE_OPTION,
                is_recipe ? "the recipe changed" : "the options, their order or the paths changed");
}
