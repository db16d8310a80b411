/*
 * libkerncache: ask the kerncache daemon for compiled kernels.
 *
 * Functions that can fail return 0 or a negative KC_E* code, write their outputs only on success,
 * and leave the cause in kc_error_message(). The library prints nothing and never exits. Any thread
 * may call it, also after fork(); a request or a lease must not be changed by two threads at once.
 * Strings and bytes that are passed in are copied.
 *
 * Handles are opaque and constants keep their values, so a program keeps working with every later
 * library of the same soname.
 */
#ifndef KERNCACHE_H
#define KERNCACHE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KC_API __attribute__((visibility("default")))

#define KC_VERSION "0.1.0"

#define KC_ERRORS(X)                                                                               \
    X(KC_EINVAL, -1, "invalid argument")                                                           \
    X(KC_EBUILD, -2, "the source does not build")                                                  \
    X(KC_EARCH, -3, "the GPU architecture is not known")                                           \
    X(KC_ETOOLCHAIN, -4, "no usable toolchain")                                                    \
    X(KC_EUNREACHABLE, -5, "the daemon cannot be reached")                                         \
    X(KC_ETIMEOUT, -6, "timed out")                                                                \
    X(KC_ELIMIT, -7, "past a limit")                                                               \
    X(KC_ECRASH, -8, "the compiler crashed")                                                       \
    X(KC_EDENIED, -9, "not permitted")                                                             \
    X(KC_EPROTOCOL, -10, "malformed message")                                                      \
    X(KC_ECANCELED, -11, "canceled")                                                               \
    X(KC_EIO, -12, "input/output error")                                                           \
    X(KC_ENOMEM, -13, "out of memory")                                                             \
    X(KC_ECUDA, -14, "the CUDA driver failed")                                                     \
    X(KC_ENOENT, -15, "not found")                                                                 \
    X(KC_EABORTED, -16, "ended by kerncache cancel")

enum kc_error {
#define KC_ERROR_VALUE(name, value, text) name = (value),
    KC_ERRORS(KC_ERROR_VALUE)
#undef KC_ERROR_VALUE
};

/* The version of the library that is loaded, which may be later than KC_VERSION. */
KC_API const char *kc_version(void);

/* A few fixed words for a code. */
KC_API const char *kc_strerror(int code);

/*
 * Why this thread's latest failing call failed; after KC_EBUILD, the compiler's log. It is valid
 * until the thread's next call into the library, and need not be UTF-8.
 */
KC_API const char *kc_error_message(void);

/* Requests: what to build. A request can be used any number of times. */

struct kc_request;

enum kc_output {
    KC_OUTPUT_CUBIN = 0,
    KC_OUTPUT_PTX = 1,
    KC_OUTPUT_LTOIR = 2,
};

/*
 * A source in memory. The compiler treats it as the file `path`, which need not exist: the log
 * names it, and #include "..." looks in its folder first.
 */
KC_API int kc_request_new(struct kc_request **out, const char *path, const void *source,
                          size_t size);

/* A source on disk, read anew each time that the request is used. */
KC_API int kc_request_new_file(struct kc_request **out, const char *path);

KC_API void kc_request_free(struct kc_request *request);

/* One word of the compiler's command line, such as "-DTILE=32". Order matters. */
KC_API int kc_request_add_option(struct kc_request *request, const char *option);

/* A name expression such as "scale<float, 4>", to be instantiated and lowered. */
KC_API int kc_request_add_name(struct kc_request *request, const char *expression);

/* A header that #include finds by `name`, before any on disk. */
KC_API int kc_request_add_header(struct kc_request *request, const char *name, const void *text,
                                 size_t size);

/*
 * "sm_90", "9.0", "90" or "sm_90a". The default is an -arch option, else KERNCACHE_ARCH, else the
 * GPU of the current CUDA context, else that of the visible GPUs.
 */
KC_API int kc_request_set_arch(struct kc_request *request, const char *arch);

/*
 * The NVRTC to build with: its library, or a folder that it is installed in. The default is
 * KERNCACHE_NVRTC, else the environment's own, else the newest of the daemon's that fits.
 */
KC_API int kc_request_set_nvrtc(struct kc_request *request, const char *path);

KC_API int kc_request_set_output(struct kc_request *request, enum kc_output output);

/* Give up with KC_ETIMEOUT after this long. With 0, the default, the daemon's limits apply. */
KC_API void kc_request_set_timeout_ms(struct kc_request *request, uint64_t timeout_ms);

/*
 * Called on the requesting thread about ten times a second while it waits. `status` says what for,
 * as in "building" or "waiting for process 4242". Return nonzero to give up with KC_ECANCELED.
 */
typedef int kc_wait_fn(void *context, const char *status, uint64_t waited_ms);
KC_API void kc_request_on_wait(struct kc_request *request, kc_wait_fn *callback, void *context);

/* Results. What the accessors return lives as long as the result. */

struct kc_result;

enum kc_outcome {
    KC_OUTCOME_COMPILED = 0,
    KC_OUTCOME_HIT = 1,
    KC_OUTCOME_JOINED = 2,  /* waited for another caller's build */
    KC_OUTCOME_FETCHED = 3, /* from the cluster tier */
};

KC_API int kc_compile(const struct kc_request *request, struct kc_result **out);

/*
 * Looks a source or a recipe up, and builds nothing. A hit has no code, and a miss is KC_ENOENT,
 * whose message gives the reason.
 */
