#include "daemon/cache/memo.h"

#include "common/base/list.h"
#include "common/wire/wire.h"

/* Some 70,000 files of usual path length: several PyTorch installations. */
#define MAX_TABLE_BYTES ((size_t)16 << 20)

struct table {
    uid_t uid;
    struct kc_map items;
    struct kc_list by_use;
    size_t bytes;
};

struct item {
    struct kc_list link;
    struct kc_digest digest;
    size_t size;
    char file[];
};

/* In a batch, followed by the file. */
struct saved_item {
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
        kc_map_free_values(&table->items);
    kc_map_free_values(&memo->tables);
    kc_buffer_deinit(&memo->unsaved);
}

bool kc_memo_get(struct kc_memo *memo, uid_t uid, struct kc_span file, struct kc_digest *out)
{
    pthread_mutex_lock(&memo->lock);
    struct table *table = kc_map_get(&memo->tables, KC_SPAN_OF(uid));
    struct item *item = table ? kc_map_get(&table->items, file) : NULL;
    if (item) {
        kc_list_append(&table->by_use, &item->link);
        *out = item->digest;
    }
    pthread_mutex_unlock(&memo->lock);
    return item != NULL;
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

static void forget(struct table *table, struct item *item)
{
    kc_map_remove(&table->items, KC_SPAN(item->file, item->size));
    kc_list_remove(&item->link);
    table->bytes -= sizeof(*item) + item->size;
    free(item);
}

/* Whether it was news. Without memory it is simply not remembered. */
static bool remember(struct kc_memo *memo, uid_t uid, struct kc_span file,
                     const struct kc_digest *digest)
{
    struct table *table = table_of(memo, uid);
    if (!table)
        return false;
    struct item *item = kc_map_get(&table->items, file);
    if (item && kc_digest_equal(&item->digest, digest))
        return false;
    if (item)
        forget(table, item);
    while (table->bytes > MAX_TABLE_BYTES)
        forget(table, KC_LIST_FIRST(&table->by_use, struct item, link));

    item = malloc(sizeof(*item) + file.size);
    if (!item)
        return false;
    *item = (struct item){.digest = *digest, .size = file.size};
    memcpy(item->file, file.data, file.size);
    if (kc_map_put(&table->items, KC_SPAN(item->file, item->size), item) < 0) {
        free(item);
        return false;
    }
    kc_list_append(&table->by_use, &item->link);
    table->bytes += sizeof(*item) + item->size;
    return true;
}

void kc_memo_put(struct kc_memo *memo, uid_t uid, struct kc_span file,
                 const struct kc_digest *digest)
{
    pthread_mutex_lock(&memo->lock);
    if (remember(memo, uid, file, digest) && memo->unsaved.size < MAX_TABLE_BYTES) {
        struct saved_item saved = {uid, *digest};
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
        struct saved_item saved;
        if (value.size < sizeof(saved))
            continue;
        memcpy(&saved, value.data, sizeof(saved));
        remember(memo, saved.uid, kc_span_skip(value, sizeof(saved)), &saved.digest);
    }
    pthread_mutex_unlock(&memo->lock);
}
