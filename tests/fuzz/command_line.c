/* The input is taken as a response file, its words as a command, and its text as a depfile. */
#include "client/lib/arguments/arguments.h"
#include "client/lib/arguments/outputs.h"
#include "client/lib/arguments/response_files.h"
#include "client/lib/files/depfile.h"
#include "tests/fuzz/fuzz.h"

/* Words that are not ambiguous come back the same from a file that quotes each one. */
static void check_quoting(const struct kc_words *words)
{
    KC_BUFFER(quoted);
    KC_WORDS(again);
    KC_WORDS_EACH (word, words)
        kc_buffer_printf(&quoted, "\"%s\"\r\n", word);
    assert(kc_response_file_split(&again, kc_buffer_span(&quoted)));
    assert(again.count == words->count);
    for (size_t i = 0; i < words->count; i++)
        assert(strcmp(again.items[i], words->items[i]) == 0);
}

static void check_outputs(const struct kc_words *argv, bool is_nvcc)
{
    KC_CLEANUP(kc_outputs_deinit) struct kc_outputs outputs = {0};
    kc_outputs_find(&outputs, argv, is_nvcc);
    assert(outputs.suffix && outputs.products <= outputs.paths.count);
    assert(outputs.output_index < argv->count && outputs.depfile_index < argv->count);
    if (outputs.output_index > 0) {
        assert(outputs.products == 1);
        assert(strstr(argv->items[outputs.output_index], outputs.paths.items[0]));
    }
    if (outputs.depfile_index > 0)
        assert(strstr(argv->items[outputs.depfile_index], outputs.paths.items[outputs.products]));
}

static void check_command(const struct kc_words *words)
{
    KC_WORDS(argv);
    KC_WORDS(options);
    kc_words_add(&argv, kc_span_text("cc"));
    kc_words_extend(&argv, kc_words_list(words));
    check_outputs(&argv, false);
    check_outputs(&argv, true);
    const char *effect = kc_outputs_find_other_effect(&argv);
    assert(!effect || kc_words_have(&argv, kc_span_text(effect)));
    KC_WORDS_EACH (word, words)
        kc_arguments_split(&options, word);
    kc_arguments_have_relative_path(&options);
    assert(kc_arguments_want_debug_info(&options) || !kc_arguments_want_full_debug_info(&options));
}

/* What is accepted has the fixed names in it, and comes back as it was. */
static void check_depfile(struct kc_span original)
{
    KC_CLEANUP(kc_folders_deinit) struct kc_folders folders = {0};
    kc_folders_add(&folders, "folder-0", kc_span_text("/tmp/a b"));
    kc_folders_add(&folders, "folder-1", kc_span_text("/tmp/a b/c"));
    KC_BUFFER(text);
    kc_buffer_append(&text, original);
    if (kc_depfile_to_fixed(&text, &folders) < 0)
        return;
    assert(!strstr(kc_buffer_text(&text), ": /tmp/a\\ b/"));
    assert(kc_depfile_to_real(&text, &folders) == 0);
    assert(kc_span_equal(kc_buffer_span(&text), original));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kc_span input = KC_SPAN((const char *)data, size);
    KC_WORDS(words);
    if (kc_response_file_split(&words, input))
        check_quoting(&words);
    check_command(&words);
    check_depfile(input);
    return 0;
}
