#include "daemon/lookup/outline.h"

#include <stdio.h>

#include "daemon/base/digest.h"

#define MAX_WORD_BYTES 200
#define MAX_BYTES_PER_TAG 4000
#define MAX_WORDS 100000 /* that are looked at, since each is compared with those before it */

struct outline {
    struct kc_buffer *fields;
    size_t words;
    size_t bytes[UINT8_MAX + 1]; /* by tag */
    struct kc_hasher from_memory, sources;
};

/* Each word goes in once, as the commands of an extension repeat most of theirs. */
static void put_word(struct outline *outline, enum kc_tag tag, struct kc_span word)
{
    word.size = KC_MIN(word.size, (size_t)MAX_WORD_BYTES);
    size_t *bytes = &outline->bytes[(uint8_t)tag];
    if (word.size == 0 || *bytes > MAX_BYTES_PER_TAG)
        return;
    if (++outline->words < MAX_WORDS)
        KC_FIELDS_EACH (known, kc_buffer_span(outline->fields), tag)
            if (kc_span_equal(known, word))
                return;
    size_t before = outline->fields->size;
    kc_put(outline->fields, tag, word);
    *bytes += outline->fields->size - before;
    if (*bytes > MAX_BYTES_PER_TAG)
        kc_put_number(outline->fields, KC_TAG_CUT, tag);
}

static void put_pair(struct outline *outline, enum kc_tag tag, struct kc_span name,
                     const char *checksum)
{
    char word[MAX_WORD_BYTES];
    snprintf(word, sizeof(word), "%.*s=%.16s", (int)KC_MIN(name.size, sizeof(word) - 18), name.data,
             checksum);
    put_word(outline, tag, kc_span_text(word));
}

/* A caller's recipe is opaque, but in practice a command line or JSON. */
static void put_opaque_recipe(struct outline *outline, struct kc_span recipe)
{
    for (size_t at = 0; at < recipe.size; at++) {
        struct kc_span word = KC_SPAN(recipe.data + at, strcspn(recipe.data + at, " \t\n\",[]{}"));
        put_word(outline, KC_TAG_SOURCE, word);
        at += word.size;
    }
}

static void put_source(struct outline *outline, const char *word)
{
    const char *content = kc_text_after(word, "source-content=");
    const char *colon = content ? strchr(content, ':') : NULL;
    if (colon) {
        kc_hasher_add(&outline->sources, kc_span_text(content));
        put_pair(outline, KC_TAG_SOURCE_CHECKSUM, kc_span_text(colon + 1), content);
    } else if (kc_text_after(word, "source=")) {
        put_word(outline, KC_TAG_PATH, kc_span_text(word + strlen("source=")));
    }
}

static enum kc_tag tag_of_argument(const char *word)
{
    if (word[0] == '/' || kc_text_after(word, "-I/") || kc_text_after(word, "-L/"))
        return KC_TAG_FOLDER;
    return kc_text_after(word, "sm_") || strstr(word, "=sm_") || strstr(word, "=compute_")
               ? KC_TAG_ARCH
               : KC_TAG_OPTION;
}

static void put_fact(struct outline *outline, const char *word)
{
    const char *equals = strchr(word, '=');
    put_word(outline,
             kc_text_after(word, "cpu=")      ? KC_TAG_ARCH
             : kc_text_after(word, "folder=") ? KC_TAG_FOLDER
                                              : KC_TAG_TOOLCHAIN,
             kc_span_text(equals ? equals + 1 : word));
}

static void put_variable(struct outline *outline, struct kc_span variable)
{
    struct kc_digest digest = kc_digest_of(variable); /* as its value may be a secret */
    put_pair(outline, KC_TAG_VARIABLE,
             KC_SPAN(variable.data, KC_MIN(strcspn(variable.data, "="), variable.size)),
             kc_digest_hex(&digest).text);
}

static void put_list_word(struct outline *outline, const char *label, const char *word)
{
    if (kc_text_after(label, "source-")) {
        put_source(outline, word);
    } else if (kc_text_after(label, "argument-") || kc_text_after(label, "host-option-")) {
        put_word(outline, tag_of_argument(word), kc_span_text(word));
    } else if (kc_text_after(label, "fact-")) {
        put_fact(outline, word);
    } else if (kc_text_after(label, "variable-")) {
        put_variable(outline, kc_span_text(word));
    }
}

