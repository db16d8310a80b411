#include "daemon/store/packed_entry.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/wire/wire.h"

struct kc_packed_entry kc_packed_entry_ref(const struct kc_packed_entry *packed)
{
    return (struct kc_packed_entry){packed->label, kc_blob_ref(packed->trace),
                                    kc_blob_ref(packed->artifact), NULL};
}

void kc_packed_entry_deinit(struct kc_packed_entry *packed)
{
    kc_blob_unref(KC_TAKE(packed->trace));
    kc_blob_unref(KC_TAKE(packed->artifact));
    kc_blob_unref(KC_TAKE(packed->outline));
}

static int check_digest(const struct kc_blob *packed, const struct kc_digest *digest)
{
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *bytes = NULL;
    return kc_unpack_checked(&bytes, kc_blob_span(packed), digest);
}

int kc_packed_entry_check(const struct kc_packed_entry *packed)
{
    int rc = check_digest(packed->trace, &packed->label.record.trace);
    return rc < 0 ? rc : check_digest(packed->artifact, &packed->label.record.artifact);
}

void kc_label_put(struct kc_buffer *fields, const struct kc_label *label)
{
    const struct kc_record *record = &label->record;
    kc_put(fields, KC_TAG_REQUEST_DIGEST, KC_SPAN_OF(record->request));
    kc_put(fields, KC_TAG_TRACE_DIGEST, KC_SPAN_OF(record->trace));
    kc_put(fields, KC_TAG_DIGEST, KC_SPAN_OF(record->artifact));
    kc_put_number(fields, KC_TAG_OWNER, (uint64_t)record->owner);
    if (record->publisher != KC_PUBLISHER_UNKNOWN)
        kc_put_number(fields, KC_TAG_PUBLISHER, (uint64_t)record->publisher);
    kc_put_number(fields, KC_TAG_HOLDER, label->holder);
    kc_put_number(fields, KC_TAG_COST_MS, record->cost_ms);
    kc_put_text(fields, KC_TAG_TOOLCHAIN, record->toolchain);
    kc_put_text(fields, KC_TAG_NAME, label->name);
    kc_put_text(fields, KC_TAG_ARCH, label->arch);
    kc_put_text(fields, KC_TAG_BUILD_KIND, kc_kind_name(record->kind));
}

static bool get_exactly(void *out, size_t size, struct kc_span fields, enum kc_tag tag)
{
    struct kc_span value = kc_get(fields, tag);
    return value.size == size && memcpy(out, value.data, size);
}

static bool get_text(char *out, size_t room, struct kc_span fields, enum kc_tag tag)
{
    struct kc_span value = kc_get(fields, tag);
    return kc_value_is_text(value) && value.size < room && memcpy(out, value.data, value.size + 1);
}

#define INTO(field) &(field), sizeof(field)

int kc_label_get(struct kc_label *out, struct kc_span fields)
{
    struct kc_label label = {.holder = (uid_t)kc_get_number(fields, KC_TAG_HOLDER)};
    struct kc_record *record = &label.record;
    if (kc_fields_check(fields) < 0 ||
        !get_exactly(INTO(record->request), fields, KC_TAG_REQUEST_DIGEST) ||
        !get_exactly(INTO(record->trace), fields, KC_TAG_TRACE_DIGEST) ||
        !get_exactly(INTO(record->artifact), fields, KC_TAG_DIGEST) ||
        !get_exactly(INTO(record->owner), fields, KC_TAG_OWNER) ||
        !get_exactly(INTO(record->cost_ms), fields, KC_TAG_COST_MS) ||
        !get_text(record->toolchain, sizeof(record->toolchain), fields, KC_TAG_TOOLCHAIN) ||
        !get_text(label.name, sizeof(label.name), fields, KC_TAG_NAME) ||
        !get_text(label.arch, sizeof(label.arch), fields, KC_TAG_ARCH))
        return kc_fail(KC_EPROTOCOL, "an entry's label is malformed");
    record->kind =
        kc_kind_of(kc_get_text(fields, KC_TAG_BUILD_KIND), *record->toolchain, label.name);
    if (!get_exactly(INTO(record->publisher), fields, KC_TAG_PUBLISHER))
        record->publisher = KC_PUBLISHER_UNKNOWN;
    *out = label;
    return 0;
}

int64_t kc_db_find_held(struct kc_db *db, uid_t uid, const struct kc_digest *key,
                        const struct kc_uids *trusted)
{
    sqlite3_stmt *row = kc_db_query(db,
                                    "SELECT id, owner, " KC_SQL_PUBLISHER
                                    "  FROM entries CROSS JOIN holds ON entry = id AND uid = ?"
                                    "  WHERE key = ? ORDER BY used_ms DESC",
                                    "id", (int64_t)uid, key);
    int64_t id = 0;
    while (!id && kc_db_row(db, row)) {
        struct kc_record record = {.owner = sqlite3_column_int64(row, 1),
                                   .publisher = sqlite3_column_int64(row, 2)};
        if (kc_record_serves(&record, uid, trusted))
            id = sqlite3_column_int64(row, 0);
    }
    sqlite3_reset(row);
    return id;
}

bool kc_db_read_label(struct kc_db *db, int64_t id, uid_t holder, struct kc_label *out)
{
    *out = (struct kc_label){.holder = holder};
    if (!kc_db_read_record(db, id, &out->record))
        return false;
    sqlite3_stmt *query = kc_db_query(db, "SELECT name, arch FROM entries WHERE id = ?", "i", id);
    if (!kc_db_row(db, query))
        return false;
    snprintf(out->name, sizeof(out->name), "%s", kc_db_text(query, 0));
    snprintf(out->arch, sizeof(out->arch), "%s", kc_db_text(query, 1));
    sqlite3_reset(query);
    return true;
}

bool kc_db_read_packed_entry(struct kc_db *db, const struct kc_label *label,
                             struct kc_packed_entry *out)
{
    *out = (struct kc_packed_entry){*label, kc_db_read_blob(db, &label->record.trace),
                                    kc_db_read_blob(db, &label->record.artifact), NULL};
    if (!out->trace || !out->artifact)
        kc_packed_entry_deinit(out);
    return out->trace != NULL;
}

struct kc_new_record kc_packed_entry_as_record(const struct kc_packed_entry *packed)
{
    return (struct kc_new_record){
        .record = packed->label.record,
        .hold = {.uid = packed->label.holder, .used_ms = kc_wall_ms()},
        .name = packed->label.name,
        .arch = packed->label.arch,
        .packed_trace = kc_blob_span(packed->trace),
        .packed_artifact = kc_blob_span(packed->artifact),
    };
}
