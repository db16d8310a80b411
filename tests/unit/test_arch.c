#include <elf.h>

#include "common/cuda/arch.h"
#include "tests/unit/helpers/unit.h"

KC_TEST(every_spelling_gives_one_name)
{
    static const struct {
        const char *text, *name;
        unsigned number;
    } spellings[] = {
        {"sm_90", "sm_90", 90},   {"9.0", "sm_90", 90},        {"90", "sm_90", 90},
        {"SM90", "sm_90", 90},    {"compute_90", "sm_90", 90}, {"sm_90a", "sm_90a", 90},
        {"9.0A", "sm_90a", 90},   {"12.1", "sm_121", 121},     {"100f", "sm_100f", 100},
        {"9.0+PTX", "sm_90", 90}, {"9.0a+ptx", "sm_90a", 90}};
    for (size_t i = 0; i < KC_COUNT(spellings); i++) {
        struct kc_arch arch;
        assert_ok(kc_arch_parse(&arch, spellings[i].text));
        assert_string_equal(arch.name, spellings[i].name);
        assert_int_equal(arch.number, spellings[i].number);
    }
}

KC_TEST(other_text_is_refused_with_an_example)
{
    static const char *const texts[] = {"",        "sm_",  "9",     "9.",   "9.00", "sm_90b",
                                        "sm_90aa", "H100", "80,90", "9.0+", "+PTX", "4294967386"};
    struct kc_arch arch;
    for (size_t i = 0; i < KC_COUNT(texts); i++)
        assert_fails(kc_arch_parse(&arch, texts[i]), KC_EINVAL, "write it as sm_90");
}

struct cubin {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    Elf64_Sym symbol;
};

static const struct cubin sample = {
    .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', [EI_ABIVERSION] = 7},
               .e_machine = EM_CUDA,
               .e_flags = 0x5a50,
               .e_shoff = offsetof(struct cubin, section),
               .e_shnum = 1},
    .section = {.sh_type = SHT_SYMTAB,
                .sh_offset = offsetof(struct cubin, symbol),
                .sh_size = sizeof(Elf64_Sym)},
    .symbol = {.st_info = STT_FUNC, .st_other = 0x10},
};

KC_TEST(the_architecture_lies_where_the_abi_version_says)
{
    struct cubin cubin = sample;
    assert_int_equal(kc_cubin_arch(KC_SPAN_OF(cubin)), 80);
    cubin.header.e_ident[EI_ABIVERSION] = 8;
    assert_int_equal(kc_cubin_arch(KC_SPAN_OF(cubin)), 90);
    cubin.header.e_machine = EM_X86_64;
    assert_int_equal(kc_cubin_arch(KC_SPAN_OF(cubin)), 0);
}

KC_TEST(only_a_whole_global_function_is_a_kernel)
{
    struct cubin cubin = sample;
    assert_true(kc_cubin_has_kernel(KC_SPAN_OF(cubin)));
    for (size_t size = 0; size < sizeof(cubin); size++)
        assert_false(kc_cubin_has_kernel(KC_SPAN(&cubin, size)));
    cubin.symbol.st_other = 0;
    assert_false(kc_cubin_has_kernel(KC_SPAN_OF(cubin)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_one_name),
        cmocka_unit_test(other_text_is_refused_with_an_example),
        cmocka_unit_test(the_architecture_lies_where_the_abi_version_says),
        cmocka_unit_test(only_a_whole_global_function_is_a_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
