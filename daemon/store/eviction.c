#include "daemon/store/eviction.h"

#include "common/base/clock.h"
#include "common/base/units.h"
#include "daemon/base/log.h"
#include "daemon/store/pins.h"

/* Evicting below this size would free too little of a disk to be worth the entries. */
#define SMALL_STORE_BYTES (UINT64_C(256) << 10)

/* Bounds how long one round keeps readers waiting. */
#define ROUND_HOLDS 2000

#define VACUUM_PAGES 1024

#define DROP_HOLD "DELETE FROM holds WHERE entry = ? AND uid = ? RETURNING 1"

#define QUOTED(words) #words
#define TEXT_OF(macro) QUOTED(macro)

/*
 * The first to go has been idle the longest for what it costs to build again. The added second
 * makes quick builds go by recency alone, while one of 40 s stays 40 times as long.
 */
#define WORST_FIRST(condition)                                                                     \
    "SELECT entry, uid FROM holds JOIN entries ON id = entry WHERE " condition                     \
    " AND pinned_ms <= ?3 ORDER BY entry = ?2, (?3 - used_ms + 1.0) / (cost_ms + 1000) DESC "      \
    "LIMIT " TEXT_OF(ROUND_HOLDS)

struct victim {
    int64_t entry, uid;
};

/* Going well below the limit spreads the cost of ranking over many additions. */
static uint64_t low_water(uint64_t limit)
{
    return limit - limit / 10;
}

bool kc_db_can_keep(const struct kc_db *db, uint64_t size)
{
    /* The space above the low water mark is for the memos and the pages' own bytes. */
    uint64_t quota = db->limits.max_size_per_user;
    return size + KC_EMPTY_STORE_BYTES <=
               low_water(KC_MIN(db->limits.max_size, kc_db_disk_space(db).room)) &&
           (quota == 0 || size <= quota);
}

uint64_t kc_db_size(struct kc_db *db)
{
    int64_t pages =
        kc_db_run(db, "PRAGMA page_count", "") - kc_db_run(db, "PRAGMA freelist_count", "");
    return (uint64_t)(KC_MAX(pages, 0) * kc_db_run(db, "PRAGMA page_size", ""));
}

static uint64_t charged_to(struct kc_db *db, int64_t uid)
{
    return (uint64_t)kc_db_run(db, "SELECT bytes FROM usage WHERE uid = ?", "i", uid);
}

static void list_victims(struct kc_db *db, sqlite3_stmt *query, struct kc_buffer *victims)
{
    while (kc_db_row(db, query)) {
        struct victim victim = {sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1)};
        kc_buffer_append(victims, KC_SPAN_OF(victim));
    }
}

static void drop_hold(struct kc_db *db, const struct victim *victim)
{
    /* A hold that cannot be deleted would be chosen again for ever. */
    if (!kc_db_run(db, DROP_HOLD, "ii", victim->entry, victim->uid))
        kc_db_fail(db, SQLITE_CORRUPT, "a hold is listed but cannot be found");
}

static uint64_t trim_user(struct kc_db *db, int64_t uid, int64_t newest)
{
    uint64_t limit = db->limits.max_size_per_user, dropped = 0;
    KC_BUFFER(victims);
    list_victims(
        db, kc_db_query(db, WORST_FIRST("uid = ?1"), "iii", uid, newest, (int64_t)kc_wall_ms()),
        &victims);
    for (size_t i = 0; i < victims.size / sizeof(struct victim); i++, dropped++) {
        const struct victim *victim = (struct victim *)victims.data + i;
        if (charged_to(db, uid) <= (victim->entry == newest ? limit : low_water(limit)))
            break;
        drop_hold(db, victim);
    }
    return dropped;
}

/* The users with a hold that is not pinned. */
#define EVICTABLE_USERS                                                                            \
    "usage WHERE EXISTS (SELECT 1 FROM holds WHERE holds.uid = usage.uid AND pinned_ms <= ?1)"

/* Takes only from users who hold at least the average, so a flood evicts its own entries. */
static uint64_t trim_store(struct kc_db *db, int64_t newest, uint64_t limit)
{
    uint64_t dropped = 0;
    int64_t now_ms = (int64_t)kc_wall_ms();
    int64_t share =
        kc_db_run(db, "SELECT sum(bytes) / count(*) FROM " EVICTABLE_USERS, "i", now_ms);
    KC_BUFFER(victims);
    list_victims(db,
                 kc_db_query(db, WORST_FIRST("uid IN (SELECT uid FROM usage WHERE bytes >= ?1)"),
                             "iii", share, newest, now_ms),
                 &victims);
    bool alone = kc_db_run(db, "SELECT count(*) FROM " EVICTABLE_USERS, "i", now_ms) == 1;

    for (size_t i = 0; i < victims.size / sizeof(struct victim); i++) {
        const struct victim *victim = (struct victim *)victims.data + i;
        if (kc_db_size(db) <= (victim->entry == newest ? limit : low_water(limit)))
            break;
        if (alone || charged_to(db, victim->uid) >= (uint64_t)share) {
            drop_hold(db, victim);
            dropped++;
        }
    }
    return dropped;
}

