/*
 * When the sources of one target have a missing header precompiled, by KC_PRECOMPILE_PROGRAM.
 *
 * That takes a little longer than one source. So if sources are queued for a job slot, it starts at
 * once, at the job's priority, and they wait for it. If none is, only later targets can gain: it
 * starts after the compile, at the lowest priority.
 */
#pragma once

#include <pthread.h>

#include "client/lib/base/deadline.h"
#include "client/lib/command/header_command.h"

#define KC_PRECOMPILE_PROGRAM "kerncache-precompile"
#define KC_PRECOMPILE_URGENT "urgent" /* its first argument, or else the next */
#define KC_PRECOMPILE_IDLE "idle"

/* The threads of a target share it. */
struct kc_precompiler {
    const char *header;                                       /* NULL if none is to be used */
    const struct kc_command *first_queued, *last_queued_user; /* the latter may be NULL */
    bool has_spare_core;

    pthread_mutex_t lock;
    bool has_started;
    int fd; /* hangs up when an urgent one ends, or is -1 */
};

/* `commands` are the target's compiles, of which `jobs` run at a time, in order. */
void kc_precompiler_init(struct kc_precompiler *precompiler, const char *header,
                         const struct kc_command *commands, size_t count, size_t jobs);
void kc_precompiler_deinit(struct kc_precompiler *precompiler);

/* Before `command` runs without the header. True if it has waited, and should look again. */
bool kc_precompiler_before(struct kc_precompiler *precompiler,
                           const struct kc_header_command *missing,
                           const struct kc_command *command, struct kc_deadline *deadline);

/* After it has succeeded without. The program may outlive this process. */
void kc_precompiler_after(struct kc_precompiler *precompiler,
                          const struct kc_header_command *missing);

/* How long the program may take. */
uint64_t kc_precompile_timeout_ms(void);
