#include "daemon/store/pins.h"

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"

/* Of one user, or of KC_EVERYONE. An entry that several have pinned counts once. */
static uint64_t pinned_bytes(struct kc_db *db, int64_t uid)
{
    return (uint64_t)kc_db_run(db,
                               "SELECT sum(bytes) FROM entries WHERE id IN (SELECT entry FROM holds"
                               "  WHERE pinned_ms > ?2 AND ?1 IN (uid, -1))",
                               "ii", uid, (int64_t)kc_wall_ms());
}

/* Eviction stops at nine tenths of a limit, and some room must be left for new builds. */
static uint64_t pinnable(uint64_t limit)
{
    return limit - limit / 5;
}

static uint64_t remainder_of(uint64_t limit, uint64_t used)
{
    return limit - KC_MIN(used, limit);
}

uint64_t kc_db_room(struct kc_db *db, uid_t uid)
{
    uint64_t quota = db->limits.max_size_per_user;
    uint64_t room = remainder_of(pinnable(KC_MIN(db->limits.max_size, kc_db_disk_space(db).room)),
                                 pinned_bytes(db, KC_EVERYONE));
    return quota ? KC_MIN(room, remainder_of(pinnable(quota), pinned_bytes(db, uid))) : room;
}

static int check_limit(struct kc_db *db, int64_t uid, uint64_t limit, const char *setting)
{
    uint64_t bytes = pinned_bytes(db, uid);
    if (bytes <= pinnable(limit))
        return 0;
    return kc_fail(KC_ELIMIT, "nothing was pinned: %s would be, and pins may take %s (80%% of %s)",
                   kc_format_bytes(bytes).text, kc_format_bytes(pinnable(limit)).text, setting);
}

int kc_db_pin(struct kc_db *db, uid_t uid, struct kc_span ids, uint64_t until_ms)
{
    kc_db_begin(db);
    for (size_t i = 0; i < ids.size / sizeof(int64_t); i++)
        kc_db_run(db, "UPDATE holds SET pinned_ms = max(pinned_ms, ?) WHERE entry = ? AND uid = ?",
                  "iii", (int64_t)until_ms, ((const int64_t *)ids.data)[i], (int64_t)uid);

    uint64_t quota = db->limits.max_size_per_user;
    int rc = quota ? check_limit(db, uid, quota, "store.max_size_per_user") : 0;
    if (rc == 0)
        rc = check_limit(db, KC_EVERYONE, db->limits.max_size, "store.max_size");
    if (rc < 0)
        kc_db_run(db, "ROLLBACK", "");
    else
        kc_db_commit(db);
    return db->failure ? kc_fail(KC_EIO, "nothing was pinned: the store failed: %s", db->trouble)
                       : rc;
}

int kc_db_unpin(struct kc_db *db, const struct kc_selection *selection, struct kc_buffer *lifted)
{
    size_t count = kc_db_select(db, selection, KC_PINNED, SIZE_MAX, lifted);
    kc_db_begin(db);
    for (size_t i = 0; i < count; i++) {
        const struct kc_selected *hold = (struct kc_selected *)lifted->data + i;
        kc_db_run(db, "UPDATE holds SET pinned_ms = 0 WHERE entry = ? AND uid = ?", "ii",
                  hold->entry, hold->uid);
    }
    kc_db_commit(db);
    kc_selected_by_entry(lifted);
    return db->failure ? kc_fail(KC_EIO, "no pin was lifted: the store failed: %s", db->trouble)
                       : 0;
}

uint64_t kc_db_pinned_until(struct kc_db *db, const struct kc_record *record, uid_t uid)
{
    return (uint64_t)kc_db_run(db,
                               "SELECT pinned_ms FROM entries JOIN holds ON entry = id AND uid = ?"
                               "  WHERE request = ? AND trace = ? AND owner = ?",
                               "iddi", (int64_t)uid, &record->request, &record->trace,
                               record->owner);
}

bool kc_db_is_pinned(struct kc_db *db, int64_t id)
{
    return kc_db_run(db, "SELECT 1 FROM holds WHERE entry = ? AND pinned_ms > ? LIMIT 1", "ii", id,
                     (int64_t)kc_wall_ms());
}
