#include "client/lib/nvrtc/nvcc_options.h"

#include <ctype.h>
#include <stdio.h>

#include "client/lib/nvrtc/nvcc_option_table.h"
#include "common/base/error.h"

struct translator {
    struct kc_translation *out;
    struct kc_buffer system_folders; /* searched after the others, wherever they stand */
    bool forwards_unknown;
    bool has_standard;
};

/* An option as it was found: `option` is NULL for an unknown one, and `value` for a flag. */
struct use {
    const struct kc_option *option;
    const char *word;
    const char *value;
};

static void put_option(struct kc_buffer *list, const char *name, struct kc_span value)
{
    KC_BUFFER(word);
    kc_buffer_printf(&word, "--%s%s", name, value.data ? "=" : "");
    if (value.data)
        kc_buffer_append(&word, value);
    kc_put(list, KC_TAG_OPTION, kc_buffer_span(&word));
    list->failed |= word.failed;
}

static void put_for_both(struct translator *translator, const char *name, struct kc_span value)
{
    put_option(&translator->out->nvrtc, name, value);
    put_option(&translator->out->nvcc, name, value);
}

/* Takes the next item off a list, which it leaves at the separator. False at the end. */
static bool next_item(const char **list, const char *separators, struct kc_span *item)
{
    *list += strspn(*list, separators);
    *item = KC_SPAN(*list, strcspn(*list, separators));
    *list += item->size;
    return item->size > 0;
}

static bool starts_with(struct kc_span text, const char *prefix)
{
    size_t size = strlen(prefix);
    return text.size >= size && memcmp(text.data, prefix, size) == 0;
}

/* nvcc reads A=1,B=2 as two macros. A comma in T=pair<int,int> or LIST=1,2 starts no other. */
static bool is_macro_list(const char *value)
{
    if (strstr(value, "\\,"))
        return false;
    for (struct kc_span item; next_item(&value, ",", &item);) {
        size_t size = 0;
        while (isalnum((unsigned char)item.data[size]) || item.data[size] == '_')
            size++;
        if (size == 0 || isdigit((unsigned char)item.data[0]) ||
            (size < item.size && item.data[size] != '='))
            return false;
    }
    return true;
}

static void add_macros(struct translator *translator, const char *name, const char *value)
{
    if (is_macro_list(value)) {
        for (struct kc_span item; next_item(&value, ",", &item);)
            put_for_both(translator, name, item);
        return;
    }
    KC_BUFFER(macro);
    for (; *value; value++)
        if (value[0] != '\\' || value[1] != ',')
            kc_buffer_append(&macro, KC_SPAN(value, 1));
    put_for_both(translator, name, kc_buffer_span(&macro));
    translator->out->nvrtc.failed |= macro.failed;
}

static void add_path(struct translator *translator, const char *name, struct kc_span path)
{
    if (strcmp(name, "system-include") == 0)
        put_option(&translator->system_folders, "include-path", path);
    else
        put_for_both(translator, name, path);
}

static void add_paths(struct translator *translator, const char *name, const char *value)
{
    const char *separators = strchr(value, ',') && access(value, F_OK) < 0 ? "," : "";
    for (struct kc_span item; next_item(&value, separators, &item);)
        add_path(translator, name, item);
}

static int set_arch(struct translator *translator, const struct use *use, struct kc_span name)
{
    char text[32];
    struct kc_arch arch;
    snprintf(text, sizeof(text), "%.*s", (int)KC_MIN(name.size, sizeof(text)), name.data);
    if (strcmp(text, "native") == 0)
        return 0;
    if (kc_arch_parse(&arch, text) < 0)
        return kc_fail(KC_EINVAL, "in the option '%.200s', %s", use->word, kc_error_message());

    /* sm_90a is commonly paired with the PTX of compute_90. */
    struct kc_arch *known = &translator->out->arch;
    if (known->number && known->number != arch.number)
        return kc_fail(KC_EINVAL,
                       "the option '%.200s' asks for %s beside %s, but a build is for one "
                       "architecture; name one, or none to build for the GPU at hand",
                       use->word, arch.name, known->name);
    if (strlen(arch.name) > strlen(known->name))
        *known = arch;
    return 0;
}

/* As in "sm_90" and "arch=compute_90,code=[sm_90,compute_90]". */
static int add_targets(struct translator *translator, const struct use *use, const char *rest)
{
    int rc = 0;
    for (struct kc_span item; rc == 0 && next_item(&rest, "=,[]\"\\ ", &item);)
        if (!kc_span_equal(item, kc_span_text("arch")) &&
            !kc_span_equal(item, kc_span_text("code")))
            rc = set_arch(translator, use, item);
    return rc;
}

