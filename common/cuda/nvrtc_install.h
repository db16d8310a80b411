/* Where an NVRTC's files lie: in a CUDA toolkit, a conda environment or NVIDIA's wheels. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

struct kc_nvrtc_install {
    struct kc_buffer library;
    struct kc_buffer builtins;
    struct kc_buffer folders; /* of headers, as FOLDER fields in the order of search */
    unsigned version;         /* by the builtins' file name: 1000 * major + 10 * minor */
};

void kc_nvrtc_install_deinit(struct kc_nvrtc_install *install);
int kc_nvrtc_install_copy(struct kc_nvrtc_install *out, const struct kc_nvrtc_install *install);

/* It may take the install over, leaving it zeroed. */
typedef int kc_nvrtc_visit_fn(void *context, struct kc_nvrtc_install *install);

/* Visits each NVRTC at `place`: the library itself, or a folder that it is installed under. */
int kc_nvrtc_install_each(const char *place, kc_nvrtc_visit_fn *visit, void *context);

/* The newest at `place`, or KC_ENOENT. */
int kc_nvrtc_install_find(struct kc_nvrtc_install *out, const char *place);

/* Appends PATH fields for the places where an NVRTC is often installed. */
void kc_nvrtc_put_usual_places(struct kc_buffer *places);

/* A cubin needs a driver of its major version; what the driver compiles needs its minor too. */
static inline bool kc_nvrtc_suits_driver(unsigned version, bool makes_cubin, uint64_t driver)
{
    return driver == 0 || (makes_cubin ? version / 1000 <= driver / 1000 : version <= driver);
}

/* The variables that name a process's own environment, in order of preference. NULL ends it. */
extern const char *const kc_nvrtc_variables[];
