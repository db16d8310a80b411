#include "common/wire/wire.h"
#include "daemon/bundle/bundle.h"
#include "daemon/store/packing.h"
#include "tests/unit/helpers/packed_entries.h"
#include "tests/unit/helpers/unit.h"

static void write_bundle(struct kc_buffer *out, const struct kc_packed_entry *packed, size_t count)
{
    struct kc_hasher written;
    kc_bundle_begin(&written, out);
    for (size_t i = 0; i < count; i++)
        kc_bundle_add(&written, out, &packed[i]);
    kc_bundle_end(&written, out);
}

/* Gives the number of entries. */
static int read_bundle(struct kc_span bundle, struct kc_bundle_entry *last)
{
    struct kc_bundle_reader reader;
    int rc = kc_bundle_open(&reader, bundle);
    if (rc < 0)
        return rc;
    while ((rc = kc_bundle_next(&reader, last)) > 0)
        ;
    return rc < 0 ? rc : (int)reader.count;
}

KC_TEST(entries_come_back_without_their_users)
{
    KC_PACKED_ENTRY(packed) = kc_sample_packed_entry(1, 1, 1000, 5000);
    KC_BUFFER(empty);
    KC_BUFFER(bundle);
    struct kc_bundle_entry entry;
    write_bundle(&empty, NULL, 0);
    write_bundle(&bundle, &packed, 1);
    assert_int_equal(read_bundle(kc_buffer_span(&empty), &entry), 0);
    assert_int_equal(read_bundle(kc_buffer_span(&bundle), &entry), 1);

    assert_span_equal(entry.packed_trace, kc_blob_span(packed.trace));
    assert_span_equal(entry.packed_artifact, kc_blob_span(packed.artifact));
    assert_string_equal(entry.label.name, "secret.cu");
    assert_string_equal(entry.label.arch, "sm_90");
    assert_int_equal(entry.label.holder, 0);
    packed.label.record.owner = 0;
    packed.label.record.publisher = KC_PUBLISHER_UNKNOWN;
    assert_memory_equal(&entry.label.record, &packed.label.record, sizeof(struct kc_record));
}

KC_TEST(any_changed_byte_cut_or_addition_is_refused)
{
    KC_PACKED_ENTRY(first) = kc_sample_packed_entry(1, 1, KC_EVERYONE, 50);
    KC_PACKED_ENTRY(second) = kc_sample_packed_entry(2, 1, KC_EVERYONE, 50);
    KC_BUFFER(bundle);
    struct kc_bundle_entry entry;
    write_bundle(&bundle, (struct kc_packed_entry[]){first, second}, 2);
    for (size_t i = 0; i < bundle.size; i++) {
        bundle.data[i] ^= 1;
        assert_int_equal(read_bundle(kc_buffer_span(&bundle), &entry), KC_EINVAL);
        bundle.data[i] ^= 1;
        assert_int_equal(read_bundle(KC_SPAN(bundle.data, i), &entry), KC_EINVAL);
    }
    kc_buffer_append(&bundle, kc_span_text("\n"));
    assert_fails(read_bundle(kc_buffer_span(&bundle), &entry), KC_EINVAL, "follow its end");
}

KC_TEST(a_label_must_tell_the_truth_about_a_well_formed_entry)
{
    KC_PACKED_ENTRY(packed) = kc_sample_packed_entry(1, 1, KC_EVERYONE, 50);
    KC_BUFFER(bundle);
    struct kc_bundle_entry entry;
    kc_blob_unref(packed.trace);
    packed.trace = kc_pack(kc_span_text("no trace"));
    write_bundle(&bundle, &packed, 1);
    assert_fails(read_bundle(kc_buffer_span(&bundle), &entry), KC_EINVAL, "digest on its label");

    packed.label.record.trace = kc_digest_of(kc_span_text("no trace"));
    kc_buffer_truncate(&bundle, 0);
    write_bundle(&bundle, &packed, 1);
    assert_fails(read_bundle(kc_buffer_span(&bundle), &entry), KC_EINVAL, "malformed");
}

KC_TEST(a_later_format_is_named)
{
    KC_BUFFER(head);
    kc_put_text(&head, KC_TAG_TEXT, "kerncache bundle");
    kc_put_number(&head, KC_TAG_VERSION, 2);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *frame = kc_pack(kc_buffer_span(&head));
    assert_fails(read_bundle(kc_blob_span(frame), NULL), KC_EINVAL, "has format 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_come_back_without_their_users),
        cmocka_unit_test(any_changed_byte_cut_or_addition_is_refused),
        cmocka_unit_test(a_label_must_tell_the_truth_about_a_well_formed_entry),
        cmocka_unit_test(a_later_format_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
