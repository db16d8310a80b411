/*
 * kerncache-worker LIBRARY BUILTINS [MEMORY_BYTES], with a socket as standard input.
 *
 * It loads one NVRTC and says READY. For the daemon it then forks a worker for each compile. Given
 * a memory limit, it compiles once itself, for a client that builds under a lease. Exit status 0
 * without an answer means that NVRTC's files have changed.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>

#include "common/base/descriptors.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "common/wire/link.h"
#include "common/wire/worker_exit.h"
#include "daemon/worker/compile.h"
#include "daemon/worker/pages.h"
#include "daemon/worker/sandbox.h"
#include "daemon/worker/zygote.h"

/* NVRTC reads variables of its own, and a fresh build is one without them. */
static void fix_environment(void)
{
    prctl(PR_SET_NAME, KC_WORKER_PROGRAM);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    clearenv();
    setenv("TZ", "UTC0", 1);
    tzset();
}

int main(int argc, char **argv)
{
    uint64_t memory_bytes = 0;
    if (argc < 3 || argc > 4 || (argc == 4 && kc_parse_count(&memory_bytes, argv[3]) < 0)) {
        fputs(KC_WORKER_PROGRAM " is started by kerncached and libkerncache\n", stderr);
        return 2;
    }
    kc_close_inherited(); /* the sandbox would let a compile write to them */
    fix_environment();
    kc_pages_keep_freed();

    struct kc_link link = {.fd = STDIN_FILENO};
    struct kc_nvrtc nvrtc;
    KC_BUFFER(filter);
    KC_BUFFER(ready);
    int rc = kc_sandbox_prepare(&filter);
    if (rc == 0)
        rc = kc_nvrtc_load(&nvrtc, &ready, argv[1], argv[2]);
    if (rc == 0 && !kc_nvrtc_is_unchanged(kc_buffer_span(&ready)))
        _exit(0);
    if (rc == 0 && memory_bytes == 0)
        kc_put_number(&ready, KC_TAG_PCH, kc_pch_reserve_heap(&nvrtc));
    if (rc == 0)
        rc = kc_link_send_fields(&link, KC_MSG_READY, &ready);

    if (rc == 0 && memory_bytes > 0)
        kc_worker_run(&nvrtc, link.fd, kc_buffer_span(&filter), memory_bytes, NULL);
    if (rc == 0)
        rc = kc_zygote_run(&link, &nvrtc, kc_buffer_span(&ready), kc_buffer_span(&filter));
    if (rc < 0) {
        KC_BUFFER(error);
        kc_put_error(&error, rc, kc_error_message());
        kc_link_send_fields(&link, KC_MSG_ERROR, &error);
    }
    _exit(rc < 0);
}
