#include "daemon/cache/catalog.h"

#include "common/base/clock.h"

void kc_catalog_init(struct kc_catalog *catalog, uv_loop_t *loop, const struct kc_config *config,
                     struct kc_store *store)
{
    *catalog = (struct kc_catalog){.loop = loop, .config = config, .store = store};
    kc_list_init(&catalog->idle);
    kc_list_init(&catalog->unsaved);
}

static void free_idle_family(struct kc_family *family)
{
    KC_LIST_EACH (entry, &family->entries, struct kc_entry, family_link)
        kc_family_remove(entry, KC_ENTRY_GONE);
    family->catalog->idle_bytes -= family->idle_bytes;
    kc_list_remove(&family->idle_link);
    kc_map_remove(&family->catalog->families, KC_SPAN_OF(family->request));
    free(family);
}

void kc_catalog_deinit(struct kc_catalog *catalog)
{
    KC_LIST_EACH (family, &catalog->idle, struct kc_family, idle_link)
        free_idle_family(family);
    kc_map_deinit(&catalog->families);
}

struct kc_family *kc_family_retain(struct kc_family *family)
{
    family->references++;
    kc_list_remove(&family->idle_link);
    family->catalog->idle_bytes -= family->idle_bytes;
    family->idle_bytes = 0;
    return family;
}

struct kc_family *kc_family_acquire(struct kc_catalog *catalog, const struct kc_digest *request)
{
    struct kc_family *family = kc_map_get(&catalog->families, KC_SPAN_OF(*request));
    if (family)
        return kc_family_retain(family);

    family = malloc(sizeof(*family));
    if (!family)
        return NULL;
    *family = (struct kc_family){.catalog = catalog, .request = *request, .references = 1};
    kc_list_init(&family->entries);
    kc_list_init(&family->waiters);
    if (kc_map_put(&catalog->families, KC_SPAN_OF(family->request), family) < 0) {
        free(family);
        return NULL;
    }
    return family;
}

void kc_family_release(struct kc_family *family)
{
    if (!family || --family->references > 0)
        return;
    struct kc_catalog *catalog = family->catalog;
    family->idle_bytes = sizeof(*family);
    KC_LIST_EACH (entry, &family->entries, struct kc_entry, family_link)
        family->idle_bytes += kc_entry_memory_bytes(entry);
    catalog->idle_bytes += family->idle_bytes;
    kc_list_append(&catalog->idle, &family->idle_link);

    /* One that could never fit must not push all others out first. */
    uint64_t limit = catalog->config->store_memory;
    if (kc_list_empty(&family->entries) || family->idle_bytes > limit)
        free_idle_family(family);
    KC_LIST_EACH (oldest, &catalog->idle, struct kc_family, idle_link) {
        if (catalog->idle_bytes <= limit)
            break;
        free_idle_family(oldest);
    }
}

void kc_family_add(struct kc_family *family, struct kc_entry *entry)
{
    kc_list_prepend(&family->entries, &kc_entry_ref(entry)->family_link);
}

void kc_family_remove(struct kc_entry *entry, enum kc_entry_state state)
{
    entry->state = state;
    if (!kc_list_linked(&entry->family_link))
        return;
    kc_list_remove(&entry->family_link);
    kc_entry_unref(entry);
}

static bool has_entry(const struct kc_family *family, const struct kc_record *record)
{
    KC_LIST_EACH (entry, &family->entries, struct kc_entry, family_link)
        if (entry->state == KC_ENTRY_READY && entry->record.owner == record->owner &&
            entry->record.publisher == record->publisher &&
            kc_digest_equal(&entry->record.trace, &record->trace) &&
            kc_digest_equal(&entry->record.artifact, &record->artifact))
            return true;
    return false;
}

void kc_family_merge(struct kc_family *family, struct kc_list *entries)
{
    KC_LIST_EACH (entry, entries, struct kc_entry, family_link) {
        kc_list_remove(&entry->family_link);
        if (!has_entry(family, &entry->record))
            kc_family_add(family, entry);
        kc_entry_unref(entry);
    }
}

void kc_family_use(struct kc_family *family, struct kc_entry *entry, uid_t uid, bool is_hit)
{
    struct kc_hold *hold = kc_entry_hold(entry, uid);
    if (!hold && (hold = kc_buffer_extend(&entry->holds, sizeof(*hold))))
        *hold = (struct kc_hold){.uid = uid};
    if (!hold || !kc_list_linked(&entry->family_link))
        return;
    hold->used_ms = kc_wall_ms();
    hold->hits += is_hit;
    hold->unsaved |= is_hit || !entry->saving;
    kc_list_prepend(&family->entries, &entry->family_link);
    if (hold->unsaved && !kc_list_linked(&entry->unsaved_link))
        kc_list_append(&family->catalog->unsaved, &kc_entry_ref(entry)->unsaved_link);
}

static void forget_entries(struct kc_family *family, const struct kc_digest *seal)
{
    KC_LIST_EACH (entry, &family->entries, struct kc_entry, family_link) {
        struct kc_digest own = kc_record_seal(&entry->record);
        /* Those who waited for an entry still get it, even if it was too large to keep. */
        if (entry->state == KC_ENTRY_READY && (!seal || kc_digest_equal(seal, &own)))
            kc_family_remove(entry, entry->artifact ? KC_ENTRY_READY : KC_ENTRY_GONE);
    }
}

void kc_catalog_forget(void *context, const struct kc_dropped *dropped)
{
    struct kc_catalog *catalog = context;
    if (!dropped) {
        KC_MAP_EACH (family, &catalog->families, struct kc_family)
            forget_entries(family, NULL);
        return;
    }
    struct kc_family *family = kc_map_get(&catalog->families, KC_SPAN_OF(dropped->request));
    if (family) {
        forget_entries(kc_family_retain(family), &dropped->seal);
        kc_family_release(family);
    }
}
