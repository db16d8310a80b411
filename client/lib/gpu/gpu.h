/* The GPU to build for. Nothing here initialises the driver, which would not survive fork(). */
#pragma once

#include "common/base/buffer.h"
#include "common/cuda/arch.h"

/* KERNCACHE_ARCH, else that of the current context, else that of the visible GPUs. */
int kc_gpu_default_arch(struct kc_arch *out);

/* Appends those of the visible GPUs, as in "sm_80, sm_90", or else KERNCACHE_ARCH. */
int kc_gpu_visible_archs(struct kc_buffer *out);

/* 1000 * major + 10 * minor, or 0 without a driver. */
unsigned kc_gpu_driver_version(void);
