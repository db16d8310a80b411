/* Calls getppid() through its PLT, and says whether the slot for it leads straight there. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void report_binding(void);

static ElfW(Addr) find_entry(long tag)
{
    const ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_un.d_ptr;
}

/* NOLINTBEGIN(performance-no-int-to-ptr) */
static const char *describe_slot(void)
{
    const ElfW(Rela) *relocations = (const void *)find_entry(DT_JMPREL);
    const ElfW(Sym) *symbols = (const void *)find_entry(DT_SYMTAB);
    const char *names = (const char *)find_entry(DT_STRTAB);
    Dl_info self;
    dladdr(_DYNAMIC, &self);
    for (size_t i = 0; i < find_entry(DT_PLTRELSZ) / sizeof(*relocations); i++) {
        void **slot = (void **)((char *)self.dli_fbase + relocations[i].r_offset);
        if (strcmp(names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name, "getppid") == 0)
            return *slot == dlsym(RTLD_DEFAULT, "getppid") ? "bound" : "unbound";
    }
    return "absent";
}
/* NOLINTEND(performance-no-int-to-ptr) */

void report_binding(void)
{
    const char *before = describe_slot();
    getppid();
    printf("%s, then %s\n", before, describe_slot());
}

/* Given this file as a library, it reports for that too, which it opens twice. */
int main(int argc, char **argv)
{
    report_binding();
    for (int round = 0; argc > 1 && round < 2; round++) {
        void *library = dlopen(argv[1], RTLD_LAZY);
        ((void (*)(void))dlsym(library, "report_binding"))();
        dlclose(library);
    }
    return 0;
}
