#include "client/lib/command/compiler.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

#define GCC_NAMES "gcc g++ cc c++ gcc-* g++-* *-gcc *-g++ *-gcc-* *-g++-* *-gnu-c++ *-gnu-cc"
#define SHELLS "sh dash bash ksh zsh"

/* What compilers run, and what shell scripts commonly do. The environment steers none of them. */
#define KNOWN_PROGRAMS                                                                             \
    "cc1 cc1plus collect2 lto1 lto-wrapper make as *-as ld *-ld ld.* *-ld.* *-gold lld mold "      \
    "objcopy *-objcopy cicc cudafe++ ptxas tileiras fatbinary nvlink bin2c "                       \
    "*awk basename cat chmod cmp cp cut date dirname echo env expr find flock grep head id kill "  \
    "ln ls mkdir mktemp mv nice nproc printenv printf readlink realpath rm rmdir sed seq sleep "   \
    "sort stat tail tee test time timeout touch tr true uname wc which xargs coreutils "           \
    "busybox " SHELLS " " KC_LAUNCHERS

#define MAX_WRAPPER_BYTES ((size_t)4 << 20)

void kc_compiler_deinit(struct kc_compiler *compiler)
{
    kc_buffer_deinit(&compiler->path);
    kc_buffer_deinit(&compiler->text);
}

static enum kc_family family_of(const char *path)
{
    const char *name = kc_path_base(path);
    if (strcmp(name, "nvcc") == 0)
        return KC_FAMILY_NVCC;
    if (strstr(name, "clang"))
        return KC_FAMILY_CLANG;
    return kc_word_matches(name, GCC_NAMES) ? KC_FAMILY_GCC : KC_FAMILY_OTHER;
}

/* As `env`, `export -p` and `set` do without an operand. */
static bool lists_variables(const char *const *words)
{
    const char *name = kc_path_base(words[0]);
    KC_STRINGS_EACH (word, words + 1)
        if (!kc_word_matches(word, strcmp(name, "set") == 0 ? "*>*" : "*>* -*"))
            return false;
    return kc_word_matches(name, "env printenv set export declare typeset compgen");
}

/* A shell script whose text names every variable that it reads. */
static bool is_plain_shell_script(const char *text)
{
    KC_WORDS(first_line);
    KC_CLEANUP(kc_freep) char *line = strndup(text, strcspn(text, "\n"));
    kc_words_split(&first_line, line ? line : "", "#! /\r");
    if (!kc_text_after(text, "#!") || !kc_words_find(&first_line, SHELLS) || strstr(text, "${!"))
        return false;

    KC_WORDS(statements);
    kc_words_split(&statements, text, "\n;&|(){}`");
    KC_WORDS_EACH (statement, &statements) {
        KC_WORDS(words);
        kc_words_split(&words, statement, " \t");
        size_t first = words.count > 1 && kc_word_matches(words.items[0], "if then else do");
        if (words.failed ||
            (words.count > 0 && (kc_word_matches(words.items[first], ". source eval") ||
                                 lists_variables(kc_words_list(&words) + first))))
            return false;
    }
    return !statements.failed;
}

static bool is_binary(const char *path)
{
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    char magic[4];
    return read(fd, magic, sizeof(magic)) == sizeof(magic) &&
           memcmp(magic, "\177ELF", sizeof(magic)) == 0;
}

static int examine(struct kc_compiler *out, const char *real_path)
{
    kc_buffer_append(&out->path, kc_span_text(real_path));
    out->family = family_of(real_path);
    if (out->family == KC_FAMILY_OTHER || !is_binary(real_path)) {
        KC_CLEANUP(kc_closep) int fd = open(real_path, O_RDONLY | O_CLOEXEC);
        bool is_whole = fd >= 0 && kc_buffer_read(&out->text, fd, MAX_WRAPPER_BYTES) == 0;
        out->wrapper = is_whole && is_plain_shell_script(kc_buffer_text(&out->text))
                           ? KC_WRAPPER_SHELL
                           : KC_WRAPPER_OPAQUE;
    }
    return out->text.failed ? kc_fail_memory() : kc_buffer_check(&out->path);
}