KC_API int kc_explain(const struct kc_request *request, struct kc_result **out);

KC_API void kc_result_free(struct kc_result *result);

/* The code, aligned for the driver and followed by a NUL that `size` does not count. */
KC_API const void *kc_result_code(const struct kc_result *result, size_t *size);

/* A part of the artifact by its name, laid out as the code is, or NULL. The code is the first. */
KC_API const void *kc_result_part(const struct kc_result *result, const char *name, size_t *size);

/* The compiler's log, with this caller's paths in it, also on a hit. */
KC_API const char *kc_result_log(const struct kc_result *result);

/* The symbol for an expression that was given to kc_request_add_name(), or NULL. */
KC_API const char *kc_result_lowered_name(const struct kc_result *result, const char *expression);

KC_API enum kc_outcome kc_result_outcome(const struct kc_result *result);

/*
 * 64 hex digits that name the entry: the request, the toolchain and every file that was read. Like
 * the digest, it is empty for a result that was not cached.
 */
KC_API const char *kc_result_key(const struct kc_result *result);

/* 64 hex digits that name the artifact by its content. */
KC_API const char *kc_result_digest(const struct kc_result *result);

/* As in "sm_90". */
KC_API const char *kc_result_arch(const struct kc_result *result);

/* The compiler's version and the start of its fingerprint, as in "nvrtc-13.0-5f2a9c41d07e". */
KC_API const char *kc_result_toolchain(const struct kc_result *result);

/* Kernels. These need the CUDA driver, which is opened at run time. */

struct CUfunc_st; /* what a CUfunction points to */

/*
 * From source to a kernel that is ready to launch in the current CUDA context; without one, the
 * primary context of device 0 is made current. `name` is a name expression. The kernel stays loaded
 * as long as the context lives. `result` may be NULL; otherwise the caller frees it.
 */
KC_API int kc_load_function(const struct kc_request *request, const char *name,
                            struct CUfunc_st **function, struct kc_result **result);

/*
 * Builds by the caller, for what the daemon must not run: host compilers, nvcc, any program of the
 * user's. Such an entry serves that user alone, unless the user is a trusted publisher.
 */

struct kc_lease;

/*
 * `recipe` must hold all that decides the artifact besides the files that the build reads: command
 * line, environment and the like. `name` labels the entry, and counts as part of the recipe.
 */
KC_API int kc_request_new_recipe(struct kc_request **out, const char *name, const void *recipe,
                                 size_t size);

/*
 * Files the paths under `path` in the trace as under `fixed_name`, which is one word such as
 * "source", so that another checkout hits. The build must not depend on where the folder lies.
 */
KC_API int kc_request_add_folder(struct kc_request *request, const char *fixed_name,
                                 const char *path);

/*
 * Says that the caller has a copy of the code of an artifact whose part "sha256" is these 32 bytes.
 * The result for that artifact may then have empty code. The caller must check its copy.
 */
KC_API int kc_request_add_copy(struct kc_request *request, const unsigned char sha256[32]);

/*
 * Looks a recipe up, waiting for a build of it that is under way. On success exactly one output is
 * not NULL: the result, or the lease to build it. KC_EBUILD means that the awaited build failed.
 * The lease stays alive while this process runs; the request must outlive it. While the daemon is
 * suspended, every claim gets a lease, and its result is not cached.
 */
KC_API int kc_claim(const struct kc_request *request, struct kc_result **result,
                    struct kc_lease **lease);

/* Adds a path to the trace, whether it exists or not. Call it before the build gets to read it. */
KC_API int kc_lease_note(struct kc_lease *lease, const char *path);

/*
 * Runs a command in `folder`, and notes every path that it and its descendants ask for, except
 * those under `scratch`, which is its TMPDIR and the place for its outputs. `envp` is all of its
 * environment. The caller frees `log`, what it printed; if it fails, that is KC_EBUILD's message.
 * A command that cannot be observed, or uses the network, still runs, but nothing is cached.
 */
KC_API int kc_lease_run(struct kc_lease *lease, const char *const *argv, const char *const *envp,
                        const char *folder, const char *scratch, char **log);

/*
 * Makes a recipe a step of a larger build: whether it hits or is built, its trace joins that of
 * `parent`, less the paths under `except_folder`, which may be NULL. Steps may run on several
 * threads at once, and must end before the parent is handed in.
 */
KC_API int kc_request_set_parent(struct kc_request *request, struct kc_lease *parent,
                                 const char *except_folder);

/*
 * Under `kerncache run --record`, lists a recipe among the manifest's extensions as this JSON
 * object. The files that the job wrote for it are added, less those under `except_folder`.
 */
KC_API int kc_request_set_manifest_entry(struct kc_request *request, const char *json,
                                         const char *except_folder);

KC_API int kc_lease_add_part(struct kc_lease *lease, const char *name, const void *bytes,
                             size_t size);

/*
 * Hands in the parts. This succeeds even if they cannot be cached, because the daemon is gone or a
 * noted file has changed meanwhile; the result's key and digest are then empty, and
 * kc_error_message() says why.
 */
KC_API int kc_lease_publish(struct kc_lease *lease, const char *log, struct kc_result **out);

/* Passes a failed build's log to the waiters whose files match the trace. It is not stored. */
KC_API void kc_lease_fail(struct kc_lease *lease, const char *log);

/* If nothing was handed in, a waiter takes over. */
KC_API void kc_lease_free(struct kc_lease *lease);

#ifdef __cplusplus
}
#endif

#endif