static void put_value(struct outline *outline, const char *label, struct kc_span value)
{
    static const struct {
        const char *label;
        enum kc_tag tag;
    } texts[] = {{"runtime-", KC_TAG_TOOLCHAIN},
                 {"name-", KC_TAG_EXPRESSION},
                 {"output-", KC_TAG_OUTPUT},
                 {"pre-include-", KC_TAG_FOLDER}};
    for (size_t i = 0; i < KC_COUNT(texts); i++) {
        if (kc_text_after(label, texts[i].label)) {
            put_word(outline, texts[i].tag, value);
            return;
        }
    }
    kc_hasher_add(&outline->from_memory, value);
}

/* Takes the last word off a run of words that end in NUL. */
static const char *take_last_word(struct kc_span *words)
{
    const char *nul = memrchr(words->data, 0, words->size - 1);
    words->size = nul ? (size_t)(nul + 1 - words->data) : 0;
    return words->data + words->size;
}

/* See client/lib/command/recipe.c. It is read from its end, where each part has its label. */
static void put_command_recipe(struct outline *outline, struct kc_span rest)
{
    while (rest.size > 0) {
        const char *label = take_last_word(&rest), *equals = strchr(label, '=');
        size_t number = equals ? strtoull(equals + 1, NULL, 10) : 0;
        if (strstr(label, "-count=")) {
            for (; number > 0 && rest.size > 0; number--)
                put_list_word(outline, label, take_last_word(&rest));
        } else if (equals && number < rest.size) {
            rest.size -= number + 1;
            put_value(outline, label, KC_SPAN(rest.data + rest.size, number));
        }
    }
}

/* See kerncache/_triton/kernel.py. Each line is a label and a value. */
static void put_triton_recipe(struct outline *outline, struct kc_span recipe)
{
    static const struct {
        const char *label;
        enum kc_tag tag;
    } labels[] = {{KC_TRITON_PREFIX, KC_TAG_VERSION},
                  {"source ", KC_TAG_SOURCE_CHECKSUM},
                  {"arch ", KC_TAG_ARCH},
                  {"toolchain ", KC_TAG_TOOLCHAIN},
                  {"argument ", KC_TAG_OPTION},
                  {"option ", KC_TAG_OPTION},
                  {"variable ", KC_TAG_VARIABLE},
                  {"ir ", KC_TAG_IR_DIGEST}};
    for (size_t at = 0; at < recipe.size; at += strcspn(recipe.data + at, "\n") + 1) {
        for (size_t i = 0; i < KC_COUNT(labels); i++) {
            const char *value = kc_text_after(recipe.data + at, labels[i].label);
            if (value && labels[i].tag == KC_TAG_VARIABLE)
                put_variable(outline, KC_SPAN(value, strcspn(value, "\n")));
            else if (value)
                put_word(outline, labels[i].tag, KC_SPAN(value, strcspn(value, "\n")));
        }
    }
}

void kc_outline_spec(struct kc_buffer *out, const struct kc_spec *spec, const char *toolchain)
{
    struct outline outline = {.fields = out};
    kc_hasher_init(&outline.from_memory);
    kc_hasher_init(&outline.sources);
    kc_put_number(out, KC_TAG_KIND, spec->kind);
    if (spec->kind == KC_SPEC_RECIPE && kc_text_after(spec->source.data, KC_RECIPE_PREFIX)) {
        put_word(&outline, KC_TAG_VERSION, kc_span_text(spec->source.data));
        put_command_recipe(&outline, spec->source);
    } else if (spec->kind == KC_SPEC_RECIPE && kc_text_after(spec->source.data, KC_TRITON_PREFIX)) {
        put_triton_recipe(&outline, spec->source);
    } else {
        kc_hasher_add(&outline.sources, spec->source);
        kc_put_text(out, KC_TAG_ARCH, spec->arch.name);
        kc_put_text(out, KC_TAG_TOOLCHAIN, toolchain);
        kc_put_text(out, KC_TAG_OUTPUT, kc_output_name(spec->output));
        if (spec->kind == KC_SPEC_RECIPE)
            put_opaque_recipe(&outline, spec->source);
    }

    struct kc_span rest = spec->fields;
    for (struct kc_field field; kc_field_next(&rest, &field);) {
        if (field.tag == KC_TAG_OPTION || field.tag == KC_TAG_EXPRESSION)
            put_word(&outline, field.tag, field.value);
        else if (field.tag == KC_TAG_HEADER_NAME || field.tag == KC_TAG_HEADER_TEXT)
            kc_hasher_add(&outline.from_memory, KC_SPAN(field.value.data, field.value.size + 1));
    }
    struct kc_digest digest = kc_hasher_finish(&outline.from_memory);
    kc_put_text(out, KC_TAG_DIGEST, kc_digest_hex(&digest).text);
    digest = kc_hasher_finish(&outline.sources);
    kc_put(out, KC_TAG_SOURCE_DIGEST, KC_SPAN_OF(digest));
}
