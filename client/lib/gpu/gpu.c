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

/* Appends the helper's line without its end. It is asked once for each choice of GPUs. */
static int list_visible_gpus(struct kc_buffer *out)
{
    static struct kc_buffer known, known_for;

    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *order = getenv("CUDA_DEVICE_ORDER");
    KC_BUFFER(setting);
    kc_buffer_printf(&setting, "%s %s", visible ? visible : "all", order ? order : "");
    kc_process_lock();
    if (kc_span_equal(kc_buffer_span(&setting), kc_buffer_span(&known_for)))
        kc_buffer_append(out, kc_buffer_span(&known));
    kc_process_unlock();
    if (out->size > 0)
        return 0;

    KC_BUFFER(line);
    int rc = ask_helper(&line);
    if (rc < 0)
        return rc;
    if (line.size == 0 && visible)
        return kc_fail(KC_EARCH,
                       "no GPU is visible (CUDA_VISIBLE_DEVICES is '%s'); " HOW_TO_NAME_ONE,
                       visible);
    if (line.size == 0)
        return kc_fail(KC_EARCH, "no GPU was found; " HOW_TO_NAME_ONE);
    kc_buffer_truncate(&line, line.size - 1);
    kc_buffer_append(out, kc_buffer_span(&line));

    kc_process_lock();
    kc_buffer_deinit(&known);
    kc_buffer_deinit(&known_for);
    known = kc_buffer_move(&line);
    known_for = kc_buffer_move(&setting);
    kc_process_unlock();
    return kc_buffer_check(out);
}

/* `out` stays zeroed if the variable is not set. */
static int arch_of_variable(struct kc_arch *out)
{
    const char *named = getenv("KERNCACHE_ARCH");
    int rc = named && *named ? kc_arch_parse(out, named) : 0;
    return rc < 0 ? kc_fail(rc, "KERNCACHE_ARCH: %s", kc_error_message()) : 0;
}

int kc_gpu_visible_archs(struct kc_buffer *out)
{
    struct kc_arch named = {0};
    int rc = list_visible_gpus(out);
    if (rc != KC_EARCH || arch_of_variable(&named) < 0 || !named.number)
        return rc;
    kc_buffer_append(out, kc_span_text(named.name));
    return kc_buffer_check(out);
}

int kc_gpu_default_arch(struct kc_arch *out)
{
    struct kc_arch arch = {0};
    int rc = arch_of_variable(&arch);
    unsigned current = rc < 0 || arch.number ? 0 : arch_of_context();
    if (current || arch.number)
        *out = current ? kc_arch_of(current) : arch;
    KC_BUFFER(visible);
    if (rc < 0 || current || arch.number || (rc = list_visible_gpus(&visible)) < 0)
        return rc;
    if (strchr(visible.data, ','))
        return kc_fail(KC_EARCH,
                       "the visible GPUs differ (%s) and no CUDA context is current; choose one "
                       "with CUDA_VISIBLE_DEVICES, or " HOW_TO_NAME_ONE,
                       visible.data);
    return kc_arch_parse(out, visible.data);
}

unsigned kc_gpu_driver_version(void)
{
    const struct kc_driver *driver = kc_driver_get(true);
    int version;
    return driver && driver->cuDriverGetVersion(&version) == 0 ? (unsigned)version : 0;
}
