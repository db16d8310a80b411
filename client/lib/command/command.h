/* A compiler's command, with all that it takes from its surroundings. */
#pragma once

#include "client/lib/arguments/outputs.h"
#include "client/lib/arguments/response_files.h"
#include "client/lib/arguments/stage_options.h"
#include "client/lib/command/environment.h"

/* In a command's words, these stand for places that are not in the key. */
#define KC_OUTPUT_WORD "/kerncache/output"
#define KC_OBJECTS_WORD "/kerncache/objects"

#define KC_REASON_BYTES 256

/* Zeroed is empty. The caller fills in the first part, and kc_command_examine() the rest. */
struct kc_command {
    struct kc_words argv;
    struct kc_environment environment; /* its `given` */
    struct kc_buffer folder;           /* where it was started, or empty for an empty folder */

    /* For nvcc's host compiler. Unlike those in `argv`, nvcc's shell does not get to see them. */
    struct kc_words host_options;

    struct kc_buffer source;  /* may be left empty, to be found in `argv` */
    struct kc_buffer text;    /* the source's bytes */
    bool has_text;            /* the caller gave them */
    bool source_is_generated; /* it lies in a folder of ours, whose path never counts */
    bool exact_paths;         /* no folder gets a fixed name */
    bool is_on_terminal;      /* with this process's standard error */

    struct kc_compiler compiler;    /* a caller that knows it for nvcc may set its family */
    struct kc_compiler host;        /* nvcc's host compiler, or zeroed */
    struct kc_buffer output;        /* the path that KC_OUTPUT_WORD replaced in `argv` */
    struct kc_words options;        /* from all places, as kc_arguments_split() gives them */
    struct kc_buffer cpu;           /* what `native` means, where it is not spelled out */
    bool uses_folder;               /* otherwise it runs in an empty one */
    char declined[KC_REASON_BYTES]; /* why it cannot be cached, or empty */

    /* Only of a launched command (launched.h), whose `argv` has the response files expanded. */
    bool is_launched;
    bool has_relative_path;
    bool follows_gpu;      /* it was given -arch=native */
    struct kc_words given; /* the words that it runs with */
    struct kc_response_files response_files;
    struct kc_outputs outputs;
    struct kc_words output_paths; /* those files, from the root */
};

void kc_command_deinit(struct kc_command *command);

/* It also takes a launcher out of `argv`, and spells `native` out. */
int kc_command_examine(struct kc_command *command);

/* Takes ccache or its like from the head of `argv`. */
void kc_command_remove_launcher(struct kc_command *command);

/* Appends what its entry is called, as "a.cpp.o". `output` names one without a source, or is NULL.
 */
void kc_command_put_name(struct kc_buffer *out, const struct kc_command *command,
                         const char *output);

/* The host compiler of nvcc, and any other compiler itself. */
const struct kc_compiler *kc_command_host(const struct kc_command *command);

/* Whether its compiler, or the host compiler of nvcc, was not found. */
bool kc_command_lacks_compiler(const struct kc_command *command);

/* Whether it is an nvcc command whose stages we may run. Any nvcc command gets its `threads`. */
bool kc_command_find_stages(struct kc_stage_options *out, const struct kc_command *command);

/* Appends a path, as seen from the command's folder. */
void kc_command_resolve(const struct kc_command *command, struct kc_buffer *out, const char *path);
