#include "common/fs/resources.h"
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

static struct kc_memory memory_of(const char *membership)
{
    struct kc_memory memory = {.limit_bytes = 9000, .free_bytes = 8000};
    kc_memory_apply_cgroups(&memory, membership, "root");
    return memory;
}

KC_TEST(the_page_cache_counts_as_free)
{
    kc_write_text("root/job/memory.max", "5000\n");
    kc_write_text("root/job/memory.stat", "anon 1000\nfile 3500\nshmem 200\nanon_thp 7\n");
    assert_int_equal(memory_of("0::/job\n").free_bytes, 3800);

    kc_write_text("root/memory/job/memory.limit_in_bytes", "5000\n");
    kc_write_text("root/memory/job/memory.stat",
                  "cache 9\nrss 9\nshmem 9\ntotal_cache 3500\ntotal_rss 1000\ntotal_shmem 300\n");
    assert_int_equal(memory_of("4:memory:/job\n").free_bytes, 3700);
}

KC_TEST(cgroups_under_one_limit_share_it)
{
    kc_write_text("root/job/memory.max", "5000\n");
    kc_write_text("root/job/memory.stat", "anon 4500\n");
    kc_write_text("root/job/free/memory.max", "max\n");
    kc_write_text("root/job/equal/memory.max", "5000\n");
    kc_write_text("root/job/small/memory.max", "2000\n");
    uint64_t job = memory_of("0::/job\n").cgroup;
    assert_int_equal(memory_of("0::/job/free\n").cgroup, job);
    assert_int_equal(memory_of("0::/job/equal\n").cgroup, job);

    struct kc_memory small = memory_of("0::/job/small\n");
    assert_int_not_equal(small.cgroup, job);
    assert_int_equal(small.limit_bytes, 2000);
    assert_int_equal(small.free_bytes, 500);
}

KC_TEST(without_a_limit_the_node_counts)
{
    kc_write_text("root/memory/job/memory.limit_in_bytes", "9223372036854771712\n");
    struct kc_memory memory = memory_of("4:memory:/job\n");
    assert_int_equal(memory.cgroup, 0);
    assert_int_equal(memory.limit_bytes, 9000);
    assert_int_equal(memory.free_bytes, 8000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(the_tightest_enclosing_cgroup_counts),
        KC_IN_FOLDER(a_container_finds_its_limits_at_the_root),
        KC_IN_FOLDER(version_1_has_a_mount_for_each_controller),
        KC_IN_FOLDER(the_page_cache_counts_as_free),
        KC_IN_FOLDER(cgroups_under_one_limit_share_it),
        KC_IN_FOLDER(without_a_limit_the_node_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
