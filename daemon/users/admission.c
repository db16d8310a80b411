#include "daemon/users/admission.h"

#include "common/base/error.h"

#define DISPATCH_INTERVAL_MS 500 /* to notice a silence */
#define WINDOW_MS 500
#define HEADROOM_PART 16 /* of the limit, for the kernel and the compilers' code */

struct kc_memory_pool {
    struct kc_user *user;
    uint64_t cgroup;
    struct kc_list running, queue;
    uv_timer_t timer;

    /*
     * The builds are measured at different moments, so one that has just shrunk hides as much of
     * what others use. Hence the most that others used, in this window of time and the one before.
     */
    uint64_t limit_bytes, other_bytes[2];
    uint64_t window_ms;
};

uint64_t kc_reservation_bytes(const struct kc_reservation *reservation)
{
    if (reservation->alone && reservation->pool)
        return reservation->pool->limit_bytes;
    const struct kc_peaks *peaks = &reservation->peaks;
    uint64_t expected = peaks->own_bytes + peaks->own_bytes / 8;
    /* The guess gives way slowly, since the first siblings to finish are the smallest. */
    if (expected == 0)
        expected = KC_MAX(peaks->sibling_bytes + peaks->sibling_bytes / 4,
                          reservation->guess_bytes / KC_MAX(2 * peaks->siblings, 1U));
    return KC_MAX(expected, reservation->peak_bytes + reservation->peak_bytes / 8) *
           KC_MAX(reservation->shares, 1U);
}

static bool is_silent(const struct kc_reservation *reservation)
{
    return uv_now(reservation->pool->timer.loop) - reservation->heard_ms > KC_ADMISSION_SILENCE_MS;
}

static struct kc_reservation *first_live(struct kc_list *list)
{
    KC_LIST_EACH (reservation, list, struct kc_reservation, link)
        if (!is_silent(reservation))
            return reservation;
    return NULL;
}

pid_t kc_reservation_blocker(const struct kc_reservation *reservation)
{
    const struct kc_reservation *oldest = first_live(&reservation->pool->running);
    return oldest ? oldest->pid : 0;
}

/* A suspended build takes no more than it has. */
static bool fits(struct kc_memory_pool *pool, const struct kc_reservation *next)
{
    uint64_t bytes = KC_MAX(pool->other_bytes[0], pool->other_bytes[1]) +
                     pool->limit_bytes / HEADROOM_PART + kc_reservation_bytes(next);
    KC_LIST_EACH (running, &pool->running, struct kc_reservation, link)
        bytes += is_silent(running) ? running->used_bytes : kc_reservation_bytes(running);
    return bytes <= pool->limit_bytes;
}

/* Further shares only let stages overlap, so they take only memory and cores that are left. */
static void grant_shares(struct kc_memory_pool *pool, struct kc_reservation *next)
{
    uint64_t cores = next->cores;
    KC_LIST_EACH (running, &pool->running, struct kc_reservation, link)
        cores -= KC_MIN(running->shares, cores);
    KC_LIST_EACH (queued, &pool->queue, struct kc_reservation, link)
        cores = queued == next ? cores : 0;
    next->shares = KC_MAX(KC_MIN(next->wanted_shares, cores), 1U);
    while (next->shares > 1 && (next->alone || !fits(pool, next)))
        next->shares--;
}

/* In order, so that small builds cannot keep a large one waiting for ever. Gives it, or NULL. */
static struct kc_reservation *grant_next(struct kc_memory_pool *pool)
{
    struct kc_reservation *next = first_live(&pool->queue);
    if (!next || (!fits(pool, next) && first_live(&pool->running))) /* one build always runs */
        return NULL;
    grant_shares(pool, next);
    kc_list_append(&pool->running, &next->link);
    return next;
}

static void dispatch_cb(uv_timer_t *timer)
{
    struct kc_reservation *next = grant_next(timer->data);
    if (!next)
        return;
    uv_timer_start(timer, dispatch_cb, 0, DISPATCH_INTERVAL_MS); /* for the one after it */
    kc_waiter_wake(next->waiter);
}

