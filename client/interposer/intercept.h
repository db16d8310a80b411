/* What a program has told NVRTC about one compile, and the request that this makes. */
#pragma once

#include "client/interposer/nvrtc_api.h"
#include "common/base/buffer.h"
#include "kerncache.h"

struct kc_intercept {
    struct kc_request *request; /* NULL if the cache cannot serve it, or has */
    struct kc_buffer options;   /* OPTION fields, as they were given */
    struct kc_result *result;
    char *failure; /* or else the log, if the source does not build */
    char name[128];
    struct kc_buffer reason; /* why the cache does not serve it */
    uint64_t unanswered_ms;  /* when a request began that the daemon did not answer, or 0 */
};

/* These do not fail: an error drops the request, so the real library compiles. */
void kc_intercept_init(struct kc_intercept *call, const char *source, const char *name, int count,
                       const char *const *headers, const char *const *names);
void kc_intercept_add_name(struct kc_intercept *call, const char *expression);
void kc_intercept_decline(struct kc_intercept *call, const char *reason);
void kc_intercept_deinit(struct kc_intercept *call);

/* True if `result` or `failure` holds exactly what `real` would give. */
bool kc_intercept_serve(struct kc_intercept *call, const struct kc_real_nvrtc *real, int count,
                        const char *const *options);

/* Has the real library do the compile that the cache has served. */
void kc_intercept_replay(const struct kc_intercept *call, const struct kc_real_nvrtc *real,
                         void *program);

/* Counts a compile that went to the real library, in the daemon too if it can be reached. */
void kc_intercept_count_uncached(const struct kc_intercept *call);
