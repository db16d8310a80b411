#include "common/cuda/arch.h"

#include <ctype.h>
#include <elf.h>
#include <stdio.h>
#include <strings.h>

#include "common/base/error.h"

enum {
    LOWEST_ARCH = 10,
    HIGHEST_ARCH = 999,
    CUDA_ABI_WITH_LOW_ARCH_BYTE = 7,
    CUDA_SYMBOL_IS_KERNEL = 0x10, /* in st_other */
};

struct kc_arch kc_arch_of(unsigned number)
{
    struct kc_arch arch = {.number = number};
    snprintf(arch.name, sizeof(arch.name), "sm_%u", number % (HIGHEST_ARCH + 1));
    return arch;
}

int kc_arch_parse(struct kc_arch *out, const char *text)
{
    static const char *const prefixes[] = {"sm_", "sm", "compute_", ""};
    const char *const *prefix = prefixes;
    while (strncasecmp(text, *prefix, strlen(*prefix)) != 0)
        prefix++;

    const char *at = text + strlen(*prefix);
    unsigned number = 0;
    while (isdigit((unsigned char)*at) && number <= HIGHEST_ARCH)
        number = 10 * number + (unsigned)(*at++ - '0');
    if (at[0] == '.' && isdigit((unsigned char)at[1])) {
        number = 10 * number + (unsigned)(at[1] - '0');
        at += 2;
    }
    char suffix = (char)tolower((unsigned char)*at);
    if (suffix != 'a' && suffix != 'f')
        suffix = '\0';
    at += suffix != '\0';
    if (number < LOWEST_ARCH || number > HIGHEST_ARCH || (*at && strcasecmp(at, "+PTX") != 0))
        return kc_fail(KC_EINVAL,
                       "'%s' is not a GPU architecture; write it as sm_90, 9.0 or sm_90a", text);

    *out = kc_arch_of(number);
    out->name[strlen(out->name)] = suffix;
    return 0;
}

/* Copies item `index` of a table in the file, if it lies within it. */
static bool read_item(void *item, size_t size, struct kc_span file, uint64_t table, uint64_t index)
{
    if (table > file.size || index >= (file.size - table) / size)
        return false;
    memcpy(item, file.data + table + index * size, size);
    return true;
}

static bool read_cubin_header(Elf64_Ehdr *header, struct kc_span cubin)
{
    return read_item(header, sizeof(*header), cubin, 0, 0) &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_machine == EM_CUDA;
}

unsigned kc_cubin_arch(struct kc_span cubin)
{
    Elf64_Ehdr header;
    if (!read_cubin_header(&header, cubin))
        return 0;
    unsigned shift = header.e_ident[EI_ABIVERSION] <= CUDA_ABI_WITH_LOW_ARCH_BYTE ? 0 : 8;
    return header.e_flags >> shift & 0xff;
}

bool kc_cubin_has_kernel(struct kc_span cubin)
{
    Elf64_Ehdr header;
    Elf64_Shdr section;
    Elf64_Sym symbol;
    if (!read_cubin_header(&header, cubin))
        return false;
    for (size_t i = 0; read_item(&section, sizeof(section), cubin, header.e_shoff, i); i++) {
        if (section.sh_type != SHT_SYMTAB)
            continue;
        for (size_t j = 0; j < section.sh_size / sizeof(symbol) &&
                           read_item(&symbol, sizeof(symbol), cubin, section.sh_offset, j);
             j++)
            if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
                symbol.st_other & CUDA_SYMBOL_IS_KERNEL)
                return true;
        break;
    }
    return false;
}