/* The host compiler preprocesses device code too, so some of its options do reach a kernel. */
static int add_host_options(struct translator *translator, const char *list)
{
    static const struct {
        const char *prefix;
        const char *name;
    } preprocessor[] = {{"-D", "define-macro"},
                        {"-U", "undefine-macro"},
                        {"-I", "include-path"},
                        {"-isystem", "system-include"},
                        {"-include", "pre-include"}};
    static const char *const layout[] = {"-funsigned-char", "-fno-signed-char", "-fshort-enums",
                                         "-fshort-wchar", "-fpack-struct"};
    static const char *const refused[] = {"-imacros", "-iquote", "-idirafter", "@"};

    for (struct kc_span item; next_item(&list, ", ", &item);) {
        for (size_t i = 0; i < KC_COUNT(refused); i++)
            if (starts_with(item, refused[i]))
                return kc_fail(KC_EINVAL,
                               "the host compiler's option '%.*s' is refused, because NVRTC could "
                               "not honour it; use -D, -I or -include",
                               (int)KC_MIN(item.size, (size_t)200), item.data);
        for (size_t i = 0; i < KC_COUNT(preprocessor); i++) {
            if (!starts_with(item, preprocessor[i].prefix))
                continue;
            struct kc_span value = kc_span_skip(item, strlen(preprocessor[i].prefix));
            if (value.size > 0 || next_item(&list, ", ", &value))
                add_path(translator, preprocessor[i].name, value);
        }
        for (size_t i = 0; i < KC_COUNT(layout); i++)
            if (starts_with(item, layout[i]))
                translator->out->needs_nvcc = layout[i];

        /* Host code may test the macros that these set. What "native" means is not in the key. */
        if ((starts_with(item, "-f") || starts_with(item, "-m")) &&
            !memmem(item.data, item.size, "native", strlen("native")))
            put_option(&translator->out->nvcc, "compiler-options", item);
    }
    return 0;
}

static void add_error_kinds(struct translator *translator, const char *list)
{
    for (struct kc_span kind; next_item(&list, ",", &kind);) {
        put_option(&translator->out->nvcc, "Werror", kind);
        if (kc_span_equal(kind, kc_span_text("all-warnings")))
            put_option(&translator->out->nvrtc, "warning-as-error", kind);
    }
}

static void pass_on(struct kc_translation *out, const struct use *use)
{
    KC_BUFFER(word);
    kc_buffer_printf(&word, "%s%s%s", use->word, use->value ? "=" : "",
                     use->value ? use->value : "");
    kc_put(&out->nvcc, KC_TAG_OPTION, kc_buffer_span(&word));
    out->nvcc.failed |= word.failed;
    out->needs_nvcc = use->word;
}

static int apply(struct translator *translator, const struct use *use)
{
    struct kc_translation *out = translator->out;
    const struct kc_option *option = use->option;
    const char *rest = use->value ? use->value : "";
    struct kc_span value = use->value ? kc_span_text(rest) : KC_SPAN(NULL, 0);

    switch (option->meaning) {
    case KC_FOR_BOTH:
        translator->has_standard |= strcmp(option->name, "std") == 0;
        put_for_both(translator, option->name, value);
        break;
    case KC_NEEDS_NVRTC:
        out->needs_nvrtc = option->name;
        /* fall through */
    case KC_FOR_NVRTC:
        put_option(&out->nvrtc, option->name, value);
        break;
    case KC_NEEDS_NVCC:
        out->needs_nvcc = option->name;
        /* fall through */
    case KC_FOR_NVCC:
        put_option(&out->nvcc, option->name, value);
        break;
    case KC_ALIAS:
        kc_put_text(&out->nvrtc, KC_TAG_OPTION, option->text);
        kc_put_text(&out->nvcc, KC_TAG_OPTION, option->text);
        break;
    case KC_MACROS:
        add_macros(translator, option->name, rest);
        break;
    case KC_PATHS:
        add_paths(translator, option->name, rest);
        break;
    case KC_TARGETS:
        return add_targets(translator, use, rest);
    case KC_PTXAS_OPTIONS:
        for (struct kc_span item; next_item(&rest, ", ", &item);)
            put_for_both(translator, option->name, item);
        break;
    case KC_HOST_OPTIONS:
        return add_host_options(translator, rest);
    case KC_ERROR_KINDS:
        add_error_kinds(translator, rest);
        break;
    case KC_FORWARDING:
    case KC_DROPPED:
    case KC_REFUSED:
        break;
    }
    return 0;
}

