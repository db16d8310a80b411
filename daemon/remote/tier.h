/* The cluster tier as the loop sees it: entries go there once built, and come back on a miss. */
#pragma once

#include "daemon/cache/catalog.h"
#include "daemon/remote/dispatcher.h"
#include "daemon/store/packed_entry.h"
#include "daemon/users/user.h"

/* Since the daemon started. */
struct kc_tier_counters {
    uint64_t fetched, fetched_bytes;
    uint64_t sent, sent_bytes;
    uint64_t failures;
};

struct kc_tier {
    struct kc_catalog *catalog;
    const struct kc_site *site;
    struct kc_crew *crew;
    struct kc_map inquiries;
    struct kc_tier_counters counters;
    char trouble[512];       /* the latest failure */
    uint64_t quiet_until_ms; /* in the log */
    uint64_t unsent_bytes;   /* held by uploads */
    uint64_t unswept_bytes;  /* written since this node's last sweep */
};

/* Gives NULL if the settings name no tier. It hears of the catalog's new entries by itself. */
int kc_tier_new(struct kc_tier **out, struct kc_catalog *catalog);

/* Call it once the lookups are gone, and before the store is closed. Takes NULL. */
void kc_tier_close(struct kc_tier *tier);

/* Whether all has been sent, and every lease given back. Takes NULL. */
bool kc_tier_is_idle(const struct kc_tier *tier);

/* As kc_transfer_load_artifact(), for an entry with a card. The user comes to hold it. */
int kc_tier_fetch(struct kc_tier *tier, struct kc_family *family, struct kc_entry *entry,
                  struct kc_user *user);

typedef void kc_sent_fn(void *context, int rc);

/* Sends a parcel and pins it. `sent` is called later from the loop, unless this fails at once. */
int kc_tier_send(struct kc_tier *tier, const struct kc_parcel *parcel, uint64_t pin_ms,
                 kc_sent_fn *sent, void *context);

/* Counts this thread's failure, and logs at most one a minute. */
void kc_tier_note_failure(struct kc_tier *tier, int rc);

/* How long to bear with a backend that answers, but slowly, over moving this many bytes. */
uint64_t kc_tier_patience_ms(const struct kc_tier *tier, uint64_t bytes);
