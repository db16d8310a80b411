#include "client/lib/arguments/stage_options.h"

#include <stdio.h>
#include <unistd.h>

#include "client/lib/arguments/arguments.h"
#include "client/lib/arguments/outputs.h"
#include "common/fs/paths.h"

#define MOST_ARCHITECTURES 64

/* About as many as a toolkit has. */
#define ALL_ARCHITECTURES 12
#define MAJOR_ARCHITECTURES 6

static unsigned count_architectures(const struct kc_words *words)
{
    unsigned count = 0;
    for (size_t i = 1; i < words->count; i++) {
        count += kc_argument_value(words, i, "-gencode --generate-code", true) != NULL;
        const char *arch = kc_argument_value(words, i, "-arch --gpu-architecture", true);
        if (arch && kc_text_after(arch, "all"))
            count += strcmp(arch, "all") == 0 ? ALL_ARCHITECTURES : MAJOR_ARCHITECTURES;
        const char *codes = kc_argument_value(words, i, "-code --gpu-code", true);
        for (; codes && (codes = strstr(codes, "sm_")); codes++)
            count++;
    }
    return KC_MAX(KC_MIN(count, MOST_ARCHITECTURES), 1U);
}

static unsigned count_threads(const struct kc_words *words)
{
    unsigned long threads = 1, architectures = count_architectures(words);
    for (size_t i = 1; i < words->count; i++) {
        const char *value = kc_argument_value(words, i, "-t --threads", true);
        const char *joined = kc_text_after(words->items[i], "-t");
        if (!value && joined && *joined >= '0' && *joined <= '9')
            value = joined;
        if (value)
            threads = strtoul(value, NULL, 10);
    }
    if (threads == 0) /* nvcc heeds no affinity */
        threads = (unsigned long)sysconf(_SC_NPROCESSORS_ONLN);
    return (unsigned)KC_MIN(threads, architectures);
}

static bool copy_text(char *out, size_t room, const char *text)
{
    return (size_t)snprintf(out, room, "%s", text) < room;
}

bool kc_stage_options_find(struct kc_stage_options *out, const struct kc_words *argv,
                           const struct kc_words *variables)
{
    const char *before = kc_words_value(variables, "NVCC_PREPEND_FLAGS");
    const char *after = kc_words_value(variables, "NVCC_APPEND_FLAGS");
    KC_WORDS(words);
    kc_words_add(&words, kc_span_text(argv->items[0]));
    kc_words_split(&words, before ? before : "", " \t\n");
    kc_words_extend(&words, kc_words_list(argv) + 1);
    kc_words_split(&words, after ? after : "", " \t\n");

    *out = (struct kc_stage_options){
        .threads = count_threads(&words),
        .most = count_architectures(&words) + 1,
        .has_system_headers =
            !kc_arguments_find_own(&words, "-MMD --generate-nonsystem-dependencies-with-compile"),
        .has_phony_targets = kc_arguments_find_own(&words, "-MP --generate-dependency-targets"),
    };
    size_t targets = 0;
    for (size_t i = 1; i < words.count; i++) {
        const char *target = kc_argument_value(&words, i, "-MT --dependency-target-name", true);
        if (target && (++targets > 1 || !copy_text(out->target, sizeof(out->target), target)))
            return false;
    }
    const char *suffix = kc_outputs_find_suffix(&words);
    size_t source = kc_arguments_find_source(&words);
    return !words.failed && suffix && strcmp(suffix, ".o") == 0 && source > 0 &&
           copy_text(out->source_name, sizeof(out->source_name),
                     kc_path_base(words.items[source])) &&
           !kc_outputs_find_other_effect(&words) &&
           !kc_arguments_find_own(&words, "-odir* --output-directory* -optf* --options-file*");
}