static bool is_program(char real_path[PATH_MAX], const char *folder, const char *path)
{
    char joined[PATH_MAX];
    struct stat status;
    snprintf(joined, sizeof(joined), "%s/%s", path[0] == '/' ? "" : folder, path);
    return access(joined, X_OK) == 0 && realpath(joined, real_path) &&
           stat(real_path, &status) == 0 && S_ISREG(status.st_mode) &&
           !kc_word_matches(kc_path_base(real_path), KC_LAUNCHERS);
}

int kc_compiler_find(struct kc_compiler *out, const char *name, const char *search_path,
                     const char *folder)
{
    char real_path[PATH_MAX], path[PATH_MAX];
    if (strchr(name, '/') && is_program(real_path, folder, name))
        return examine(out, real_path);

    KC_WORDS(folders);
    kc_words_split(&folders, search_path, ":");
    KC_WORDS_EACH (searched, &folders) {
        snprintf(path, sizeof(path), "%s/%s", searched, kc_path_base(name));
        if (is_program(real_path, folder, path))
            return examine(out, real_path);
    }
    return folders.failed ? kc_fail_memory() : 0;
}

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

bool kc_compiler_mentions(const struct kc_compiler *compiler, const char *word)
{
    const char *start = kc_buffer_text(&compiler->text), *end = start + compiler->text.size;
    size_t size = strlen(word);
    for (const char *at = start; size > 0 && (at = memmem(at, (size_t)(end - at), word, size));
         at++)
        if ((at == start || !is_in_name(at[-1])) && !is_in_name(at[size]))
            return true;
    return false;
}

/* A variable is the script's own if it is in lower case, and the script sets it. */
static bool depends_on_surroundings(const char *script)
{
    for (const char *name = script; (name = strchr(name, '$'));) {
        name += name[1] == '{' ? 2 : 1;
        int size = 0;
        while (is_in_name(name[size]))
            size++;
        if (size == 0 || isdigit((unsigned char)*name))
            continue;
        char assignment[80], loop[80];
        snprintf(assignment, sizeof(assignment), "%.*s=", size, name);
        snprintf(loop, sizeof(loop), "for %.*s", size, name);
        if (!islower((unsigned char)*name) || !(strstr(script, assignment) || strstr(script, loop)))
            return true;
    }
    return strstr(script, "=native");
}

const char *kc_compiler_find_hidden_wrapper(const struct kc_compiler *compiler,
                                            const struct kc_compiler *host, struct kc_span programs)
{
    if (compiler->wrapper == KC_WRAPPER_OPAQUE || host->wrapper == KC_WRAPPER_OPAQUE)
        return NULL; /* the whole environment counts */

    /* One more compiler than these means that one of them only has a compiler's name. */
    int compilers_left = compiler->family == KC_FAMILY_NVCC ? 2 : 1;
    bool has_linker = false;
    const char *first_compiler = NULL;
    KC_FIELDS_EACH (path, programs, KC_TAG_PATH) {
        if (kc_word_matches(kc_path_base(path.data), KNOWN_PROGRAMS) && is_binary(path.data))
            continue;
        KC_CLEANUP(kc_compiler_deinit) struct kc_compiler program = {0};
        if (examine(&program, path.data) < 0 || program.wrapper == KC_WRAPPER_OPAQUE)
            return path.data;

        if (program.wrapper == KC_WRAPPER_NONE) {
            /* nvcc compiles with gcc, and links with g++. */
            if (host->family == KC_FAMILY_GCC && strstr(kc_path_base(path.data), "++") &&
                !strstr(kc_path_base(kc_buffer_text(&host->path)), "++") && !has_linker) {
                has_linker = true;
                continue;
            }
            first_compiler = first_compiler ? first_compiler : path.data;
            if (compilers_left-- == 0)
                return first_compiler;
        } else if (!kc_span_equal(path, kc_buffer_span(&compiler->path)) &&
                   !kc_span_equal(path, kc_buffer_span(&host->path)) &&
                   depends_on_surroundings(kc_buffer_text(&program.text))) {
            return path.data;
        }
    }
    return NULL;
}
