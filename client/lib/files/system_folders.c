#include "client/lib/files/system_folders.h"

#include <dirent.h>
#include <inttypes.h>

#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

#define PARTS_OF_PREFIX "bin include lib lib32 lib64 libexec share nvvm targets *-linux-gnu"
#define SEARCH_PATHS "PATH LD_LIBRARY_PATH"

static void add_parts(struct kc_words *folders, const char *prefix)
{
    DIR *listing = opendir(*prefix ? prefix : "/");
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (kc_word_matches(entry->d_name, PARTS_OF_PREFIX))
            kc_words_printf(folders, "%s/%s", prefix, entry->d_name);
    if (listing)
        closedir(listing);
}

static void add_installations(struct kc_words *folders, const struct kc_words *compilers)
{
    KC_WORDS(prefixes);
    kc_words_extend(&prefixes, KC_STRINGS("", "/usr", "/usr/local"));
    KC_WORDS_EACH (compiler, compilers) {
        size_t size = kc_path_folder_size(compiler) - strlen("/bin");
        if (compiler[0] == '/' && size < strlen(compiler) &&
            kc_text_after(compiler + size, "/bin/"))
            kc_words_add_once(&prefixes, KC_SPAN(compiler, size));
    }
    KC_WORDS_EACH (prefix, &prefixes)
        add_parts(folders, prefix);
    folders->failed |= prefixes.failed || compilers->failed;
}

static bool lies_in(const char *path, const struct kc_words *folders)
{
    KC_WORDS_EACH (folder, folders)
        if (kc_path_is_in_system_folder(path, folder))
            return true;
    return false;
}

/* Once its files are gone, only the real path tells a folder from another of the same name. */
static void mark_real_folder(struct kc_buffer *path, const struct kc_folders *folders)
{
    const char *rest = kc_text_after(kc_buffer_text(path), KC_FIXED_COMPILERS KC_FIXED_ROOT);
    KC_FIELDS_EACH (name, kc_buffer_span(&folders->pairs), KC_TAG_NAME) {
        if (!rest || !kc_path_within(rest, name.data) || kc_word_matches(name.data, SEARCH_PATHS))
            continue;
        uint64_t checksum = 0;
        kc_checksum_add(&checksum, kc_get(name_rest, KC_TAG_FOLDER));
        kc_buffer_printf(path, "%c%" PRIx64, KC_REAL_FOLDER_MARK, checksum);
        return;
    }
}

static void note(struct kc_trace *trace, const char *folder)
{
    KC_BUFFER(fixed);
    KC_BUFFER(real);
    kc_buffer_printf(&fixed, KC_FIXED_COMPILERS);
    kc_folders_to_fixed(trace->folders, &fixed, folder);
    mark_real_folder(&fixed, trace->folders);
    kc_folders_to_real(trace->folders, &real, kc_buffer_text(&fixed));
    if (kc_trace_mark_uncacheable(trace, fixed.failed || real.failed ? kc_fail_memory() : 0) == 0)
        kc_trace_note_fixed(trace, fixed.data, real.data);
}

void kc_system_folders_note(struct kc_trace *trace, const struct kc_words *compilers,
                            const struct kc_words *headers, bool lacks_compiler)
{
    if (lacks_compiler) {
        note(trace, &KC_FIXED_UNFOUND_COMPILER[strlen(KC_FIXED_COMPILERS)]);
        return;
    }
    KC_WORDS(folders);
    kc_words_add(&folders, kc_span_text("/etc/alternatives"));
    add_installations(&folders, compilers);

    /* A trace names what lies in a folder with a fixed name by that name alone. */
    KC_WORDS(named);
    KC_FIELDS_EACH (name, kc_buffer_span(&trace->folders->pairs), KC_TAG_NAME) {
        struct kc_span real = kc_get(name_rest, KC_TAG_FOLDER);
        if (kc_word_matches(name.data, SEARCH_PATHS) ||
            (strcmp(name.data, "source") != 0 && lies_in(real.data, &folders)))
            kc_words_add(&named, real);
    }
    kc_words_extend(&folders, kc_words_list(&named));
    kc_words_extend(&folders, kc_words_list(headers));
    kc_words_sort(&folders);
    KC_WORDS_EACH (folder, &folders)
        note(trace, folder);
    if (folders.failed || named.failed || headers->failed)
        kc_trace_mark_uncacheable(trace, kc_fail_memory());
}
