#include "daemon/backends/s3_listing.h"
#include "tests/unit/helpers/unit.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define NAME "01/" HEX
#define KEY(name, second)                                                                          \
    "<Contents><Key>a&amp;b/" KC_S3_ROOT name "</Key><LastModified>1970-01-01T00:00:" second       \
    ".000Z</LastModified><Size>7</Size></Contents>"
#define PAGE(more, keys) kc_span_text("<IsTruncated>" more "</IsTruncated>" keys)

static int collect(void *objects, const struct kc_s3_object *object)
{
    kc_buffer_append(objects, KC_SPAN_OF(*object));
    return 0;
}

KC_TEST(markers_join_their_object_across_pages)
{
    KC_BUFFER(found);
    struct kc_s3_listing listing = {.visit = collect, .context = &found};
    assert_ok(kc_s3_listing_add_page(&listing, PAGE("true", KEY(NAME "-" HEX, "01")), 1));
    assert_ok(kc_s3_listing_add_page(
        &listing,
        PAGE("false", KEY(NAME "-" HEX ".pin-50", "02") KEY(NAME "-" HEX ".txt", "59")
                          KEY(NAME "-" HEX ".used", "03") KEY(NAME ".lease", "04")
                              KEY("02/" HEX ".used", "05") KEY("notes", "06")),
        1));
    const struct kc_s3_object *objects = (const struct kc_s3_object *)found.data;
    assert_int_equal(found.size, 3 * sizeof(*objects));
    assert_string_equal(objects[0].name.text, NAME "-" HEX);
    assert_true(objects[0].exists && objects[0].has_use && !objects[0].is_lease);
    assert_int_equal(objects[0].bytes, 7);
    assert_int_equal(objects[0].used_ms, 50000);
    assert_true(objects[1].is_lease);
    assert_false(objects[2].exists);
}

KC_TEST(a_server_that_repeats_a_page_is_not_asked_for_ever)
{
    KC_BUFFER(found);
    struct kc_s3_listing listing = {.visit = collect, .context = &found};
    assert_ok(kc_s3_listing_add_page(&listing, PAGE("true", KEY(NAME, "01")), 1));
    assert_fails(kc_s3_listing_add_page(&listing, PAGE("true", KEY(NAME, "01")), 1), KC_EIO,
                 "do not advance");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(markers_join_their_object_across_pages),
        cmocka_unit_test(a_server_that_repeats_a_page_is_not_asked_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
