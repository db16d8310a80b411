/* kerncache run: becomes a command, with the hooks in its environment and so in its children's. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "client/cli/base/python.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/supervisor.h"
#include "client/cli/warm/prefetch.h"
#include "client/cli/warm/task.h"
#include "client/interposer/static_tls.h"
#include "client/lib/base/audit_list.h"
#include "client/lib/base/disabled_hooks.h"
#include "client/lib/files/job_folders.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "common/fs/paths.h"

/* As a shell has them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/* Puts a path first in a list with colons, unless an outer `kerncache run` has added it. */
static int prepend(const char *variable, const char *path)
{
    if (strchr(path, ':'))
        return kc_fail(KC_EIO, "%s cannot hold %s, which has a colon in it", variable, path);
    const char *list = getenv(variable);
    const char *rest = list ? kc_text_after(list, path) : NULL;
    if (rest && (*rest == ':' || !*rest))
        return 0;

    KC_BUFFER(value);
    kc_buffer_printf(&value, "%s%s%s", path, list && *list ? ":" : "", list ? list : "");
    return value.failed || setenv(variable, value.data, true) < 0 ? kc_fail_memory() : 0;
}

static int add_interposer(void)
{
    KC_BUFFER(found);
    char real[PATH_MAX];
    if (kc_path_find_program(&found, "../lib/" KC_AUDIT_LIBRARY) < 0)
        return kc_fail(KC_ENOENT, KC_AUDIT_LIBRARY " is not in lib beside this command");
    if (!realpath(found.data, real))
        return kc_fail(KC_EIO, "cannot find %s: %m", found.data);

    char tunable[64];
    snprintf(tunable, sizeof(tunable), KC_TLS_TUNABLE "%d", KC_TLS_SPARE_BYTES);
    int rc = prepend("GLIBC_TUNABLES", tunable);
    if (rc < 0 || (rc = prepend("LD_AUDIT", real)) < 0 || kc_disabled_hooks() & KC_HOOK_NVRTC)
        return rc;

    /* Their own caches would hide requests from a recording, and CuPy's serves old code. */
    if (setenv("CUPY_CACHE_IN_MEMORY", "1", true) < 0 ||
        setenv("USE_PYTORCH_KERNEL_CACHE", "0", false) < 0)
        return kc_fail_memory();
    return 0;
}

static int add_python_hook(void)
{
    KC_BUFFER(hook);
    int rc = kc_cli_find_python_package(&hook);
    kc_buffer_append(&hook, kc_span_text("/_startup"));
    return rc < 0 || (rc = kc_buffer_check(&hook)) < 0 ? rc : prepend("PYTHONPATH", hook.data);
}

/* The command runs whatever becomes of this. If both parts fail, one reason is enough. */
static void add_hooks(void)
{
    bool has_python = add_python_hook() == 0;
    KC_BUFFER(reason);
    kc_buffer_append(&reason, kc_span_text(kc_error_message()));
    bool has_nvrtc = add_interposer() == 0;
    const char *what = has_python  ? "NVRTC runs"
                       : has_nvrtc ? "PyTorch extensions are built"
                                   : "the command runs";
    if (!has_python || !has_nvrtc)
        fprintf(stderr, "kerncache: %s uncached: %s\n", what,
                has_python ? kc_error_message() : kc_buffer_text(&reason));
}

static int parse_jobs(int *out, const char *text)
{
    uint64_t jobs;
    if (kc_parse_count(&jobs, text) < 0 || jobs > KC_MAX_WARM_JOBS)
        return kc_fail(KC_EINVAL, "--prefetch takes 0 to %d, not '%s'", KC_MAX_WARM_JOBS, text);
    *out = (int)jobs;
    return 0;
}

int kc_cli_run(int argc, char **argv)
{
    static const struct option options[] = {{"record", required_argument, NULL, 'r'},
                                            {"prefetch", required_argument, NULL, 'p'},
                                            {"summary", no_argument, NULL, 's'},
                                            {"recheck", no_argument, NULL, 'c'},
                                            {0}};
    const char *manifest = NULL;
    bool wants_summary = false, rechecks = false;
    int prefetch_jobs = KC_PREFETCH_ON_IDLE_CORES;
    for (int option; (option = kc_cli_next_option(argc, argv, "+", options)) >= 0;) {
        if (option == 'r')
            manifest = optarg;
        if (option == 'p' && parse_jobs(&prefetch_jobs, optarg) < 0)
            return kc_cli_exit(KC_EINVAL);
        wants_summary |= option == 's' || option == 'c';
        rechecks |= option == 'c';
    }
    if (optind == argc)
        return kc_cli_exit(
            kc_fail(KC_EINVAL, "run needs a command, as in: run -- python train.py"));
    if (manifest && kc_disabled_hooks() != KC_HOOK_ALL)
        kc_prefetch_start(manifest, prefetch_jobs); /* first, so that it runs without the hooks */
    if (kc_disabled_hooks() != KC_HOOK_ALL)
        add_hooks();
    int rc = kc_job_begin();
    if (rc == 0 && (manifest || wants_summary))
        rc = kc_cli_supervise(manifest, wants_summary, rechecks);
    if (rc < 0)
        return kc_cli_exit(rc);

    execvp(argv[optind], argv + optind);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    kc_cli_exit(kc_fail(KC_EIO, "cannot run %s: %m", argv[optind]));
    return status;
}
