/*
 * Between the library and `kerncache-observe FOLDER SCRATCH [OUTPUT]... COMMAND...`, whose standard
 * input is a packet socket. The two ship together, so this is no lasting format. SIGTERM ends the
 * observer and all that it observes.
 */
#pragma once

#include <limits.h>
#include <signal.h>
#include <stdbool.h>

#include "client/lib/arguments/stage_options.h"

#define KC_OBSERVE_PROGRAM "kerncache-observe"
#define KC_OBSERVE_PACKET_BYTES (2 * PATH_MAX + 2)

/* A link in this folder of the scratch folder is not followed: see struct kc_program. */
#define KC_OBSERVE_PRECOMPILED "precompiled"

/* The library's first packet, which carries the command's standard output and standard error. */
struct kc_observe_setup {
    int command_index; /* of COMMAND among the arguments */
    bool traces;
    bool lists_writes;
    bool inherits;       /* as in struct kc_program */
    bool needs_trace;    /* likewise */
    bool has_input;      /* the packet comes once more, and carries the standard input */
    pid_t process_group; /* for a command that inherits */
    sigset_t ignored_signals;
    struct kc_stage_options stages;
};

/* The observer's packets: one of these letters, then a text. */
enum kc_observe_packet {
    KC_OBSERVE_INPUT = 'I',       /* a path */
    KC_OBSERVE_SYNC = 'S',        /* no text; the command is held until any packet comes back */
    KC_OBSERVE_CHANGED = 'C',     /* an input that is not as the command found it */
    KC_OBSERVE_UNCACHEABLE = 'U', /* why the paths are not all that the command depends on */
    KC_OBSERVE_REFUSED = 'R',     /* why a command that needs a trace is not run; the last packet */
    KC_OBSERVE_WRITTEN = 'W',     /* a file that it left made, changed or removed */
    KC_OBSERVE_EXECUTED = 'X',    /* a program or a script */
    KC_OBSERVE_DATE = 'D',        /* no text: a preprocessor asked for the date or the time */
    KC_OBSERVE_STAGED = 'G',      /* no text: nvcc's stages were run in its place */
    KC_OBSERVE_PEAK = 'P',        /* the most bytes that one of its processes had resident */
    KC_OBSERVE_ENDED = 'E',       /* its wait status, in decimal */
};
