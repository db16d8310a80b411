#include "client/lib/recheck/options.h"

#include "client/lib/recheck/comparison.h"

/* These would not survive gcc's OLD=NEW, nor nvcc's lists and its shell. */
#define AWKWARD "="
#define AWKWARD_FOR_NVCC AWKWARD ",'\"\\$` \t\n;&|<>()*?[#"

const char *kc_options_find_excuse(const struct kc_words *options, bool is_nvcc, bool has_gcc)
{
    if (has_gcc && kc_words_find(options, "-flto") && !kc_words_find(options, "-frandom-seed"))
        return "gcc draws random names for -flto, unless it has -frandom-seed";
    if (is_nvcc && kc_words_find(options, "-lineinfo --generate-line-info -G --device-debug"))
        return "nvcc's line info has the first builder's paths and file times";
    if (is_nvcc && kc_words_find(options, "*-compress-all *-compress-mode -dlto --dlink-time-opt "
                                          "lto_* -ltoir --ltoir"))
        return "its device code is packed, which hides the names that nvcc has generated";
    return NULL;
}

static int compare_old_lengths(const void *a, const void *b)
{
    return (int)strcspn(*(char *const *)a, "=") - (int)strcspn(*(char *const *)b, "=");
}

bool kc_options_map_folders(struct kc_words *out, struct kc_span own, struct kc_span first,
                            bool is_nvcc)
{
    const char *awkward = is_nvcc ? AWKWARD_FOR_NVCC : AWKWARD;
    KC_WORDS(pairs);
    KC_PATHS_EACH (folder, own) {
        if (first.size == 0 || strpbrk(folder, awkward) || strpbrk(first.data, awkward))
            return false;
        kc_words_printf(&pairs, "%s=%s", folder, first.data);
        first = kc_span_skip(first, KC_MIN(strlen(first.data) + 1, first.size));
    }
    if (first.size > 0 || pairs.count == 0 || pairs.failed)
        return false;

    /* The last map that matches wins, so a folder must come before those inside it. */
    qsort(pairs.items, pairs.count, sizeof(*pairs.items), compare_old_lengths);
    const char *prefix = is_nvcc ? "-Xcompiler=" : "";
    KC_WORDS_EACH (pair, &pairs) {
        const char *equals = strchr(pair, '=');
        /* Debug info has the working folder without a final slash. */
        kc_words_printf(out, "%s-fdebug-prefix-map=%s", prefix, pair);
        kc_words_printf(out, "%s-fmacro-prefix-map=%.*s/%s/", prefix, (int)(equals - pair), pair,
                        equals);
    }
    return !out->failed;
}
