/* Work that would block the loop, done on libuv's threads for an owner that may leave meanwhile. */
#pragma once

#include <uv.h>

#include "common/base/cleanup.h"

struct kc_errand;

struct kc_errand_type {
    /* On another thread, so it touches only what the errand owns. */
    int (*run)(struct kc_errand *errand);

    /* On the loop, unless the owner has left. After an error, kc_error_message() is run()'s. */
    void (*done)(struct kc_errand *errand, void *owner, int rc);

    /* On the loop, in any case. The errand is then this function's to free. */
    void (*end)(struct kc_errand *errand);
};

/* Embedded in what it works on. */
struct kc_errand {
    uv_work_t work;
    const struct kc_errand_type *type;
    void *owner;
    int rc;
    char *message;
};

/* Takes the errand over. Without an owner, done() is not called. */
void kc_errand_start(struct kc_errand *errand, const struct kc_errand_type *type, uv_loop_t *loop,
                     void *owner);

/* For an owner that leaves before done() was called. Takes NULL. */
void kc_errand_disown(struct kc_errand *errand);
