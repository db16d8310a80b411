/* The commands that `nvcc --dryrun` prints for one object, if they are of the shape that we know.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "client/lib/base/stream.h"
#include "client/lib/base/words.h"

#define KC_MAX_STAGES 256

enum kc_stage_kind {
    KC_STAGE_PREPROCESS,
    KC_STAGE_HOST_FRONT_END,   /* cudafe++ */
    KC_STAGE_DEVICE_FRONT_END, /* cicc */
    KC_STAGE_ASSEMBLE,         /* ptxas */
    KC_STAGE_FATBINARY,
    KC_STAGE_HOST_COMPILE,
};

struct kc_stage {
    enum kc_stage_kind kind;
    struct kc_buffer command; /* for the shell */
    struct kc_buffer output;  /* the path after its -o, or empty */

    pid_t pid; /* once it has started */
    bool has_ended;
    int wait_status;
    struct kc_stream streams[2]; /* standard output and standard error */
};

/* Zeroed is empty. A plan is never freed: its process ends with it. */
struct kc_plan {
    struct kc_buffer warnings;  /* nvcc's own */
    struct kc_words variables;  /* NAME=VALUE, to be set in this order */
    struct kc_buffer depfile;   /* its path, or empty */
    struct kc_buffer module_id; /* the path of the file that both front ends are to read */
    bool is_threaded;
    size_t count;
    struct kc_stage stages[KC_MAX_STAGES];
};

/*
 * `text` is what the nvcc with that `pid` has printed. The temporary files are named after `seed`
 * instead. False for a plan of another shape.
 */
bool kc_plan_parse(struct kc_plan *plan, struct kc_span text, pid_t pid, uint32_t seed);

/* Whether all that a stage reads has been made. */
bool kc_plan_is_ready(const struct kc_plan *plan, const struct kc_stage *stage);
