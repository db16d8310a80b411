#include "client/lib/arguments/arguments.h"

#include "common/fs/paths.h"

#define SOURCES                                                                                    \
    "*.c *.cc *.cp *.cpp *.cxx *.c++ *.C *.CPP *.cu *.cuh *.s *.S *.sx *.i *.ii "                  \
    "*.ptx " KC_HEADER_FILES
#define OBJECTS "*.o *.a *.cubin *.fatbin *.ltoir"
#define TAKE_A_PATH                                                                                \
    "-I -L -B -T -o -MF -MT -MQ -isystem -iquote -idirafter -isysroot -imacros -include "          \
    "--include-path --library-path --system-include --pre-include --sysroot -rpath-link "          \
    "--output-file --dependency-output --dependency-target-name -include-pch -odir "               \
    "--output-directory"

bool kc_argument_is_folder(struct kc_folder_argument *out, const struct kc_words *words,
                           size_t index, const char *source)
{
    static const struct {
        const char *option;
        enum kc_folder_role role;
    } options[] = {{"-I", KC_FOLDER_INCLUDE},
                   {"-isystem", KC_FOLDER_SYSTEM},
                   {"-L", KC_FOLDER_OTHER},
                   {"-iquote", KC_FOLDER_OTHER},
                   {"-idirafter", KC_FOLDER_OTHER}};

    const char *word = words->items[index];
    if (word[0] == '/' && strcmp(word, source) == 0) {
        *out =
            (struct kc_folder_argument){KC_FOLDER_SOURCE, KC_SPAN(word, kc_path_folder_size(word))};
        return true;
    }
    for (size_t i = 0; i < KC_COUNT(options); i++) {
        bool is_value = index > 0 && strcmp(words->items[index - 1], options[i].option) == 0;
        const char *folder = is_value ? word : kc_text_after(word, options[i].option);
        if (folder && folder[0] == '/') {
            *out = (struct kc_folder_argument){options[i].role, kc_span_text(folder)};
            return true;
        }
    }
    return false;
}

void kc_arguments_split(struct kc_words *options, const char *text)
{
    kc_words_split(options, text, " \t\n,=\"'");
}

bool kc_argument_is_passed_on(const struct kc_words *argv, size_t index)
{
    const char *previous = index > 0 ? argv->items[index - 1] : "";
    return previous[0] == '-' && kc_word_matches(previous, "-X* *-options -mllvm") &&
           !strchr(previous, '=');
}

const char *kc_arguments_find_own(const struct kc_words *argv, const char *patterns)
{
    for (size_t i = 0; i < argv->count; i++)
        if (kc_word_matches(argv->items[i], patterns) && !kc_argument_is_passed_on(argv, i))
            return argv->items[i];
    return NULL;
}

const char *kc_argument_value(const struct kc_words *argv, size_t index, const char *options,
                              bool is_nvcc)
{
    const char *word = argv->items[index];
    if (index > 0 && kc_word_matches(argv->items[index - 1], options) &&
        !kc_argument_is_passed_on(argv, index - 1))
        return word;
    if (word[0] != '-' || kc_argument_is_passed_on(argv, index))
        return NULL;
    for (size_t size; *(options += *options == ' '); options += size) {
        size = strcspn(options, " ");
        bool needs_equals = is_nvcc || options[1] == '-';
        if (strncmp(word, options, size) == 0 && word[size] && (!needs_equals || word[size] == '='))
            return word + size + needs_equals;
    }
    return NULL;
}

static bool is_operand(const struct kc_words *argv, size_t index)
{
    return index > 0 && argv->items[index][0] != '-' && !kc_argument_is_passed_on(argv, index) &&
           !kc_word_matches(argv->items[index - 1], TAKE_A_PATH " -D -U");
}

/* As in "-x c NAME" and "-x c -c NAME". Further on, a word may be the value of an unknown option.
 */
static bool follows_language(const struct kc_words *argv, size_t index)
{
    index -= index > 1 && kc_word_matches(argv->items[index - 1], "-c -S");
    return kc_argument_value(argv, index - 1, "-x --x", false);
}

bool kc_argument_is_source(const struct kc_words *argv, size_t index)
{
    return is_operand(argv, index) && (kc_word_matches(argv->items[index], SOURCES) ||
                                       (!kc_word_matches(argv->items[index], OBJECTS " *.so") &&
                                        follows_language(argv, index)));
}

bool kc_argument_is_input(const struct kc_words *argv, size_t index)
{
    return kc_argument_is_source(argv, index) ||
           (is_operand(argv, index) && kc_word_matches(argv->items[index], OBJECTS));
}

size_t kc_arguments_find_source(const struct kc_words *argv)
{
    for (size_t i = 1; i < argv->count; i++)
        if (kc_argument_is_source(argv, i))
            return i;
    return 0;
}

/* It errs towards yes, which only makes the working folder count. */
static bool is_relative_path(const char *option, const char *previous)
{
    if (option[0] == '/' || kc_word_matches(option, "-I/* -L/* -B/* -isystem/* -iquote/* @/*"))
        return false;
    if (kc_word_matches(previous, TAKE_A_PATH))
        return true;
    if (option[0] == '-')
        return kc_word_matches(option, "-I* -L* -B* -T* -i*") &&
               !kc_word_matches(option, TAKE_A_PATH);
    return option[0] == '@' || strpbrk(option, "./");
}

bool kc_arguments_have_relative_path(const struct kc_words *options)
{
    for (size_t i = 0; i < options->count; i++)
        if (is_relative_path(options->items[i], i > 0 ? options->items[i - 1] : ""))
            return true;
    return false;
}

bool kc_arguments_want_full_debug_info(const struct kc_words *options)
{
    KC_WORDS_EACH (option, options)
        if (kc_word_matches(option, "-g* -G -debug --debug *-device-debug") && option[0] == '-' &&
            !kc_word_matches(option, "-g0 -gencode"))
            return true;
    return false;
}

bool kc_arguments_want_debug_info(const struct kc_words *options)
{
    return kc_arguments_want_full_debug_info(options) ||
           kc_words_find(options, "-lineinfo --lineinfo -generate-line-info --generate-line-info "
                                  "-opt-info --optimization-info");
}

const char *kc_arguments_value(const struct kc_words *options, const char *patterns)
{
    for (size_t i = options->count; i > 1; i--)
        if (kc_word_matches(options->items[i - 2], patterns))
            return options->items[i - 1];
    return NULL;
}
