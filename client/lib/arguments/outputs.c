#include "client/lib/arguments/outputs.h"

#include "client/lib/arguments/arguments.h"
#include "common/fs/paths.h"

/* They print instead of building, report on this one run, or run something more. */
#define OTHER_EFFECTS                                                                              \
    "- -E -M -MM --preprocess --dependencies --generate-dependencies "                             \
    "--generate-nonsystem-dependencies -fsyntax-only --version -V -v --verbose -### -h --help* "   \
    "-help -print-* --print-* -dumpversion -dumpfullversion -dumpmachine -dumpspecs -dryrun "      \
    "--dryrun --list-gpu-* -run --run -lib --lib -clean --clean-targets -time* --time* -Q "        \
    "-ftime-* -fmem-report* -fdump-* -fstack-usage -fmodules* -objtemp --objdir-as-tempdir "       \
    "-wrapper -cc1* /dev/stdin /dev/fd/*"

/* Of several, the first in this list decides. */
static const struct mode {
    const char *options, *suffix;
} modes[] = {
    {"-S", ".s"},
    {"-cuda --cuda", ".cu.cpp.ii"},
    {"-ptx --ptx", ".ptx"},
    {"-optix-ir --optix-ir", ".optixir"},
    {"-ltoir --ltoir", ".ltoir"},
    {"-cubin --cubin", ".cubin"},
    {"-fatbin --fatbin", ".fatbin"},
    {"-c --compile -dc --device-c -dw --device-w", ".o"},
};

void kc_outputs_deinit(struct kc_outputs *outputs)
{
    kc_words_deinit(&outputs->paths);
}

const char *kc_outputs_find_other_effect(const struct kc_words *argv)
{
    return kc_arguments_find_own(argv, OTHER_EFFECTS);
}

const char *kc_outputs_find_suffix(const struct kc_words *argv)
{
    for (size_t i = 0; i < KC_COUNT(modes); i++)
        if (kc_arguments_find_own(argv, modes[i].options))
            return modes[i].suffix;
    return NULL;
}

/* Adds a path with another suffix, in `folder` if that is not NULL. */
static void add_renamed(struct kc_words *out, const char *folder, const char *path,
                        const char *suffix)
{
    const char *dot = strrchr(kc_path_base(path), '.');
    kc_words_printf(out, "%s%s%.*s%s", folder ? folder : "", folder ? "/" : "",
                    (int)(dot ? (size_t)(dot - path) : strlen(path)), path, suffix);
}

/* The value of the last of these options, or NULL. */
static const char *find_value(size_t *index, const struct kc_words *argv, const char *options,
                              bool is_nvcc)
{
    for (size_t i = argv->count; i-- > 1;) {
        const char *value = kc_argument_value(argv, i, options, is_nvcc);
        if (value) {
            *index = i;
            return value;
        }
    }
    return NULL;
}

static void add_depfiles(struct kc_outputs *out, const struct kc_words *argv, bool is_nvcc,
                         const char *output, const struct kc_words *sources, const char *folder)
{
    const char *for_preprocessor = kc_arguments_find_own(argv, "-Wp,-MD,* -Wp,-MMD,*");
    if (for_preprocessor)
        kc_words_add(&out->paths, kc_span_text(strrchr(for_preprocessor, ',') + 1));
    else if (!kc_arguments_find_own(argv, "-MD -MMD *-dependencies-with-compile"))
        return;
    out->holds_name |= !kc_arguments_find_own(argv, "-MT* -MQ* --dependency-target-name*");
    if (for_preprocessor)
        return;

    const char *named = find_value(&out->depfile_index, argv, "-MF --dependency-output", is_nvcc);
    if (named)
        kc_words_add(&out->paths, kc_span_text(named));
    else if (output)
        add_renamed(&out->paths, NULL, output, ".d");
    else
        KC_WORDS_EACH (source, sources)
            add_renamed(&out->paths, folder, kc_path_base(source), ".d");
}

static void choose_mode(struct kc_outputs *out, const struct kc_words *argv, bool is_nvcc,
                        const char *first_source)
{
    const char *language = find_value(&(size_t){0}, argv, "-x --x", is_nvcc);
    out->is_header = !is_nvcc && first_source &&
                     (language ? kc_word_matches(language, "*-header")
                               : kc_word_matches(first_source, KC_HEADER_FILES));
    out->suffix = out->is_header ? ".gch" : kc_outputs_find_suffix(argv);
    out->links = !out->suffix;
    if (out->links && kc_arguments_find_own(argv, "-dlink --device-link"))
        out->suffix = ".o";
    else if (out->links)
        out->suffix = kc_arguments_find_own(argv, "-shared --shared") ? ".so" : ".out";
}

void kc_outputs_find(struct kc_outputs *out, const struct kc_words *argv, bool is_nvcc)
{
    KC_WORDS(sources);
    bool has_input = false;
    for (size_t i = 1; i < argv->count; i++) {
        if (kc_argument_is_source(argv, i))
            kc_words_add(&sources, kc_span_text(argv->items[i]));
        has_input |= kc_argument_is_input(argv, i);
    }
    choose_mode(out, argv, is_nvcc, kc_words_list(&sources)[0]);
    out->holds_name =
        kc_words_find(argv, "*-version-script* *-default-symver* *record-command-line "
                            "-frecord-gcc-switches -grecord-gcc-switches") != NULL;
    if (!has_input)
        return;

    const char *output =
        find_value(&out->output_index, argv, is_nvcc ? "-o --output-file" : "-o --output", is_nvcc);
    const char *folder =
        is_nvcc ? find_value(&(size_t){0}, argv, "-odir --output-directory", true) : NULL;
    if (output)
        kc_words_add(&out->paths, kc_span_text(output));
    else if (kc_arguments_find_own(argv, "-dlink --device-link"))
        add_renamed(&out->paths, folder, "a_dlink", out->suffix);
    else if (out->links)
        add_renamed(&out->paths, folder, "a", ".out");
    else
        KC_WORDS_EACH (source, &sources)
            if (out->is_header)
                kc_words_printf(&out->paths, "%s.gch", source);
            else
                add_renamed(&out->paths, folder, kc_path_base(source), out->suffix);
    out->products = out->paths.count;
    add_depfiles(out, argv, is_nvcc, output, &sources, folder);
    out->paths.failed |= sources.failed;
}
