#include "common/wire/wire.h"
#include "daemon/nvrtc/local_files.h"
#include "tests/unit/helpers/unit.h"

static void assert_resolves(const char *fixed_path, const char *expected)
{
    KC_BUFFER(folders);
    kc_put_text(&folders, KC_TAG_FOLDER, "/cuda/include");
    kc_put_text(&folders, KC_TAG_FOLDER, "/cccl");
    KC_BUFFER(real);
    bool inside = kc_toolkit_resolve(&real, kc_buffer_span(&folders), fixed_path);
    assert_string_equal(inside ? real.data : "outside", expected);
}

KC_TEST(a_toolkit_path_stays_within_its_folder)
{
    assert_resolves(KC_FIXED_TOOLKIT "0/cuda_fp16.h", "/cuda/include/cuda_fp16.h");
    assert_resolves(KC_FIXED_TOOLKIT "1//cub/./block/../util.cuh", "/cccl/cub/util.cuh");
    assert_resolves(KC_FIXED_TOOLKIT "0/../secret", "outside");
    assert_resolves(KC_FIXED_TOOLKIT "0/a/../../include/b", "outside");
    assert_resolves(KC_FIXED_TOOLKIT "0-secret", "outside");
    assert_resolves(KC_FIXED_TOOLKIT "2/a.h", "outside");
    assert_resolves(KC_FIXED_TOOLKIT "18446744073709551616/a.h", "outside");
    assert_resolves("/cuda/include/cuda_fp16.h", "outside");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_toolkit_path_stays_within_its_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
