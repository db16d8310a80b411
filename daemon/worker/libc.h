/* The worker replaces parts of libc, so that a build depends on neither the clock nor its pid. */
#pragma once

/* Exported, so that the dynamic linker gives it to NVRTC in place of libc's. */
#define KC_INTERPOSED __attribute__((visibility("default")))
