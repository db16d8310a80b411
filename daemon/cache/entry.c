#include "daemon/cache/entry.h"

#include <stdatomic.h>

struct kc_entry *kc_entry_new(const struct kc_record *record)
{
    static atomic_uint_least64_t serial;
    struct kc_entry *entry = malloc(sizeof(*entry));
    if (entry)
        *entry = (struct kc_entry){.references = 1, .serial = ++serial, .record = *record};
    return entry;
}

struct kc_entry *kc_entry_restore(const struct kc_record *record, struct kc_span trace,
                                  struct kc_span holds)
{
    struct kc_entry *entry = kc_entry_new(record);
    if (!entry)
        return NULL;
    entry->state = KC_ENTRY_READY;
    entry->key = kc_record_key(record);
    kc_buffer_append(&entry->trace, trace);
    kc_buffer_append(&entry->holds, holds);
    if (entry->trace.failed)
        kc_entry_unref(KC_TAKE(entry));
    return entry;
}

struct kc_entry *kc_entry_ref(struct kc_entry *entry)
{
    entry->references++;
    return entry;
}

void kc_entry_unref(struct kc_entry *entry)
{
    if (!entry || --entry->references > 0)
        return;
    kc_buffer_deinit(&entry->trace);
    kc_buffer_deinit(&entry->holds);
    kc_blob_unref(entry->artifact);
    kc_blob_unref(entry->remote_header);
    kc_receipts_free(entry->receipts);
    if (entry->unstored)
        kc_packed_entry_deinit(entry->unstored);
    free(entry->unstored);
    free(entry->failure_text);
    free(entry);
}

struct kc_hold *kc_entry_hold(const struct kc_entry *entry, uid_t uid)
{
    struct kc_hold *holds = (struct kc_hold *)entry->holds.data;
    for (size_t i = 0; i < entry->holds.size / sizeof(*holds); i++)
        if (holds[i].uid == uid)
            return &holds[i];
    return NULL;
}

size_t kc_entry_memory_bytes(const struct kc_entry *entry)
{
    return sizeof(*entry) + entry->trace.capacity + entry->holds.capacity +
           kc_blob_span(entry->artifact).size + kc_blob_span(entry->remote_header).size +
           kc_receipts_memory_bytes(entry->receipts) +
           (entry->unstored ? kc_packed_entry_bytes(entry->unstored) : 0);
}
