/*
 * The inside of a lookup. A step either moves the lookup to another state or arranges for it to be
 * woken, and is then run again; so it must bear being run at any time. An error ends the lookup.
 */
#pragma once

#include "daemon/lookup/lookup.h"
#include "daemon/lookup/matcher.h"
#include "daemon/nvrtc/compile.h"

enum kc_lookup_state {
    KC_LOOKUP_IDENTIFYING, /* identify.c: which compiler is meant? */
    KC_LOOKUP_KEYING,      /*             which request is it, then? */
    KC_LOOKUP_SEARCHING,   /* search.c:   is there an entry still to try? */
    KC_LOOKUP_CONFIRMING,  /*             does the client answer as on its receipt? */
    KC_LOOKUP_MATCHING,    /*             are its files those of the entry's trace? */
    KC_LOOKUP_MISSED,      /* miss.c:     who is to build it? */
    KC_LOOKUP_QUEUED,      /* build.c:    is a slot free? */
    KC_LOOKUP_PREPARING,   /* head_start.c: is there a precompiled header that fits? */
    KC_LOOKUP_COMPILING,   /* build.c:    what does the worker need, or say? */
    KC_LOOKUP_LEASED,      /* lease.c:    is the client still within its time? */
    KC_LOOKUP_PUBLISHING,  /*             what were the files that it read? */
    KC_LOOKUP_DELIVERING,  /* deliver.c:  is the artifact at hand? */
    KC_LOOKUP_DONE,
};

struct kc_head_start {
    struct kc_buffer prelude; /* a spec; empty if the source has none */
    struct kc_digest key;
    uint64_t serial; /* of the precompiled header whose trace is being compared */
    bool in_use;     /* by the present worker */
    size_t
        unconfirmed; /* how much of the trace a plain compile has yet to ask for, after a retreat */
    struct kc_precompile *precompile; /* which this compile feeds */
};

struct kc_lookup {
    struct kc_list link;
    struct kc_builds *builds;
    const struct kc_peer *peer;
    kc_lookup_ended_fn *ended;
    void *context;

    enum kc_lookup_state state;
    struct kc_waiter waiter;
    bool stepping, woken;
    uint64_t started_ms;
    uint64_t state_ms; /* when the state began */
    uint64_t moved_ms; /* the latest tick at which it was not waiting for a disk */
    bool retry;        /* its error is a mishap, after which the client should ask again */
    char status[64];   /* as the client was last told */

    /* The request. */
    struct kc_blob *message;
    struct kc_charge charge;
    struct kc_spec spec;
    bool publishing, background, explaining, no_build;
    struct kc_witness witness;

    /* Its compiler and its key. */
    bool has_own_nvrtc;
    bool surveyed;
    struct kc_toolchain *toolchain; /* NULL unless the daemon has it, as far as is known */
    struct kc_digest fingerprint;
    uint64_t toolkit_folders;
    struct kc_errand *hashing;
    struct kc_family *family;
    struct kc_inquiry *inquiry; /* with the cluster tier, after a miss */

    /* The entry that it tries, builds or delivers. */
    struct kc_entry *entry;
    bool building; /* it is this lookup's to finish or abandon */
    enum kc_outcome outcome;
    size_t cursor; /* how much of the entry's trace is matched, or of the message is recorded */
    struct kc_numbering numbering;
    struct kc_buffer rejected; /* serials of entries */
    unsigned disappointments;  /* by other users' builds that it waited for */
    struct kc_buffer mismatch; /* how its files differ from those of the user's latest entry */
    struct kc_explanation *explanation;

    /* Its own build. */
    struct kc_slot slot;
    struct kc_compile compile;
    struct kc_head_start head_start;
    bool plain; /* takes no head start */
    size_t probes;
    bool fetching;       /* the file that the worker wants is on its way */
    uint64_t asked_ms;   /* since when */
    uint64_t stalled_ms; /* for how long the client has kept the worker waiting, in all */
};

