#include "client/lib/gpu/gpu.h"

#include <sys/socket.h>

#include "client/lib/base/process.h"
#include "client/lib/gpu/driver.h"
#include "common/base/error.h"

#define HOW_TO_NAME_ONE "name an architecture, as in --arch sm_90 or KERNCACHE_ARCH=sm_90"

static unsigned arch_of_context(void)
{
    const struct kc_driver *driver = kc_driver_get(false);
    int device;
    return driver && driver->cuCtxGetDevice(&device) == 0 ? kc_driver_arch(driver, device) : 0;
}

/* It prints one line with the architectures, or nothing. */
static int ask_helper(struct kc_buffer *lines)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return kc_fail(KC_EIO, "cannot look for GPUs: %m");
    KC_CLEANUP(kc_closep) int fd = fds[0];
    pid_t pid;
    int rc = kc_process_spawn(&pid, (char *[]){"kerncache-gpus", NULL}, environ, fds[1], false);
    if (rc == 0)
        kc_process_reap(pid);
    shutdown(fds[1], SHUT_RDWR); /* also for any fork of this process that holds it */
    close(fds[1]);
    return rc < 0 ? rc : kc_buffer_read(lines, fd, 4096);
}

static int arch_of_visible_gpus(struct kc_arch *out, const char *visible)
{
    KC_BUFFER(lines);
    int rc = ask_helper(&lines);
    if (rc < 0)
        return rc;
    if (lines.size == 0 && visible)
        return kc_fail(KC_EARCH,
                       "no GPU is visible (CUDA_VISIBLE_DEVICES is '%s'); " HOW_TO_NAME_ONE,
                       visible);
    if (lines.size == 0)
        return kc_fail(KC_EARCH, "no GPU was found; " HOW_TO_NAME_ONE);
    kc_buffer_truncate(&lines, lines.size - 1);
    if (strchr(lines.data, ','))
        return kc_fail(KC_EARCH,
                       "the visible GPUs differ (%s) and no CUDA context is current; choose one "
                       "with CUDA_VISIBLE_DEVICES, or " HOW_TO_NAME_ONE,
                       lines.data);
    return kc_arch_parse(out, lines.data);
}

int kc_gpu_default_arch(struct kc_arch *out)
{
    static struct kc_arch known;
    static struct kc_buffer known_for;

    const char *named = getenv("KERNCACHE_ARCH");
    if (named && *named) {
        int rc = kc_arch_parse(out, named);
        return rc < 0 ? kc_fail(rc, "KERNCACHE_ARCH: %s", kc_error_message()) : 0;
    }
    unsigned number = arch_of_context();
    if (number) {
        *out = kc_arch_of(number);
        return 0;
    }

    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *order = getenv("CUDA_DEVICE_ORDER");
    KC_BUFFER(setting);
    kc_buffer_printf(&setting, "%s %s", visible ? visible : "all", order ? order : "");
    kc_process_lock();
    struct kc_arch arch = kc_span_equal(kc_buffer_span(&setting), kc_buffer_span(&known_for))
                              ? known
                              : (struct kc_arch){0};
    kc_process_unlock();
    if (!arch.number) {
        int rc = arch_of_visible_gpus(&arch, visible);
        if (rc < 0)
            return rc;
        kc_process_lock();
        kc_buffer_deinit(&known_for);
        known_for = kc_buffer_move(&setting);
        known = arch;
        kc_process_unlock();
    }
    *out = arch;
    return 0;
}

unsigned kc_gpu_driver_version(void)
{
    const struct kc_driver *driver = kc_driver_get(true);
    int version;
    return driver && driver->cuDriverGetVersion(&version) == 0 ? (unsigned)version : 0;
}
