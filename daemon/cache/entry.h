/*
 * An entry in memory. It exists from the moment that its build starts, so waiting for a build is
 * the same as looking an entry up, with a trace that is still growing.
 */
#pragma once

#include "common/base/list.h"
#include "daemon/cache/receipt.h"
#include "daemon/store/packed_entry.h"

enum kc_entry_state {
    KC_ENTRY_BUILDING, /* becomes any of the others */
    KC_ENTRY_READY,    /* becomes GONE */
    KC_ENTRY_FAILED,
    KC_ENTRY_GONE, /* abandoned, evicted or damaged */
};

struct kc_entry {
    unsigned references;
    uint64_t serial; /* never used twice */
    enum kc_entry_state state;
    struct kc_record record; /* its digests are known once it is READY */
    struct kc_digest key;
    struct kc_buffer trace;
    struct kc_buffer holds;         /* an array of struct kc_hold */
    struct kc_blob *artifact;       /* NULL while it is only on disk */
    struct kc_blob *remote_header;  /* set while it is only in the cluster tier */
    uint64_t remote_header_used_ms; /* by any node */
    bool remote_second_key;         /* it was found under cluster.second_key_file */
    struct kc_receipt *receipts;

    struct {
        uid_t uid;
        pid_t pid;
        uint64_t queued_ms; /* for which it waited for a slot */
        bool leased;
        bool queued;
        bool background;
        bool speculative;
        bool stalled; /* its client is so slow that other users should not wait */
    } builder;
    int failure;
    char *failure_text;

    /* The catalog's. */
    struct kc_list family_link;
    struct kc_list unsaved_link;
    bool loading;
    bool saving;
    struct kc_packed_entry *unstored; /* the store did not take it, so the next use tries again */
};

/* BUILDING, with one reference. NULL when out of memory. */
struct kc_entry *kc_entry_new(const struct kc_record *record);

/* The same, but READY: an entry from the store or the tier. `holds` is an array. */
struct kc_entry *kc_entry_restore(const struct kc_record *record, struct kc_span trace,
                                  struct kc_span holds);

struct kc_entry *kc_entry_ref(struct kc_entry *entry);
void kc_entry_unref(struct kc_entry *entry); /* takes NULL */

/* The user's hold, or NULL. A holder has proved the trace, and so may be shown all of it. */
struct kc_hold *kc_entry_hold(const struct kc_entry *entry, uid_t uid);

size_t kc_entry_memory_bytes(const struct kc_entry *entry);
