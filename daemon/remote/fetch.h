/* Fetching the artifact of an entry whose trace has matched, and adding the entry to the store. */
#pragma once

#include "daemon/remote/tier.h"
#include "daemon/users/user.h"

/*
 * As kc_transfer_load_artifact(), for an entry with a remote header. The user comes to hold it.
 * Unless it is urgent, it may be left for a later call, so that a user's limit keeps room for a
 * job.
 */
int kc_tier_fetch(struct kc_tier *tier, struct kc_family *family, struct kc_entry *entry,
                  struct kc_user *user, bool urgent);
