#include "daemon/store/selection.h"

#include <openssl/crypto.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/wire/wire.h"
#include "daemon/store/records.h"

/* Fewer would select entries by chance. */
#define LEAST_KEY_DIGITS 8

struct key_range {
    struct kc_digest first, last;
};

static bool pad_key(struct kc_digest *out, struct kc_span prefix, char digit)
{
    char hex[2 * sizeof(*out) + 1] = "";
    if (prefix.size >= sizeof(hex) || !kc_value_is_text(prefix))
        return false;
    memset(hex, digit, sizeof(hex) - 1);
    memcpy(hex, prefix.data, prefix.size);
    return OPENSSL_hexstr2buf_ex(out->bytes, sizeof(*out), NULL, hex, 0);
}

static int add_key(struct kc_selection *selection, struct kc_span prefix)
{
    struct key_range range;
    if (prefix.size < LEAST_KEY_DIGITS || !pad_key(&range.first, prefix, '0') ||
        !pad_key(&range.last, prefix, 'f'))
        return kc_fail(KC_EINVAL, "'%.80s' is no key: give %d to 64 of its hex digits, as ls does",
                       prefix.data, LEAST_KEY_DIGITS);
    kc_buffer_append(&selection->keys, KC_SPAN_OF(range));
    return kc_buffer_check(&selection->keys);
}

int kc_selection_take_user(int64_t *out, struct kc_span value, const struct kc_user *asker)
{
    *out = (int64_t)kc_value_number(value);
    if (*out != asker->uid && !kc_user_is_admin(asker))
        return kc_fail(KC_EDENIED, "only an administrator may select by another user");
    return 0;
}

static int take_kind(struct kc_selection *selection, const char *name)
{
    enum kc_kind kind;
    if (kc_kind_parse(&kind, name)) {
        selection->kind = kc_kind_name(kind);
        return 0;
    }
    KC_BUFFER(names);
    for (kind = 0; kind < KC_KIND_COUNT; kind++)
        kc_buffer_printf(&names, "%s%s", kind ? ", " : "", kc_kind_name(kind));
    return kc_fail(KC_EINVAL, "'%.80s' is none of the kinds %s", name, kc_buffer_text(&names));
}

static int take_field(struct kc_selection *selection, const struct kc_field *field,
                      const struct kc_user *asker)
{
    switch (field->tag) {
    case KC_TAG_IDLE_MS:
        selection->used_by_ms = kc_wall_ms();
        selection->used_by_ms -= KC_MIN(kc_value_number(field->value), selection->used_by_ms);
        return 0;
    case KC_TAG_OWN:
        selection->uid = asker->uid;
        return 0;
    case KC_TAG_HOLDER:
        return kc_selection_take_user(&selection->uid, field->value, asker);
    case KC_TAG_PUBLISHER:
        return kc_selection_take_user(&selection->publisher, field->value, asker);
    case KC_TAG_KEY_PREFIX:
        return add_key(selection, field->value);
    case KC_TAG_BUILD_KIND:
        return take_kind(selection, field->value.data);
    case KC_TAG_FORCE:
        return 0;
    default: /* skipping a condition would select too much */
        return kc_fail(KC_EPROTOCOL, "kerncache %s cannot select by field %u; upgrade the daemon",
                       KC_VERSION, field->tag);
    }
}

int kc_selection_parse(struct kc_selection *out, struct kc_span fields, const struct kc_user *asker)
{
    struct kc_selection selection = {.uid = kc_user_is_admin(asker) ? KC_EVERYONE : asker->uid,
                                     .publisher = KC_EVERYONE,
                                     .used_by_ms = INT64_MAX};
    int rc = 0;
    for (struct kc_field field; rc == 0 && kc_field_next(&fields, &field);)
        rc = take_field(&selection, &field, asker);
    if (rc < 0)
        kc_selection_deinit(&selection);
    else
        *out = selection;
    return rc;
}

void kc_selection_deinit(struct kc_selection *selection)
{
    kc_buffer_deinit(&selection->keys);
}

size_t kc_db_select(struct kc_db *db, const struct kc_selection *selection, enum kc_pins pins,
                    size_t most, struct kc_buffer *out)
{
    struct key_range any = {0};
    memset(&any.last, 0xff, sizeof(any.last));
    struct kc_span keys = selection->keys.size ? kc_buffer_span(&selection->keys) : KC_SPAN_OF(any);
    size_t count = 0;
    for (; keys.size > 0 && count < most; keys = kc_span_skip(keys, sizeof(any))) {
        const struct key_range *range = (const struct key_range *)keys.data;
        sqlite3_stmt *row = kc_db_query(
            db,
            "SELECT id, uid, bytes FROM entries CROSS JOIN holds ON entry = id"
            "  WHERE key BETWEEN ? AND ? AND ? IN (uid, -1) AND ? IN (-1, " KC_SQL_PUBLISHER ")"
            "  AND used_ms <= ? AND ? IN (pinned_ms > ?, ?) AND ? IN ('', " KC_SQL_KIND ")",
            "ddiiiiiit", &range->first, &range->last, selection->uid, selection->publisher,
            (int64_t)selection->used_by_ms, (int64_t)pins, (int64_t)kc_wall_ms(),
            (int64_t)KC_PINNED_OR_NOT, selection->kind ? selection->kind : "");
        for (; count < most && kc_db_row(db, row); count++) {
            struct kc_selected hold = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                       (uint64_t)sqlite3_column_int64(row, 2)};
            kc_buffer_append(out, KC_SPAN_OF(hold));
        }
        sqlite3_reset(row);
    }
    if (out->failed)
        kc_db_fail(db, SQLITE_NOMEM, kc_strerror(KC_ENOMEM));
    return out->size / sizeof(struct kc_selected);
}

static int by_entry(const void *left, const void *right)
{
    const struct kc_selected *a = left, *b = right;
    return (a->entry > b->entry) - (a->entry < b->entry);
}

size_t kc_selected_by_entry(struct kc_buffer *holds)
{
    struct kc_selected *items = (struct kc_selected *)holds->data;
    size_t count = holds->size / sizeof(*items), kept = 0;
    if (count > 1)
        qsort(items, count, sizeof(*items), by_entry);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || items[i].entry != items[kept - 1].entry)
            items[kept++] = items[i];
    kc_buffer_truncate(holds, kept * sizeof(*items));
    return kept;
}
