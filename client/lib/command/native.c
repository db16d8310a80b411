#include "client/lib/command/native.h"

#include <stdio.h>

#include "client/lib/arguments/arguments.h"
#include "client/lib/command/observe.h"
#include "client/lib/gpu/gpu.h"
#include "common/base/error.h"

#define CPU_OPTIONS "-march -mtune -mcpu"
#define CPU_ARGUMENTS "-march=* -mtune=* -mcpu=*"
#define LTO_OPTIONS "-dlto --dlink-time-opt -lto --lto"
#define GPU_OPTIONS "-arch --gpu-architecture"

static bool follows(const struct kc_words *options, const char *patterns)
{
    for (size_t i = 1; i < options->count; i++)
        if (kc_word_matches(options->items[i], "native native+*") &&
            kc_word_matches(options->items[i - 1], patterns))
            return true;
    return false;
}

bool kc_native_names_cpu(const struct kc_words *options)
{
    return follows(options, CPU_OPTIONS);
}

bool kc_native_names_gpu(const struct kc_words *options)
{
    return follows(options, GPU_OPTIONS);
}

/* With -###, gcc prints the command of cc1plus, which has what `native` means. */
static void ask_gcc(struct kc_words *spelled, const struct kc_words *argv,
                    const struct kc_words *environment)
{
    KC_WORDS(question);
    kc_words_extend(&question, KC_STRINGS(argv->items[0], "-###", "-E", "-x", "c++", "/dev/null"));
    KC_WORDS_EACH (word, argv)
        if (kc_word_matches(word, CPU_ARGUMENTS))
            kc_words_add(&question, kc_span_text(word));

    struct kc_program program = {.argv = kc_words_list(&question),
                                 .envp = kc_words_list(environment),
                                 .folder = "/",
                                 .scratch = "/tmp"};
    struct kc_deadline deadline;
    kc_deadline_init(&deadline, NULL);
    KC_CLEANUP(kc_observation_deinit) struct kc_observation answer = {0};
    if (question.failed || kc_observe(&answer, &program, NULL, &deadline) < 0)
        return;
    char *line = answer.errors.data ? strstr(answer.errors.data, "cc1plus") : NULL;
    if (!line)
        return;
    *strchrnul(line, '\n') = '\0';

    KC_WORDS(words);
    kc_words_split(&words, line, " \"");
    for (size_t i = 1; i < words.count; i++)
        if (strcmp(words.items[i - 1], "--param") == 0)
            kc_words_printf(spelled, "--param=%s", words.items[i]);
        else if (kc_word_matches(words.items[i], "-m* --param=*"))
            kc_words_add(spelled, kc_span_text(words.items[i]));
    spelled->failed |= words.failed;
}

void kc_native_spell_out_cpu(struct kc_words *argv, const struct kc_words *environment)
{
    if (!kc_words_find(argv, "-march=native -mtune=native -mcpu=native"))
        return;
    KC_WORDS(spelled);
    kc_words_add(&spelled, kc_span_text(argv->items[0]));
    ask_gcc(&spelled, argv, environment);
    if (spelled.count < 2 || kc_words_find(&spelled, "*=native"))
        return;

    /* As with gcc, they come first, so that the user's own -m options win. */
    KC_STRINGS_EACH (word, kc_words_list(argv) + 1)
        if (!kc_word_matches(word, CPU_ARGUMENTS))
            kc_words_add(&spelled, kc_span_text(word));
    kc_words_replace(argv, &spelled);
}

int kc_native_spell_out_gpus(struct kc_words *argv)
{
    /* Only the last -arch counts. */
    KC_WORDS(others);
    const char *last = "";
    bool has_native = false;
    for (size_t i = 0; i < argv->count; i++) {
        const char *word = argv->items[i];
        if (kc_word_matches(word, GPU_OPTIONS) && i + 1 < argv->count)
            last = argv->items[++i];
        else if (kc_word_matches(word, "-arch=* --gpu-architecture=*"))
            last = strchr(word, '=') + 1;
        else
            kc_words_add(&others, kc_span_text(word));
        has_native |= strcmp(last, "native") == 0;
    }
    if (!has_native)
        return 0;

    KC_BUFFER(visible);
    if (strcmp(last, "native") != 0)
        kc_words_printf(&others, "-arch=%s", last);
    else if (kc_arguments_find_own(argv, LTO_OPTIONS)) /* which nvcc refuses beside -gencode */
        return kc_fail(KC_EARCH, "it is built for -arch=native with link-time optimization");
    else if (kc_gpu_visible_archs(&visible) < 0)
        return kc_fail(KC_EARCH, "it is built for -arch=native, and no GPU is visible");
    KC_WORDS(archs);
    kc_words_split(&archs, kc_buffer_text(&visible), ", ");
    kc_words_sort(&archs);
    KC_WORDS_EACH (arch, &archs)
        kc_words_printf(&others, "-gencode=arch=compute%s,code=sm%s", strchr(arch, '_'),
                        strchr(arch, '_'));
    others.failed |= archs.failed;
    kc_words_replace(argv, &others);
    return 0;
}

int kc_native_describe_cpu(struct kc_buffer *out)
{
    static const char *const facts[] = {"vendor_id\t", "cpu family\t",      "model\t",   "flags\t",
                                        "Features\t",  "CPU implementer\t", "CPU part\t"};
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return kc_fail(KC_EIO, "cannot read /proc/cpuinfo: %m");
    KC_CLEANUP(kc_freep) char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 1) { /* an empty line ends the first core */
        KC_WORDS(words);
        for (size_t i = 0; i < KC_COUNT(facts); i++)
            if (kc_text_after(line, facts[i]))
                kc_words_split(&words, line, " \t\n");
        for (size_t i = 0; i < words.count; i++)
            kc_buffer_printf(out, "%s%s", i > 0 ? " " : out->size > 0 ? "; " : "", words.items[i]);
        out->failed |= words.failed;
    }
    fclose(file);
    return kc_buffer_check(out);
}
