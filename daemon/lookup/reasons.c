#include "daemon/lookup/reasons.h"

#include <time.h>

static bool is_cut(struct kc_span outline, enum kc_tag tag)
{
    KC_FIELDS_EACH (cut, outline, KC_TAG_CUT)
        if (kc_value_number(cut) == tag)
            return true;
    return false;
}

static bool has_word(struct kc_span outline, enum kc_tag tag, struct kc_span word)
{
    KC_FIELDS_EACH (other, outline, tag)
        if (kc_span_equal(other, word))
            return true;
    return false;
}

/* The first word of `these` that `those` are known to lack, or NULL. */
static const char *find_extra(struct kc_span these, struct kc_span those, enum kc_tag tag)
{
    if (!is_cut(those, tag))
        KC_FIELDS_EACH (word, these, tag)
            if (!has_word(those, tag, word))
                return word.data;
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

static int name_size(const char *pair)
{
    const char *equals = strrchr(pair, '=');
    return equals ? (int)(equals - pair) : 0;
}

static const char *find_changed(struct kc_span now, struct kc_span earlier, enum kc_tag tag)
{
    KC_FIELDS_EACH (pair, now, tag)
        if (!has_word(earlier, tag, pair))
            KC_FIELDS_EACH (other, earlier, tag)
                if (strncmp(pair.data, other.data, (size_t)name_size(pair.data) + 1) == 0)
                    return pair.data;
    return NULL;
}

/* As tell_words(), for words that are NAME=CHECKSUM. */
static bool tell_pairs(struct kc_buffer *out, struct kc_span now, struct kc_span earlier,
                       enum kc_tag tag, const char *what)
{
    const char *pair, *verb = "changed";
    if (!(pair = find_changed(now, earlier, tag))) {
        pair = find_extra(now, earlier, tag);
        verb = pair ? "is new" : "is gone";
    }
    if (pair || (pair = find_extra(earlier, now, tag)))
        kc_buffer_printf(out, "%s %.*s %s", what, name_size(pair), pair, verb);
    return pair != NULL;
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
                            const struct kc_past_build *earlier, bool has_namesake)
{
    /* Paths come last, since an option such as -g changes them too. */
    static const struct {
        enum kc_tag tag;
        enum kc_cause cause;
        const char *what;
        bool (*tell)(struct kc_buffer *, struct kc_span, struct kc_span, enum kc_tag, const char *);
    } aspects[] = {
        {KC_TAG_SOURCE_CHECKSUM, KC_CAUSE_SOURCE, "the source", tell_pairs},
        {KC_TAG_ARCH, KC_CAUSE_ARCH, "the architecture", tell_words},
        {KC_TAG_TOOLCHAIN, KC_CAUSE_TOOLCHAIN, "the toolchain", tell_words},
        {KC_TAG_OUTPUT, KC_CAUSE_OPTION, "the output", tell_words},
        {KC_TAG_OPTION, KC_CAUSE_OPTION, "the option", tell_words},
        {KC_TAG_EXPRESSION, KC_CAUSE_OPTION, "the name", tell_words},
        {KC_TAG_VARIABLE, KC_CAUSE_OPTION, "the variable", tell_pairs},
        {KC_TAG_PATH, KC_CAUSE_OPTION, "the path", tell_words},
        {KC_TAG_FOLDER, KC_CAUSE_OPTION, "the path", tell_words},
        {KC_TAG_SOURCE, KC_CAUSE_OPTION, "in the recipe,", tell_words},
    };
    if (!earlier || earlier->uncached) {
        if (has_namesake)
            return tell(out, KC_CAUSE_OPTION,
                        "the entry of this name has another source, or other options or paths");
        return tell(out, KC_CAUSE_NEW, earlier ? "its last build was not cached" : KC_REASON_NEW);
    }
    if (kc_digest_equal(&now->request, &earlier->request))
        return tell_loss(out, earlier);

    const char *format = kc_get_text(now->outline, KC_TAG_VERSION);
    if (strcmp(format, kc_get_text(earlier->outline, KC_TAG_VERSION)) != 0)
        return tell(out, KC_CAUSE_TOOLCHAIN, "it was built by another release of kerncache");
    bool is_recipe = kc_get_number(now->outline, KC_TAG_KIND) == KC_SPEC_RECIPE;
    bool has_other_source = !kc_digest_equal(&now->source, &earlier->source);
    if (!is_recipe && has_other_source)
        return tell(out, KC_CAUSE_SOURCE, "the source changed");
    for (size_t i = 0; i < KC_COUNT(aspects); i++)
        if (aspects[i].tell(out, now->outline, earlier->outline, aspects[i].tag, aspects[i].what))
            return aspects[i].cause;
    if (find_extra(now->outline, earlier->outline, KC_TAG_IR_DIGEST))
        return tell(out, KC_CAUSE_SOURCE, "something that the kernel reads changed its IR");
    if (*format && has_other_source)
        return tell(out, KC_CAUSE_SOURCE, "the sources or their order changed");
    if (find_extra(now->outline, earlier->outline, KC_TAG_DIGEST))
        return tell(out, KC_CAUSE_HEADER, "a header from memory changed");
    return tell(out, KC_CAUSE_OPTION,
                is_recipe && !*format ? "the recipe changed"
                                      : "the options, their order or the paths changed");
}
