/* Moving entries between the catalog and the store. Each wakes the family's waiters when done. */
#pragma once

#include "daemon/cache/catalog.h"
#include "daemon/users/user.h"

/* As kc_family_acquire(). A new family gets its stored entries, and then becomes `loaded`. */
struct kc_family *kc_transfer_acquire_family(struct kc_catalog *catalog,
                                             const struct kc_digest *request);

/* For entries that reached the store directly: a family that is in memory looks for them. */
void kc_transfer_reload(struct kc_catalog *catalog, const struct kc_digest *request);

/* Sets the entry's `artifact`, or makes the entry GONE. */
int kc_transfer_load_artifact(struct kc_family *family, struct kc_entry *entry);

/*
 * Takes the digests of a built entry and makes it READY, then writes it and clears `saving`. The
 * builder is charged for the artifact until then. The artifact lies within `message`.
 */
int kc_transfer_save(struct kc_family *family, struct kc_entry *entry, struct kc_blob *message,
                     struct kc_span artifact, struct kc_user *builder, const char *name,
                     const char *arch);

/* Writes a READY entry that came from elsewhere, packed already. */
void kc_transfer_save_packed_entry(struct kc_family *family, struct kc_entry *entry,
                                   const struct kc_packed_entry *packed);

/* Writes the uses that have gathered, ahead of any job that is submitted later. */
void kc_transfer_save_uses(struct kc_catalog *catalog);