int kc_lookup_identify(struct kc_lookup *lookup);
int kc_lookup_key(struct kc_lookup *lookup);
int kc_lookup_search(struct kc_lookup *lookup);
int kc_lookup_confirm(struct kc_lookup *lookup);
int kc_lookup_match(struct kc_lookup *lookup);
int kc_lookup_miss(struct kc_lookup *lookup);
int kc_lookup_await_slot(struct kc_lookup *lookup);
int kc_lookup_prepare(struct kc_lookup *lookup);
int kc_lookup_compile(struct kc_lookup *lookup);
int kc_lookup_await_client(struct kc_lookup *lookup);
int kc_lookup_publish(struct kc_lookup *lookup);
int kc_lookup_deliver(struct kc_lookup *lookup);

/* Both return 0, for a step to pass on. */
int kc_lookup_go(struct kc_lookup *lookup, enum kc_lookup_state state);
int kc_lookup_wait(struct kc_lookup *lookup, struct kc_list *waiters);

/* Whether the store has kept it in this state for so long that it should go on without. */
bool kc_lookup_is_overdue(const struct kc_lookup *lookup);

/* False while the family's stored entries are still to be waited for. */
bool kc_lookup_has_family(struct kc_lookup *lookup);

static inline struct kc_span kc_lookup_fields(const struct kc_lookup *lookup)
{
    return kc_blob_span(lookup->message);
}

/* identify.c: as in "nvrtc-13.0-5f2a9c41d07e", or empty for a recipe. */
void kc_lookup_label_toolchain(const struct kc_lookup *lookup, char out[KC_TOOLCHAIN_LABEL_BYTES]);

/* search.c: the best entry that this lookup may use and has not ruled out, or NULL. */
struct kc_entry *kc_lookup_next_candidate(const struct kc_lookup *lookup);

struct kc_comparison {
    enum {
        KC_TRACE_OPEN, /* a question is on its way */
        KC_TRACE_MATCHES,
        KC_TRACE_DIFFERS,
    } verdict;
    struct kc_probe probe; /* the first that differs */
    uint32_t state;        /* of what is there instead */
};

/* search.c: holds the client's files against a trace, from `cursor` on. `whole` may be revealed. */
int kc_lookup_compare(struct kc_lookup *lookup, struct kc_span trace, bool whole,
                      struct kc_comparison *out);

/* head_start.c */
void kc_head_start_plan(struct kc_lookup *lookup);
void kc_head_start_deinit(struct kc_head_start *start);

/* Starts a plain compile in place of one that failed. It must ask for the same files again. */
int kc_head_start_retreat(struct kc_lookup *lookup);

/* Whether the trace should have the wanted path already, and whether it has, with this finding. */
bool kc_head_start_covers(const struct kc_lookup *lookup);
bool kc_head_start_confirm(struct kc_lookup *lookup, const struct kc_sighting *sighting,
                           struct kc_finding *out);

/* build.c and lease.c: the two ways to build. */
int kc_lookup_enqueue(struct kc_lookup *lookup);
int kc_lookup_grant_lease(struct kc_lookup *lookup);
void kc_lookup_check_build(struct kc_lookup *lookup);

/* draft.c: the entry that a lookup builds, from its start to one of its ends. */
int kc_draft_begin(struct kc_lookup *lookup, int64_t owner);
int kc_draft_record(struct kc_lookup *lookup, const struct kc_sighting *sighting,
                    struct kc_finding *out);
int kc_draft_finish(struct kc_lookup *lookup, struct kc_blob *artifact, uint64_t cost_ms);
int kc_draft_fail(struct kc_lookup *lookup, int rc, const char *text);

/* explanation.c: a step that ends in KC_ENOENT with the cause of a miss, and a build's record. */
int kc_explanation_give(struct kc_lookup *lookup);
void kc_explanation_record(const struct kc_lookup *lookup, uint64_t cost_ms, bool failed);
void kc_explanation_disown(struct kc_explanation *explanation); /* takes NULL */

/* Lets go of the entry and all that goes with it. A draft is abandoned. */
void kc_lookup_drop_entry(struct kc_lookup *lookup);
