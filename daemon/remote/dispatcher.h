/*
 * Running work against a backend that may hang. A work item fails at its deadline, whether or not
 * its thread returns. Once the backend has failed or fallen silent, every item fails at once, until
 * a probe in the background gets an answer.
 */
#pragma once

#include "daemon/backends/backend.h"
#include "daemon/base/thread_pool.h"
#include "daemon/base/waiter.h"

#define KC_MAX_WINDOW 256 /* items that run at once, of bulky work and again of the other */

struct kc_dispatcher;
struct kc_remote_work;

struct kc_remote_work_type {
    bool bulky; /* such work has threads of its own, so that leases never queue behind it */

    /* On another thread, so it touches only what free() frees. */
    int (*run)(struct kc_remote_work *work, struct kc_session *session);

    /*
     * Once, from the loop; may be NULL. After an error, kc_error_message() says why, and run() may
     * still be running, so its outputs must be left alone.
     */
    void (*done)(struct kc_remote_work *work, int rc);

    /* After both, on any thread. */
    void (*free)(struct kc_remote_work *work);
};

/* Embedded in what it works on. It is the dispatcher's. */
struct kc_remote_work {
    const struct kc_remote_work_type *type;
    struct kc_dispatcher *dispatcher;
    struct kc_work base;
    struct kc_session session;
    struct kc_list link; /* until done() */
    struct kc_list queue_link;
    atomic_int state;
    uint64_t limit_ms, started_ms, deadline_ms;
    uint64_t bytes;
    bool in_window;
};

/* A stuck thread may outlive the dispatcher, so the endpoint must last until the process ends. */
int kc_dispatcher_new(struct kc_dispatcher **out, uv_loop_t *loop, const struct kc_backend *backend,
                      struct kc_endpoint *endpoint);

/* Fails the open work. The loop must run once more. Takes NULL. */
void kc_dispatcher_close(struct kc_dispatcher *dispatcher);

/* Takes the work over. It fails after `limit_ms`, even if the backend keeps answering. */
void kc_dispatcher_submit(struct kc_dispatcher *dispatcher, struct kc_remote_work *work,
                          const struct kc_remote_work_type *type, uint64_t limit_ms);

/*
 * The same for work that comes in numbers, and moves so many bytes. It waits for room in a window,
 * which widens while the backend is quick and narrows when it is not. Urgent work goes first, and
 * the time limit of other work runs from its start.
 */
void kc_dispatcher_enqueue(struct kc_dispatcher *dispatcher, struct kc_remote_work *work,
                           const struct kc_remote_work_type *type, uint64_t limit_ms,
                           uint64_t bytes, bool urgent);

/* For work that a program has come to wait for, until its done(). It may be called again. */
void kc_dispatcher_make_urgent(struct kc_remote_work *work);

/* Why the backend is of no use for now, or NULL. */
const char *kc_dispatcher_outage(const struct kc_dispatcher *dispatcher);

/* Has an object written, read and removed. The waiter, if any, is woken once that has ended. */
int kc_dispatcher_probe(struct kc_dispatcher *dispatcher, struct kc_waiter *waiter);

/* The outage, or why the latest probe failed, or NULL. A backend that refuses writes is still used.
 */
const char *kc_dispatcher_trouble(const struct kc_dispatcher *dispatcher);

bool kc_dispatcher_is_idle(const struct kc_dispatcher *dispatcher);
