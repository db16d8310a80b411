#include "daemon/cache/memo.h"

#include "common/base/list.h"
#include "common/wire/wire.h"

/* Some 70,000 files of usual path length: several PyTorch installations. */
#define MAX_TABLE_BYTES ((size_t)16 << 20)

struct table {
    uid_t uid;
    struct kc_map notes;
    struct kc_list by_use;
    size_t bytes;
};

struct note {
    struct kc_list link;
    struct kc_digest digest;
    size_t size;
    char file[];
};

/* In a batch, followed by the file. */
struct saved_note {
    uint32_t uid;
    struct kc_digest digest;
};

void kc_memo_init(struct kc_memo *memo)
{
    *memo = (struct kc_memo){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void kc_memo_deinit(struct kc_memo *memo)
{
    KC_MAP_EACH (table, &memo->tables, struct table)
        kc_map_free_values(&table->notes);
    kc_map_free_values(&memo->tables);
    kc_buffer_deinit(&memo->unsaved);
}

bool kc_memo_get(struct kc_memo *memo, uid_t uid, struct kc_span file, struct kc_digest *out)
{
    pthread_mutex_lock(&memo->lock);
    struct table *table = kc_map_get(&memo->tables, KC_SPAN_OF(uid));
    struct note *note = table ? kc_map_get(&table->notes, file) : NULL;
    if (note) {
        kc_list_append(&table->by_use, &note->link);
        *out = note->digest;
    }
    pthread_mutex_unlock(&memo->lock);
    return note != NULL;
}

static struct table *table_of(struct kc_memo *memo, uid_t uid)
{
    struct table *table = kc_map_get(&memo->tables, KC_SPAN_OF(uid));
    if (table || !(table = calloc(1, sizeof(*table))))
        return table;
    table->uid = uid;
    kc_list_init(&table->by_use);
    if (kc_map_put(&memo->tables, KC_SPAN_OF(table->uid), table) < 0)
        free(KC_TAKE(table));
    return table;
}

static void forget(struct table *table, struct note *note)
{
    kc_map_remove(&table->notes, KC_SPAN(note->file, note->size));
    kc_list_remove(&note->link);
    table->bytes -= sizeof(*note) + note->size;
    free(note);
}

/* Whether it was news. Without memory it is simply not remembered. */
static bool remember(struct kc_memo *memo, uid_t uid, struct kc_span file,
                     const struct kc_digest *digest)
{
    struct table *table = table_of(memo, uid);
    if (!table)
        return false;
    struct note *note = kc_map_get(&table->notes, file);
    if (note && kc_digest_equal(&note->digest, digest))
        return false;
    if (note)
        forget(table, note);
    while (table->bytes > MAX_TABLE_BYTES)
        forget(table, KC_LIST_FIRST(&table->by_use, struct note, link));

    note = malloc(sizeof(*note) + file.size);
    if (!note)
        return false;
    *note = (struct note){.digest = *digest, .size = file.size};
    memcpy(note->file, file.data, file.size);
    if (kc_map_put(&table->notes, KC_SPAN(note->file, note->size), note) < 0) {
        free(note);
        return false;
    }
    kc_list_append(&table->by_use, &note->link);
    table->bytes += sizeof(*note) + note->size;
    return true;
}

void kc_memo_put(struct kc_memo *memo, uid_t uid, struct kc_span file,
                 const struct kc_digest *digest)
{
    pthread_mutex_lock(&memo->lock);
    if (remember(memo, uid, file, digest) && memo->unsaved.size < MAX_TABLE_BYTES) {
        struct saved_note saved = {uid, *digest};
        char *value = kc_put_room(&memo->unsaved, KC_TAG_FILE, sizeof(saved) + file.size);
        if (value)
            memcpy(mempcpy(value, &saved, sizeof(saved)), file.data, file.size);
    }
    pthread_mutex_unlock(&memo->lock);
}

struct kc_buffer kc_memo_take_unsaved(struct kc_memo *memo)
{
    pthread_mutex_lock(&memo->lock);
    struct kc_buffer batch = kc_buffer_move(&memo->unsaved);
    pthread_mutex_unlock(&memo->lock);
    return batch;
}

void kc_memo_restore(struct kc_memo *memo, struct kc_span batch)
{
    pthread_mutex_lock(&memo->lock);
    KC_FIELDS_EACH (value, batch, KC_TAG_FILE) {
        struct saved_note saved;
        if (value.size < sizeof(saved))
            continue;
        memcpy(&saved, value.data, sizeof(saved));
        remember(memo, saved.uid, kc_span_skip(value, sizeof(saved)), &saved.digest);
    }
    pthread_mutex_unlock(&memo->lock);
}
