#include "daemon/base/resources.h"
#include "tests/unit/helpers/unit.h"

static void assert_cut_to(const char *membership, uint64_t cores, uint64_t memory_bytes)
{
    struct kc_resources resources = {.cores = 64, .memory_bytes = 9000};
    kc_resources_apply_cgroups(&resources, membership, "root");
    assert_int_equal(resources.cores, cores);
    assert_int_equal(resources.memory_bytes, memory_bytes);
}

KC_TEST(the_tightest_enclosing_cgroup_counts)
{
    kc_write_text("root/slice/cpu.max", "250000 100000\n");
    kc_write_text("root/slice/memory.max", "5000\n");
    kc_write_text("root/slice/a:b/cpu.max", "max 100000\n");
    kc_write_text("root/slice/a:b/memory.max", "max\n");
    kc_write_text("root/slice/a:b/memory.high", "4000\n");
    assert_cut_to("0::/slice/a:b\n", 3, 4000);
    assert_cut_to("0::/elsewhere\n", 64, 9000);
}

KC_TEST(a_container_finds_its_limits_at_the_root)
{
    kc_write_text("root/cpu.max", "50000 100000\n");
    assert_cut_to("0::/\n", 1, 9000);
}

KC_TEST(version_1_has_a_mount_for_each_controller)
{
    kc_write_text("root/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    kc_write_text("root/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    kc_write_text("root/cpu,cpuacct/job/cpu.cfs_quota_us", "800000\n");
    kc_write_text("root/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    kc_write_text("root/memory/job/memory.limit_in_bytes", "7000\n");
    assert_cut_to("4:memory:/job\n3:cpu,cpuacct:/job\nnonsense\n", 8, 7000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(the_tightest_enclosing_cgroup_counts),
        KC_IN_FOLDER(a_container_finds_its_limits_at_the_root),
        KC_IN_FOLDER(version_1_has_a_mount_for_each_controller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
