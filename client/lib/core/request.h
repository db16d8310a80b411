/* What the caller asks for: a source to compile, or a recipe to claim. */
#pragma once

#include "client/lib/base/deadline.h"
#include "client/lib/files/stamper.h"
#include "client/lib/files/trace.h"
#include "common/cuda/spec.h"
#include "common/wire/kinds.h"

/* A recipe that has one waits for memory before its lease. Zeroed is none. */
struct kc_demand {
    uint64_t guess_bytes;     /* for a build like none before */
    uint64_t command, source; /* checksums, under which the daemon remembers the peak */
    unsigned shares;          /* how many times its usual memory it could use, to be faster */
    bool alone;               /* no other build of its cgroup is to run beside it */
    bool may_retry;           /* if it is killed, the caller asks again, alone */
};

struct kc_request {
    enum kc_spec_kind kind;
    enum kc_kind counts_as;
    bool verbatim;         /* a program's own call of NVRTC: nothing is translated or added */
    struct kc_buffer path; /* absolute; for a recipe or a verbatim call, its name */
    struct kc_buffer source;
    bool source_is_on_disk;
    struct kc_buffer options;     /* OPTION fields, as they were given */
    struct kc_buffer expressions; /* EXPRESSION fields */
    struct kc_buffer headers;     /* HEADER_NAME and HEADER_TEXT fields */
    struct kc_arch arch;          /* zeroed for the default */
    struct kc_buffer nvrtc;
    enum kc_output output;
    struct kc_folders folders; /* of a recipe */
    struct kc_buffer copies;   /* COPY fields, or those that name an entry to explain */
    struct kc_trace_parent parent;
    struct kc_demand demand;

    struct kc_wait_options wait;
    bool lacks_compiler; /* a hit may do without the files that come with one */
    bool background;     /* behind interactive builds */
    bool no_wait;        /* for another node's build: it fails with KC_REASON_LEASED */
    bool is_auxiliary;   /* it only speeds other builds up, so a summary leaves it out */
    bool explain;  /* build nothing: a miss is KC_ENOENT with its reason, and a hit has no parts */
    bool prepares; /* with `explain`: the daemon only gets ready to build with its NVRTC */

    struct kc_buffer manifest_entry;  /* of an extension or a Triton kernel, in JSON */
    struct kc_buffer manifest_except; /* a folder whose files it leaves out, with a final slash */

    /* For `warm`, which repeats the requests of a job that ran elsewhere. */
    struct kc_buffer working_folder;    /* empty for this process's */
    bool daemon_chooses;                /* the daemon picks the NVRTC, not the environment */
    unsigned driver;                    /* the driver version that it must suit, or 0 */
    struct kc_buffer nvcc;              /* empty for this process's */
    struct kc_buffer nvcc_environment;  /* TEXT fields */
    struct kc_stamp_cache *stamp_cache; /* or NULL */
};

int kc_request_new_verbatim(struct kc_request **out, const char *name, const void *source,
                            size_t size);

/* As kc_path_absolute(), from the request's working folder. */
int kc_request_resolve(const struct kc_request *request, struct kc_buffer *out, const char *path);

KC_DEFINE_CLEANUP(struct kc_request *, kc_request_free)
