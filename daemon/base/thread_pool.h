/*
 * Threads of our own, for work items that libuv's cannot take: the store's must run in order, and
 * a dead file server can hold one of the cluster tier's for ever.
 */
#pragma once

#include "daemon/base/work.h"

struct kc_thread_pool;

/*
 * Threads beyond `min_threads` start on demand and end when idle. One that ends passes its
 * `thread_data`, if any, to `free_thread_data`.
 */
int kc_thread_pool_new(struct kc_thread_pool **out, uv_loop_t *loop, size_t min_threads,
                       size_t max_threads, void (*free_thread_data)(void *data));

/*
 * Every item must be done or cancelled. One that still runs is freed by its thread, which is not
 * waited for. The loop must run once more. Takes NULL.
 */
void kc_thread_pool_close(struct kc_thread_pool *pool);

/* Items start in order, the urgent ones first. */
void kc_thread_pool_submit(struct kc_thread_pool *pool, struct kc_work *work,
                           const struct kc_work_type *type, bool urgent);

/* As kc_work_cancel(). */
void kc_thread_pool_cancel(struct kc_thread_pool *pool, struct kc_work *work);
