#include "client/interposer/exports.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

static void *find_table(const struct link_map *library, long tag)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != tag)
            continue;
        /* The loader has made it absolute, unless the dynamic section is read-only. */
        ElfW(Addr) address = entry->d_un.d_ptr;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        return (void *)(address < library->l_addr ? library->l_addr + address : address);
    }
    return NULL;
}

static bool defines(const ElfW(Sym) * symbol, const char *names, const char *name)
{
    return symbol->st_shndx != SHN_UNDEF && strcmp(names + symbol->st_name, name) == 0;
}

static ElfW(Sym) * find_symbol(const struct link_map *library, const char *name)
{
    ElfW(Sym) *symbols = find_table(library, DT_SYMTAB);
    const char *names = find_table(library, DT_STRTAB);
    const struct {
        uint32_t bucket_count, first_hashed, bloom_size, bloom_shift;
        ElfW(Addr) bloom[];
    } *gnu = find_table(library, DT_GNU_HASH);
    if (!symbols || !names)
        return NULL;
    if (!gnu) {
        const uint32_t *old_hash = find_table(library, DT_HASH); /* whose second word is a count */
        for (uint32_t i = 0; old_hash && i < old_hash[1]; i++)
            if (defines(&symbols[i], names, name))
                return &symbols[i];
        return NULL;
    }

    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    const uint32_t *buckets = (const uint32_t *)(gnu->bloom + gnu->bloom_size);
    const uint32_t *chains = buckets + gnu->bucket_count;
    for (uint32_t i = gnu->bucket_count ? buckets[hash % gnu->bucket_count] : 0; i > 0; i++) {
        if (defines(&symbols[i], names, name))
            return &symbols[i];
        if (chains[i - gnu->first_hashed] & 1) /* the last of its bucket */
            break;
    }
    return NULL;
}

void *kc_exports_find(const struct link_map *library, const char *name)
{
    const ElfW(Sym) *symbol = find_symbol(library, name);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return symbol ? (void *)(library->l_addr + symbol->st_value) : NULL;
}

/* The protection of the segment that holds `address`, or PROT_NONE. */
static int find_protection(int fd, ElfW(Addr) address)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
        return PROT_NONE;
    for (size_t i = 0; i < header.e_phnum; i++) {
        off_t offset = (off_t)(header.e_phoff + i * sizeof(segment));
        if (pread(fd, &segment, sizeof(segment), offset) == sizeof(segment) &&
            segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz)
            return PROT_READ | (segment.p_flags & PF_W ? PROT_WRITE : 0) |
                   (segment.p_flags & PF_X ? PROT_EXEC : 0);
    }
    return PROT_NONE;
}

bool kc_exports_redirect(const struct link_map *library, int fd,
                         const struct kc_redirection *redirections, size_t count,
                         ElfW(Addr) * originals)
{
    ElfW(Sym) *symbols = find_table(library, DT_SYMTAB);
    ElfW(Sym) *end = symbols;
    for (size_t i = 0; i < count; i++) {
        ElfW(Sym) *symbol = find_symbol(library, redirections[i].name);
        if (symbol && symbol >= end)
            end = symbol + 1;
    }
    int protection = find_protection(fd, (ElfW(Addr))symbols - library->l_addr);
    if (end == symbols || protection == PROT_NONE)
        return false;

    /* The pages stay executable, so a policy against writable code makes this fail. */
    char *pages = (char *)symbols - (ElfW(Addr))symbols % getauxval(AT_PAGESZ);
    size_t size = (size_t)((char *)end - pages);
    if (mprotect(pages, size, protection | PROT_WRITE) < 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        ElfW(Sym) *symbol = find_symbol(library, redirections[i].name);
        originals[i] = symbol ? library->l_addr + symbol->st_value : 0;
        if (symbol)
            symbol->st_value = (ElfW(Addr))redirections[i].replacement - library->l_addr;
    }
    mprotect(pages, size, protection);
    return true;
}
