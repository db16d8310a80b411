#include "client/lib/recheck/comparison.h"

#include <ctype.h>
#include <elf.h>

#include "client/lib/base/words.h"

#define DIGITS "0123456789"
#define TEMPORARY_PREFIX "tmpxft_"      /* and an id */
#define PID_PREFIX TEMPORARY_PREFIX "0" /* the engine's stages have a fixed id, which is no pid */
#define ID_DIGITS 8
#define BUILD_ID_NOTE "\4\0\0\0\24\0\0\0\3\0\0\0GNU"
#define BUILD_ID_BYTES 20

#define DEBUG_SECTIONS                                                                             \
    ".debug_* .rel.debug_* .rela.debug_* .nv_debug_* .rel.nv_debug_* .rela.nv_debug_* "            \
    ".nv.merc.debug_* .nv.merc.nv_debug_* .nv.merc.rela.debug_* .nv.merc.rela.nv_debug_* "         \
    ".note.gnu.build-id"

static bool has(struct kc_span bytes, struct kc_span text)
{
    return bytes.size > 0 && memmem(bytes.data, bytes.size, text.data, text.size);
}

/* Overwrites `count` bytes after each mark. */
static void mask(struct kc_buffer *bytes, struct kc_span mark, size_t count)
{
    char *at = bytes->data, *end = at + bytes->size;
    while (at && (at = memmem(at, (size_t)(end - at), mark.data, mark.size))) {
        at += mark.size;
        memset(at, '0', KC_MIN(count, (size_t)(end - at)));
    }
}

/* A library's build id is a hash of all the rest, those names included. */
static bool copy_masked(struct kc_buffer *out, struct kc_span bytes)
{
    kc_buffer_append(out, bytes);
    mask(out, kc_span_text(TEMPORARY_PREFIX), ID_DIGITS);
    mask(out, KC_SPAN_OF(BUILD_ID_NOTE), BUILD_ID_BYTES);
    return !out->failed;
}

struct section {
    Elf64_Shdr header;
    struct kc_span bytes;
    bool is_debug_info;
};

static bool read_header(Elf64_Ehdr *out, struct kc_span file)
{
    if (file.size < sizeof(*out) || memcmp(file.data, ELFMAG "\2", SELFMAG + 1) != 0)
        return false;
    memcpy(out, file.data, sizeof(*out));
    return out->e_shoff <= file.size &&
           out->e_shnum <= (file.size - out->e_shoff) / sizeof(Elf64_Shdr) &&
           out->e_shstrndx < out->e_shnum;
}

/* One that is not within the file, as a kernel's shared memory is, has no bytes. */
static struct section read_unnamed(struct kc_span file, const Elf64_Ehdr *elf, size_t index)
{
    struct section section = {.bytes.data = ""};
    Elf64_Shdr *header = &section.header;
    memcpy(header, file.data + elf->e_shoff + index * sizeof(*header), sizeof(*header));
    if (header->sh_type != SHT_NOBITS && header->sh_offset <= file.size &&
        header->sh_size <= file.size - header->sh_offset)
        section.bytes = KC_SPAN(file.data + header->sh_offset, header->sh_size);
    header->sh_offset = 0; /* which moves with the debug info before it */
    return section;
}

/* A NUL follows the file, and so ends any name. */
static struct section read_section(struct kc_span file, const Elf64_Ehdr *elf, size_t index)
{
    struct section section = read_unnamed(file, elf, index);
    struct kc_span names = read_unnamed(file, elf, elf->e_shstrndx).bytes;
    section.is_debug_info = section.header.sh_name < names.size &&
                            kc_word_matches(names.data + section.header.sh_name, DEBUG_SECTIONS);
    return section;
}

static bool differ_in_debug_info_alone(struct kc_span a, struct kc_span b)
{
    Elf64_Ehdr first, second;
    if (!read_header(&first, a) || !read_header(&second, b) || first.e_shnum != second.e_shnum ||
        memcmp(&first, &second, offsetof(Elf64_Ehdr, e_phoff)) != 0 ||
        first.e_flags != second.e_flags)
        return false;
    bool has_difference = false;
    for (size_t i = 0; i < first.e_shnum; i++) {
        struct section one = read_section(a, &first, i), other = read_section(b, &second, i);
        if (memcmp(&one.header, &other.header, sizeof(one.header)) == 0 &&
            kc_span_equal(one.bytes, other.bytes))
            continue;
        if (!one.is_debug_info || !other.is_debug_info)
            return false;
        has_difference = true;
    }
    return has_difference;
}