/* From the timer, so that closing all connections in turn grants nothing on the way. */
static void dispatch_soon(struct kc_memory_pool *pool)
{
    if (!kc_list_empty(&pool->queue))
        uv_timer_start(&pool->timer, dispatch_cb, 0, DISPATCH_INTERVAL_MS);
}

static void take_memory(struct kc_memory_pool *pool, const struct kc_memory *memory)
{
    uint64_t now_ms = uv_now(pool->timer.loop);
    if (now_ms - pool->window_ms >= WINDOW_MS) {
        pool->other_bytes[1] = pool->other_bytes[0];
        pool->other_bytes[0] = 0;
        pool->window_ms = now_ms;
    }
    uint64_t other = memory->limit_bytes - KC_MIN(memory->free_bytes, memory->limit_bytes);
    KC_LIST_EACH (running, &pool->running, struct kc_reservation, link)
        other -= KC_MIN(running->used_bytes, other);
    pool->other_bytes[0] = KC_MAX(pool->other_bytes[0], other);
    pool->limit_bytes = memory->limit_bytes;
}

static struct kc_memory_pool *get_pool(struct kc_user *user, uv_loop_t *loop, uint64_t cgroup)
{
    struct kc_memory_pool *pool = kc_map_get(&user->memory_pools, KC_SPAN_OF(cgroup));
    if (pool || !(pool = malloc(sizeof(*pool))))
        return pool;
    *pool = (struct kc_memory_pool){.user = user, .cgroup = cgroup};
    if (kc_map_put(&user->memory_pools, KC_SPAN_OF(pool->cgroup), pool) < 0) {
        free(pool);
        return NULL;
    }
    kc_list_init(&pool->running);
    kc_list_init(&pool->queue);
    uv_timer_init(loop, &pool->timer);
    pool->timer.data = pool;
    return pool;
}

int kc_admission_enter(struct kc_reservation *reservation, struct kc_user *user, uv_loop_t *loop,
                       const struct kc_memory *memory)
{
    struct kc_memory_pool *pool = get_pool(user, loop, memory->cgroup);
    if (!pool)
        return kc_fail_memory();
    reservation->pool = pool;
    reservation->heard_ms = uv_now(loop);
    take_memory(pool, memory);
    bool is_first = kc_list_empty(&pool->queue);
    kc_list_append(&pool->queue, &reservation->link);
    if (is_first)
        grant_next(pool);
    dispatch_soon(pool);
    return 0;
}

static void tell_siblings(struct kc_list *list, const struct kc_reservation *build, bool complete)
{
    KC_LIST_EACH (other, list, struct kc_reservation, link) {
        if (other != build && other->command == build->command) {
            other->peaks.sibling_bytes = KC_MAX(other->peaks.sibling_bytes, build->peak_bytes);
            other->peaks.siblings += complete;
        }
    }
}

void kc_admission_report(struct kc_reservation *reservation, const struct kc_memory *memory,
                         uint64_t used_bytes, uint64_t peak_bytes)
{
    struct kc_memory_pool *pool = reservation->pool;
    reservation->heard_ms = uv_now(pool->timer.loop);
    reservation->used_bytes = used_bytes;
    if (peak_bytes > reservation->peak_bytes) {
        reservation->peak_bytes = peak_bytes;
        tell_siblings(&pool->running, reservation, false);
        tell_siblings(&pool->queue, reservation, false);
    }
    if (memory && memory->cgroup == pool->cgroup)
        take_memory(pool, memory);
    dispatch_soon(pool);
}

static void close_cb(uv_handle_t *timer)
{
    free(timer->data);
}

void kc_admission_leave(struct kc_reservation *reservation, bool complete)
{
    struct kc_memory_pool *pool = KC_TAKE(reservation->pool);
    if (!pool)
        return;
    kc_list_remove(&reservation->link);
    reservation->shares = 0;
    /* Those that run keep their guess: they have outlasted this one, so they may well be larger. */
    tell_siblings(&pool->queue, reservation, complete);
    dispatch_soon(pool);
    if (kc_list_empty(&pool->running) && kc_list_empty(&pool->queue)) {
        kc_map_remove(&pool->user->memory_pools, KC_SPAN_OF(pool->cgroup));
        uv_close((uv_handle_t *)&pool->timer, close_cb);
    }
}
