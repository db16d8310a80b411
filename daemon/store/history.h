/* Each user's recent builds, kept to tell why something was built again. */
#pragma once

#include <sys/types.h>

#include "daemon/base/blob.h"
#include "daemon/store/database.h"

#define KC_HISTORY_PER_USER 1000 /* builds, and as many other rows */

struct kc_past_build {
    uid_t uid;
    const char *name;
    struct kc_digest request;
    struct kc_digest source;
    struct kc_span outline; /* fields: enough of the spec to tell what differs from another */
    const char *cause;
    const char *reason;
    uint64_t cost_ms;
    uint64_t queued_ms; /* for which it waited for a slot */
    bool failed;
    bool uncached;
    uint64_t removed_ms; /* when the user lost its entry, or 0 */
};

void kc_db_add_history(struct kc_db *db, const struct kc_past_build *build);

/* The digest of the sources that an outline has, or zero. */
struct kc_digest kc_outline_source(struct kc_span outline);

/* The user's latest outline of a request, without this machine's folders. NULL if there is none. */
struct kc_blob *kc_db_read_outline(struct kc_db *db, uid_t uid, const struct kc_digest *request);

/* Whether the user holds an entry of this name, but of another request. */
bool kc_db_holds_namesake(struct kc_db *db, const struct kc_past_build *like);

/*
 * The user's build under this name that is most like `like`: of the same request, else of the same
 * source, else the latest. Its outline is borrowed until the next statement.
 */
bool kc_db_find_history(struct kc_db *db, const struct kc_past_build *like,
                        struct kc_past_build *out);

/* The same, but only of that very request, which spares it a sort of all of that name. */
bool kc_db_find_own_history(struct kc_db *db, const struct kc_past_build *like,
                            struct kc_past_build *out);
