#include "common/cuda/nvrtc_install.h"
#include "common/wire/wire.h"
#include "tests/unit/helpers/unit.h"

#define INSTALL(name) KC_CLEANUP(kc_nvrtc_install_deinit) struct kc_nvrtc_install name = {0}
#define WHEELS "env/lib/python3.12/site-packages/nvidia/"

static void touch(const char *folder, const char *name)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s/%s", folder, name);
    kc_write_text(path.data, "");
}

static void install(const char *folder, unsigned major, unsigned minor)
{
    KC_BUFFER(library);
    KC_BUFFER(builtins);
    kc_buffer_printf(&library, "libnvrtc.so.%u", major);
    kc_buffer_printf(&builtins, "libnvrtc-builtins.so.%u.%u", major, minor);
    touch(folder, library.data);
    touch(folder, builtins.data);
}

/* The folders are relative to the working directory, each followed by a semicolon. */
static void assert_found(const char *place, unsigned version, const char *expected_folders)
{
    INSTALL(found);
    assert_ok(kc_nvrtc_install_find(&found, place));
    assert_int_equal(found.version, version);
    KC_CLEANUP(kc_freep) char *here = getcwd(NULL, 0);
    KC_BUFFER(folders);
    KC_FIELDS_EACH (folder, kc_buffer_span(&found.folders), KC_TAG_FOLDER)
        kc_buffer_printf(&folders, "%s;", folder.data + strlen(here) + 1);
    assert_string_equal(kc_buffer_text(&folders), expected_folders);
}

KC_TEST(a_toolkit_in_a_folder_of_any_name)
{
    install("cuda [é]{a,b}*/lib64", 13, 0);
    touch("cuda [é]{a,b}*/include", "nvrtc.h");
    touch("cuda [é]{a,b}*/include/cccl", "cub");
    assert_found("cuda [é]{a,b}*", 13000, "cuda [é]{a,b}*/include;cuda [é]{a,b}*/include/cccl;");
}

KC_TEST(a_conda_environment)
{
    install("env/lib", 12, 9);
    touch("env/include", "zlib.h");
    touch("env/targets/x86_64-linux/include", "cuda_fp16.h");
    assert_found("env", 12090, "env/targets/x86_64-linux/include;");
}

KC_TEST(debians_packages)
{
    install("usr/lib/x86_64-linux-gnu", 12, 4);
    touch("usr/include", "cuda_fp16.h");
    assert_found("usr", 12040, "usr/include;");
}

KC_TEST(wheels_of_two_major_versions_keep_their_own_headers)
{
    install(WHEELS "cuda_nvrtc/lib", 12, 8);
    touch(WHEELS "cuda_runtime/include", "cuda_fp16.h");
    touch(WHEELS "cuda_cccl/include", "cub");
    install(WHEELS "cu13/lib", 13, 1);
    touch(WHEELS "cu13/include", "cuda_fp16.h");
    assert_found("env", 13010, WHEELS "cu13/include;");
    assert_found(WHEELS "cuda_nvrtc/lib/libnvrtc.so.12", 12080,
                 WHEELS "cuda_cccl/include;" WHEELS "cuda_runtime/include;");
}

KC_TEST(a_link_is_followed_to_its_install)
{
    install("cuda/lib64", 13, 0);
    touch("cuda/include", "nvrtc.h");
    assert_ok(symlink("cuda/lib64/libnvrtc.so.13", "libnvrtc.so"));
    assert_found("libnvrtc.so", 13000, "cuda/include;");
}

KC_TEST(what_is_missing_is_named)
{
    INSTALL(found);
    assert_fails(kc_nvrtc_install_find(&found, "nowhere"), KC_ENOENT, "at nowhere");
    touch("lone", "libnvrtc.so.13");
    touch("lone", "libnvrtc-builtins.so.12.9");
    assert_fails(kc_nvrtc_install_find(&found, "lone/libnvrtc.so.13"), KC_ENOENT, "builtins");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(a_toolkit_in_a_folder_of_any_name),
        KC_IN_FOLDER(a_conda_environment),
        KC_IN_FOLDER(debians_packages),
        KC_IN_FOLDER(wheels_of_two_major_versions_keep_their_own_headers),
        KC_IN_FOLDER(a_link_is_followed_to_its_install),
        KC_IN_FOLDER(what_is_missing_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
