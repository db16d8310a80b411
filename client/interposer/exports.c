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

/* Only the hash tables tell where the symbols end. */
static size_t count_symbols(const struct link_map *library)
{
    const uint32_t *hash = find_table(library, DT_HASH);
    if (hash)
        return hash[1];

    const struct {
        uint32_t bucket_count, first_hashed, bloom_size, bloom_shift;
        ElfW(Addr) bloom[];
    } *gnu = find_table(library, DT_GNU_HASH);
    if (!gnu)
        return 0;
    const uint32_t *buckets = (const uint32_t *)(gnu->bloom + gnu->bloom_size);
    const uint32_t *chains = buckets + gnu->bucket_count;
    uint32_t last = 0;
    for (uint32_t i = 0; i < gnu->bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    if (last < gnu->first_hashed)
        return 0;
    while (!(chains[last - gnu->first_hashed] & 1))
        last++;
    return last + 1;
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
    const char *names = find_table(library, DT_STRTAB);
    size_t symbol_count = count_symbols(library);
    int protection = find_protection(fd, (ElfW(Addr))symbols - library->l_addr);
    if (!symbols || !names || protection == PROT_NONE)
        return false;

    /* The pages stay executable, so a policy against writable code makes this fail. */
    char *pages = (char *)symbols - (ElfW(Addr))symbols % getauxval(AT_PAGESZ);
    size_t size = (size_t)((char *)(symbols + symbol_count) - pages);
    if (mprotect(pages, size, protection | PROT_WRITE) < 0)
        return false;

    bool found = false;
    for (size_t i = 0; i < count; i++) {
        originals[i] = 0;
        for (ElfW(Sym) *symbol = symbols; symbol < symbols + symbol_count; symbol++) {
            if (symbol->st_shndx == SHN_UNDEF ||
                strcmp(names + symbol->st_name, redirections[i].name) != 0)
                continue;
            originals[i] = library->l_addr + symbol->st_value;
            symbol->st_value = (ElfW(Addr))redirections[i].replacement - library->l_addr;
            found = true;
            break;
        }
    }
    mprotect(pages, size, protection);
    return found;
}