static bool is_cubin(struct kc_span file)
{
    Elf64_Ehdr header;
    return read_header(&header, file) && header.e_machine == EM_CUDA;
}

static bool is_listed(const char *folder, struct kc_span folders)
{
    KC_PATHS_EACH (other, folders)
        if (strcmp(folder, other) == 0)
            return true;
    return false;
}

/* Debug info aside, since that never changes the code. */
static bool has_in_code(struct kc_span file, struct kc_span text)
{
    Elf64_Ehdr elf;
    if (!read_header(&elf, file))
        return has(file, text);
    for (size_t i = 0; i < elf.e_shnum; i++) {
        struct section section = read_section(file, &elf, i);
        if (!section.is_debug_info && has(section.bytes, text))
            return true;
    }
    return false;
}

/* A path is sought up to its first character that a text may have escaped. */
static bool names_moved_folder(const struct kc_comparison *comparison)
{
    KC_PATHS_EACH (folder, comparison->fresh_folders) {
        size_t size = 0;
        while (folder[size] >= ' ' && folder[size] <= '~' && !strchr("\\\"", folder[size]))
            size++;
        if (!is_listed(folder, comparison->hit_folders) &&
            has_in_code(comparison->fresh, KC_SPAN(folder, size)))
            return true;
    }
    return false;
}

/*
 * The first symbol with a module id, from there on, as "_c6084b1c_4_k_cu__Z1gPi". The id has a hash
 * of the source's path and, if the source defines nothing external, the process id.
 */
static struct kc_span find_module_id(struct kc_span bytes)
{
    const char *end = bytes.data + bytes.size;
    for (const char *at = bytes.data; (at = memchr(at, '_', (size_t)(end - at))); at++) {
        if (strspn(at + 1, DIGITS "abcdef") != ID_DIGITS || at[1 + ID_DIGITS] != '_')
            continue;
        const char *length = at + 2 + ID_DIGITS, *rest = length + strspn(length, DIGITS);
        if (rest == length || *rest != '_')
            continue;
        while (isalnum((unsigned char)*rest) || *rest == '_')
            rest++;
        if (has(KC_SPAN(at, (size_t)(rest - at)), kc_span_text("_cu_")))
            return KC_SPAN(at, (size_t)(rest - at));
    }
    return (struct kc_span){0};
}

static bool has_other_module_id(struct kc_span hit, struct kc_span fresh)
{
    for (struct kc_span id, other;
         (id = find_module_id(fresh)).data && (other = find_module_id(hit)).data;) {
        if (!kc_span_equal(id, other))
            return true;
        fresh = kc_span_skip(fresh, (size_t)(id.data + id.size - fresh.data));
        hit = kc_span_skip(hit, (size_t)(other.data + other.size - hit.data));
    }
    return false;
}

enum kc_likeness kc_compare(const struct kc_comparison *comparison)
{
    struct kc_span hit = comparison->hit, fresh = comparison->fresh;
    if (!hit.data || !fresh.data)
        return KC_LIKENESS_DIFFERENT;
    if (kc_span_equal(hit, fresh))
        return KC_LIKENESS_SAME;
    if (comparison->is_confined)
        return KC_LIKENESS_DIFFERENT;

    KC_BUFFER(masked_hit);
    KC_BUFFER(masked_fresh);
    bool has_pid = has(hit, kc_span_text(PID_PREFIX)) || has(fresh, kc_span_text(PID_PREFIX));
    if (has_pid && copy_masked(&masked_hit, hit) && copy_masked(&masked_fresh, fresh)) {
        hit = kc_buffer_span(&masked_hit);
        fresh = kc_buffer_span(&masked_fresh);
        if (kc_span_equal(hit, fresh))
            return KC_LIKENESS_SAME;
    }
    /* ptxas puts each source's mtime into the line info. */
    bool has_moved = !kc_span_equal(comparison->hit_folders, comparison->fresh_folders);
    if ((has_moved || has_pid || is_cubin(fresh)) && differ_in_debug_info_alone(hit, fresh))
        return KC_LIKENESS_DEBUG_INFO;
    if (names_moved_folder(comparison))
        return KC_LIKENESS_FOLDERS;
    bool is_staged = !has_pid && has(fresh, kc_span_text(TEMPORARY_PREFIX));
    return !is_staged && has_other_module_id(hit, fresh) ? KC_LIKENESS_SYMBOLS
                                                         : KC_LIKENESS_DIFFERENT;
}
