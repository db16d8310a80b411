/* Runs a program under kerncache-observe, to learn what it reads, writes and prints. */
#pragma once

#include "client/lib/arguments/stage_options.h"
#include "client/lib/base/deadline.h"
#include "client/lib/base/stream.h"

struct kc_program {
    const char *const *argv;
    const char *const *envp; /* all of its environment, but for TMPDIR and our LD_AUDIT */
    const char *folder;      /* its working folder */

    /*
     * Its TMPDIR. Nothing under it is traced or reported, but what a link there leads to is. Only
     * links in its folder `precompiled` are not followed: they are for precompiled headers, whose
     * sources the caller notes instead.
     */
    const char *scratch;

    /*
     * The files that it is meant to make, absolute or relative to `folder`; NULL-terminated, or
     * NULL. It may stat or remove one before it makes it anew, and not depend on what was there.
     */
    const char *const *outputs;

    /*
     * It runs as this process's own child would: in its process group, with its standard input and
     * its other inheritable descriptors, make's jobserver among them. If it reads any but the
     * jobserver, nothing is cached. Otherwise it has /dev/null and a process group of its own.
     */
    bool inherits;

    bool needs_trace; /* where nothing can observe it, it is not run, and that is KC_EDENIED */

    const struct kc_stage_options *stages; /* to run those of nvcc in its place, or NULL */

    /* Its standard error is a terminal like this process's, so that its messages have colours. */
    bool has_terminal;

    /* For a run that is not traced: the lease with which it is canceled, or NULL. */
    struct kc_lease *untraced_lease;

    /*
     * For kc_lease_run(): both streams go to `errors` in the order written, that log is cached even
     * if it is cut short, and `written` stays empty.
     */
    bool log_only;

    /* Gets each path in the lease's place, to note it as it sees fit. Or NULL. */
    void (*note)(void *context, const char *path);
    void *context;
};

/* Zeroed is empty. `written` and `programs` stay so if the program was not observed. */
struct kc_observation {
    int wait_status;
    bool is_cut_short;               /* a stream went past the limit, as `errors` says */
    bool was_staged;                 /* the stages of nvcc were run in its place */
    bool used_date;                  /* a preprocessor expanded __DATE__ or its like */
    struct kc_buffer output, errors; /* standard output and standard error, byte for byte */

    /*
     * PATH fields: the files outside `scratch` that it left made, changed or removed, by their real
     * paths. A file that it only appended to is a log of the run, and is not among them.
     */
    struct kc_buffer written;

    /* PATH fields: the real path of each program and script that it executed, once. */
    struct kc_buffer programs;
};

void kc_observation_deinit(struct kc_observation *observation);

/*
 * Runs a program to its end, and notes in the lease every path that it asks for. A failing program
 * is no error: see `wait_status`. One that cannot be observed still runs, and marks the lease
 * uncacheable. With a NULL lease it runs unobserved. Several threads may call this at once, on one
 * lease too, each with a deadline of its own.
 */
int kc_observe(struct kc_observation *out, const struct kc_program *program, struct kc_lease *lease,
               struct kc_deadline *deadline);

/* 0 for a success, else KC_EBUILD or KC_ECRASH with the log. It takes any NUL out of the log. */
int kc_check_exit(int wait_status, const char *program, struct kc_buffer *log);