/* Finds a word in the table. A value may follow "=" or a space, and a one-letter name at once. */
static struct use find_option(const char *word)
{
    if (word[0] != '-')
        return (struct use){.word = word};
    const char *start = word + (word[1] == '-' ? 2 : 1);
    struct kc_span name = KC_SPAN(start, strcspn(start, "= "));

    const struct kc_option *by_letter = NULL;
    for (const struct kc_option *option = kc_option_table; option->name; option++) {
        if (kc_span_equal(name, kc_span_text(option->name)) ||
            (option->short_name && kc_span_equal(name, kc_span_text(option->short_name)))) {
            const char *end = start + name.size;
            return (struct use){option, word, *end ? end + 1 + strspn(end + 1, " ") : NULL};
        }
        if (option->form == KC_JOINED && option->short_name && word[1] == option->short_name[0])
            by_letter = option;
    }
    if (word[1] == 't' && !isdigit((unsigned char)word[2]))
        by_letter = NULL; /* -target-dir is no count of threads */
    return (struct use){by_letter, word, by_letter ? word + 2 : NULL};
}

/* The next word is an unknown option's value, unless it is an option itself: -Xcicc -O3 aside. */
static const char *take_unknown_value(const char *word, struct kc_span *words)
{
    struct kc_span rest = *words;
    const char *next = kc_field_seek(&rest, KC_TAG_OPTION).data;
    if (!next || strchr(word, '=') || (next[0] == '-' && word[1] != 'X'))
        return NULL;
    *words = rest;
    return next;
}

/* Takes an option and its value off `words`. An unknown one may become the host compiler's. */
static int take_option(struct use *use, struct kc_span *words, bool forwards_unknown)
{
    const char *word = kc_field_seek(words, KC_TAG_OPTION).data;
    *use = word ? find_option(word) : (struct use){0};
    if (!word)
        return 0;
    if (word[0] != '-')
        return kc_fail(KC_EINVAL, "'%.200s' is neither an option nor the value of one", word);
    if (!use->option && forwards_unknown)
        *use = (struct use){find_option("-Xcompiler").option, word, word};
    if (!use->option) {
        use->value = take_unknown_value(word, words);
        return 0;
    }
    if (use->option->meaning == KC_REFUSED)
        return kc_fail(KC_EINVAL, "the option '%.200s' is refused, because %s", word,
                       use->option->text);

    if (use->option->form == KC_FLAG)
        return use->value ? kc_fail(KC_EINVAL, "the option '%.200s' takes no value", word) : 0;
    if (!use->value)
        use->value = kc_field_seek(words, KC_TAG_OPTION).data;
    return use->value && use->value[0]
               ? 0
               : kc_fail(KC_EINVAL, "the option '%.200s' needs a value", word);
}

/* nvcc lets the last of a setting win, where NVRTC objects to the repetition. */
static int translate(struct translator *translator, struct kc_span words)
{
    KC_FIELDS_EACH (word, words, KC_TAG_OPTION) {
        const struct kc_option *option = find_option(word.data).option;
        translator->forwards_unknown |= option && option->meaning == KC_FORWARDING;
    }

    const char *last_use[KC_MAX_KNOWN_OPTIONS] = {0};
    struct use use;
    int rc;
    for (struct kc_span rest = words;
         (rc = take_option(&use, &rest, translator->forwards_unknown)) == 0 && use.word;)
        if (use.option)
            last_use[use.option - kc_option_table] = use.word;

    while (rc == 0 && (rc = take_option(&use, &words, translator->forwards_unknown)) == 0 &&
           use.word) {
        if (!use.option)
            pass_on(translator->out, &use);
        else if (use.option->form == KC_LIST || use.option->form == KC_JOINED ||
                 last_use[use.option - kc_option_table] == use.word)
            rc = apply(translator, &use);
    }
    return rc;
}

int kc_options_translate(struct kc_translation *out, struct kc_span words)
{
    struct translator translator = {.out = out};
    int rc = translate(&translator, words);
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer system_folders = translator.system_folders;
    if (rc < 0)
        return rc;
    kc_buffer_append(&out->nvrtc, kc_buffer_span(&system_folders));
    kc_buffer_append(&out->nvcc, kc_buffer_span(&system_folders));

    /* What nvcc does unasked. Left alone, NVRTC 11 does not even know constexpr. */
    if (!translator.has_standard)
        put_for_both(&translator, "std", kc_span_text("c++17"));
    kc_put_text(&out->nvrtc, KC_TAG_OPTION, "--device-int128");
    return out->nvrtc.failed || out->nvcc.failed || system_folders.failed ? kc_fail_memory() : 0;
}

void kc_translation_deinit(struct kc_translation *translation)
{
    kc_buffer_deinit(&translation->nvrtc);
    kc_buffer_deinit(&translation->nvcc);
}