static uint64_t trim_once(struct kc_db *db, int64_t newest, uint64_t limit)
{
    int64_t uid = KC_EVERYONE;
    if (db->limits.max_size_per_user > 0)
        uid += kc_db_run(db, "SELECT uid + 1 FROM " EVICTABLE_USERS " AND bytes > ?2 LIMIT 1", "ii",
                         (int64_t)kc_wall_ms(), (int64_t)db->limits.max_size_per_user);
    if (uid == KC_EVERYONE && kc_db_size(db) <= limit)
        return 0;

    kc_db_begin(db);
    uint64_t dropped =
        uid == KC_EVERYONE ? trim_store(db, newest, limit) : trim_user(db, uid, newest);
    kc_db_commit(db);
    return db->failure ? 0 : dropped;
}

static uint64_t trim_to(struct kc_db *db, int64_t newest, uint64_t limit)
{
    uint64_t total = 0;
    for (uint64_t dropped; !db->failure && ((dropped = trim_once(db, newest, limit)) > 0 ||
                                            kc_db_retry_in_place(db));)
        total += dropped;
    if (total > 0)
        kc_db_shrink(db);
    return total;
}

uint64_t kc_db_trim_for_disk(struct kc_db *db, int64_t newest)
{
    struct kc_disk_space space = kc_db_disk_space(db);
    if (space.free >= space.min_free)
        return 0;
    kc_db_delete_damaged(db);
    kc_db_shrink(db);
    space = kc_db_disk_space(db);
    if (space.free >= space.min_free)
        return 0;
    uint64_t room =
        space.room - KC_MIN(space.room, SMALL_STORE_BYTES / 4); /* for the log's index */
    uint64_t dropped = trim_to(db, newest, KC_MAX(room, SMALL_STORE_BYTES));
    if (dropped > 0)
        kc_log(LOG_NOTICE, "evicted entries, as the disk had %s free (store.min_free)",
               kc_format_bytes(space.free).text);
    return dropped;
}

uint64_t kc_db_trim(struct kc_db *db, int64_t newest)
{
    uint64_t dropped = trim_to(db, newest, db->limits.max_size);
    return dropped + kc_db_trim_for_disk(db, newest);
}

bool kc_db_add_and_trim(struct kc_db *db, const struct kc_new_record *added)
{
    /* One that can never fit must not evict all others first. */
    uint64_t size = added->packed_trace.size + added->packed_artifact.size;
    if (!kc_db_can_keep(db, size))
        return false;
    uint64_t pinned_ms = kc_db_pinned_until(db, &added->record, added->hold.uid);
    int64_t id = kc_db_add(db, added);
    if (kc_db_retry_in_place(db))
        id = kc_db_add(db, added);
    if (db->failure == SQLITE_FULL) {
        /* Under a quota the disk seems to have room, so the store's own size is the limit. */
        kc_db_reset(db);
        uint64_t room = kc_db_disk_space(db).room, used = kc_db_size(db);
        uint64_t limit = used > size ? KC_MIN(room, used) : room;
        trim_to(db, 0, limit - KC_MIN(limit, size));
        id = kc_db_add(db, added);
    }
    bool is_added = !db->failure;
    if (is_added && pinned_ms > kc_wall_ms()) /* it passes to the replacement, if that fits */
        kc_db_pin(db, added->hold.uid, KC_SPAN_OF(id), pinned_ms);
    kc_db_trim(db, id);
    return is_added;
}

uint64_t kc_db_drop_selected(struct kc_db *db, const struct kc_selection *selection,
                             enum kc_pins pins)
{
    KC_BUFFER(holds);
    size_t count = kc_db_select(db, selection, pins, ROUND_HOLDS, &holds);
    uint64_t dropped = 0;
    kc_db_begin(db);
    for (size_t i = 0; i < count; i++) {
        const struct kc_selected *hold = (struct kc_selected *)holds.data + i;
        dropped += (uint64_t)kc_db_run(db, DROP_HOLD, "ii", hold->entry, hold->uid);
    }
    kc_db_commit(db);
    return db->failure ? 0 : dropped;
}

void kc_db_shrink(struct kc_db *db)
{
    if (db->failure)
        return;
    do {
        /* In steps, since each page that moves passes through the log or through memory. */
        for (int64_t left = kc_db_run(db, "PRAGMA freelist_count", ""); left > 0 && !db->failure;
             left -= VACUUM_PAGES)
            kc_db_run(db, "PRAGMA incremental_vacuum(" TEXT_OF(VACUUM_PAGES) ")", "");
        kc_db_run(db, "PRAGMA wal_checkpoint(TRUNCATE)", "");
    } while (kc_db_retry_in_place(db));
}
