#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/worker/sandbox.h"
#include "tests/unit/helpers/unit.h"

/* Runs in a confined child, and passes if that gives 0. No sanitizer's exit work can run there. */
static void assert_when_confined(int (*trial)(void))
{
    KC_BUFFER(filter);
    assert_ok(kc_sandbox_prepare(&filter));
    pid_t child = fork();
    if (child == 0)
        syscall(SYS_exit_group,
                kc_sandbox_enter(kc_buffer_span(&filter), 64 << 20) < 0 ? 99 : trial());
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 0);
}

/* With these arguments the kernel itself would do nothing, or give another error. */
static int first_call_that_gets_through(void)
{
    static const long calls[] = {SYS_openat,         SYS_newfstatat,
                                 SYS_statx,          SYS_readlinkat,
                                 SYS_mkdirat,        SYS_unlinkat,
                                 SYS_chdir,          SYS_socket,
                                 SYS_connect,        SYS_execve,
                                 SYS_io_uring_setup, SYS_setrlimit,
                                 SYS_tgkill,         435 /* clone3 */};
    for (size_t i = 0; i < KC_COUNT(calls); i++)
        if (syscall(calls[i], -1L, NULL, NULL, NULL, NULL) >= 0 || errno != ENOSYS)
            return (int)i + 1;
    return 0;
}

KC_TEST(there_is_no_file_system_network_or_other_process)
{
    assert_when_confined(first_call_that_gets_through);
}

static bool can_map(size_t size)
{
    return syscall(SYS_mmap, NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != -1;
}

static int overstep_memory(void)
{
    return !can_map(32 << 20) || can_map(64 << 20);
}

KC_TEST(memory_is_limited)
{
    assert_when_confined(overstep_memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(there_is_no_file_system_network_or_other_process),
        cmocka_unit_test(memory_is_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
