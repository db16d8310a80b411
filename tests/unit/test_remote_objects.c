/* On the folder backend. The integration tests cover the server's. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>

#include "daemon/backends/folder.h"
#include "daemon/backends/folder_layout.h"
#include "daemon/backends/folder_sweep.h"
#include "daemon/remote/objects.h"
#include "tests/unit/helpers/packed_entries.h"
#include "tests/unit/helpers/unit.h"

#define BLOB(name) KC_CLEANUP(kc_blob_unrefp) struct kc_blob *name = NULL
#define OBJECTS "tier/" KC_TIER_ROOT "/*/*"
#define DAY_MS (24 * KC_HOUR_MS)

enum {
    ALICE = 1000,
    BOB = 1001
};

static struct kc_endpoint endpoint;
static struct kc_session session = {.backend = &kc_folder_backend, .endpoint = &endpoint};

static int enter(void **state)
{
    endpoint = (struct kc_endpoint){.address.folder = "tier",
                                    .lease_ms = KC_MINUTE_MS,
                                    .retention_ms = 30 * DAY_MS,
                                    .max_size = 1 << 30};
    return kc_keys_derive(&endpoint.keys, kc_span_text("key")) || kc_enter_folder(state);
}

#define IN_TIER(test) cmocka_unit_test_setup_teardown(test, enter, kc_leave_folder)

struct found {
    struct kc_blob *fields;
    uint64_t used_ms;
};

static bool take_header(void *out, struct kc_blob *fields, uint64_t used_ms)
{
    *(struct found *)out = (struct found){fields, used_ms};
    return false;
}

/* Fails the test if the tier gives any other bytes than the packed entry's. */
static bool serves(const struct kc_packed_entry *packed, uid_t uid)
{
    KC_BUFFER(seen);
    BLOB(fields);
    BLOB(fetched);
    BLOB(artifact);
    struct kc_entry_header header;
    struct found found = {0};
    const struct kc_digest *request = &packed->label.record.request;
    assert_ok(kc_objects_find(&session, request, uid, &seen, take_header, &found));
    assert_ok(kc_objects_find(&session, request, KC_EVERYONE, &seen, take_header, &found));
    if (!(fields = found.fields))
        return false;
    assert_ok(kc_entry_header_parse(&header, kc_blob_span(fields)));
    if (kc_objects_fetch(&session, &header, found.used_ms, &fetched, &artifact) == KC_ENOENT)
        return false;
    assert_span_equal(header.packed_trace, kc_blob_span(packed->trace));
    assert_span_equal(kc_blob_span(fetched), kc_blob_span(packed->artifact));
    return true;
}

/* Folders are marked with a slash. */
static glob_t list_files(void)
{
    glob_t found;
    assert_ok(glob(OBJECTS, GLOB_MARK, NULL, &found));
    glob(OBJECTS "/*", GLOB_APPEND, NULL, &found);
    return found;
}

#define FILES(name) KC_CLEANUP(globfree) glob_t name = list_files()

static bool is_folder(const char *path)
{
    return path[strlen(path) - 1] == '/';
}

static void age_files(uint64_t by_ms)
{
    FILES(files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct stat status;
        assert_ok(stat(files.gl_pathv[i], &status));
        status.st_mtim.tv_sec -= (time_t)(by_ms / 1000);
        assert_ok(utimensat(AT_FDCWD, files.gl_pathv[i],
                            (struct timespec[]){status.st_mtim, status.st_mtim}, 0));
    }
}

KC_TEST(an_entry_of_any_size_comes_back)
{
    static const size_t sizes[] = {0, 1000, (4 << 20) - 100, 9 << 20};
    for (unsigned i = 0; i < KC_COUNT(sizes); i++) {
        KC_PACKED_ENTRY(packed) = kc_sample_packed_entry(i, 0, KC_EVERYONE, sizes[i]);
        assert_false(serves(&packed, BOB));
        assert_int_equal(kc_objects_keep(&session, &packed.label.record, 0), KC_ENOENT);
        assert_ok(kc_objects_publish(&session, &packed));
        assert_true(serves(&packed, BOB));
        assert_ok(kc_objects_keep(&session, &packed.label.record, 0));
    }
}

static void move_index(const struct kc_digest *request, int64_t from, int64_t to)
{
    char paths[2][256];
    for (int i = 0; i < 2; i++) {
        struct kc_digest index = kc_index_name(&endpoint.keys, request, i ? to : from);
        struct kc_hex hex = kc_digest_hex(&index);
        snprintf(paths[i], sizeof(paths[i]), "tier/" KC_TIER_ROOT "/%.2s", hex.text);
        mkdir(paths[i], 0700);
        snprintf(paths[i], sizeof(paths[i]), "tier/" KC_TIER_ROOT "/%.2s/%s", hex.text, hex.text);
    }
    assert_ok(rename(paths[0], paths[1]));
}

KC_TEST(a_private_entry_stays_its_owners_wherever_it_is_put)
{
    KC_PACKED_ENTRY(packed) = kc_sample_packed_entry(1, 0, ALICE, 1000);
    assert_ok(kc_objects_publish(&session, &packed));
    assert_true(serves(&packed, ALICE));
    assert_false(serves(&packed, BOB));
    move_index(&packed.label.record.request, ALICE, BOB);
    assert_false(serves(&packed, BOB));
    move_index(&packed.label.record.request, BOB, KC_EVERYONE);
    assert_false(serves(&packed, BOB));
}

KC_TEST(any_file_that_is_cut_swapped_or_lost_is_a_miss_until_the_next_build)
{
    KC_PACKED_ENTRY(packed) = kc_sample_packed_entry(1, 0, KC_EVERYONE, 9 << 20);
    assert_ok(kc_objects_publish(&session, &packed));
    FILES(files);
    assert_int_equal(files.gl_pathc, 5); /* an index, its header and three pieces */
    for (size_t i = 0; i < 3 * files.gl_pathc; i++) {
        const char *path = files.gl_pathv[i / 3], *other = files.gl_pathv[i < 12 ? 4 : 0];
        if (is_folder(path) || is_folder(other))
            continue;
        assert_ok(i % 3 == 0   ? truncate(path, 100)
                  : i % 3 == 1 ? rename(other, path)
                               : unlink(path));
        assert_false(serves(&packed, BOB));
        assert_int_equal(kc_objects_keep(&session, &packed.label.record, 0), KC_ENOENT);
        assert_ok(kc_objects_publish(&session, &packed));
        assert_true(serves(&packed, BOB));
    }
}

static bool takes_lease(uint8_t node)
{
    struct kc_digest token = {{node}}, lessee;
    assert_ok(kc_folder_backend.lease(&session, &(struct kc_digest){{9}}, &token, &lessee));
    return kc_digest_equal(&token, &lessee);
}

static void release(uint8_t node)
{
    assert_ok(
        kc_folder_backend.release(&session, &(struct kc_digest){{9}}, &(struct kc_digest){{node}}));
}

KC_TEST(a_lease_has_one_lessee_until_it_is_released_or_expires)
{
    assert_true(takes_lease(1));
    release(2);
    assert_false(takes_lease(2));
    age_files(endpoint.lease_ms * 2 / 3);
    assert_true(takes_lease(1));
    age_files(endpoint.lease_ms * 2 / 3);
    assert_false(takes_lease(2));
    age_files(endpoint.lease_ms * 2 / 3);
    assert_true(takes_lease(2));
    assert_false(takes_lease(3));
    release(2);
    assert_true(takes_lease(3));
}

KC_TEST(a_sweep_keeps_the_pinned_and_the_recently_used)
{
    endpoint.max_size = 1 << 20;
    KC_PACKED_ENTRY(pinned) = kc_sample_packed_entry(100, 0, KC_EVERYONE, 50000);
    KC_PACKED_ENTRY(used) = kc_sample_packed_entry(101, 0, KC_EVERYONE, 50000);
    KC_PACKED_ENTRY(unused) = kc_sample_packed_entry(102, 0, KC_EVERYONE, 50000);
    assert_ok(kc_objects_publish(&session, &pinned));
    assert_ok(kc_objects_keep(&session, &pinned.label.record, 2 * DAY_MS));
    assert_ok(kc_objects_publish(&session, &pinned)); /* as by a node that built it too */
    assert_ok(kc_objects_publish(&session, &used));
    assert_ok(kc_objects_publish(&session, &unused));
    kc_write_text("tier/notes.txt", "not the tier's");
    for (unsigned number = 0; number < 30; number++) {
        KC_PACKED_ENTRY(packed) = kc_sample_packed_entry(number, 0, KC_EVERYONE, 50000);
        age_files(KC_HOUR_MS);
        assert_true(serves(&used, BOB));
        assert_ok(kc_objects_publish(&session, &packed));
        assert_ok(kc_folder_sweep(&session));
    }
    assert_true(serves(&pinned, BOB));
    assert_false(serves(&unused, BOB));

    age_files(endpoint.retention_ms + 2 * DAY_MS);
    assert_ok(kc_folder_sweep(&session));
    assert_false(serves(&pinned, BOB));
    assert_ok(access("tier/notes.txt", F_OK));
}

KC_TEST(an_entry_too_large_for_the_tier_is_not_sent)
{
    endpoint.max_size = 1 << 20;
    KC_PACKED_ENTRY(packed) = kc_sample_packed_entry(1, 0, KC_EVERYONE, 600000);
    assert_fails(kc_objects_publish(&session, &packed), KC_ELIMIT, "cluster.max_size");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_TIER(an_entry_of_any_size_comes_back),
        IN_TIER(a_private_entry_stays_its_owners_wherever_it_is_put),
        IN_TIER(any_file_that_is_cut_swapped_or_lost_is_a_miss_until_the_next_build),
        IN_TIER(a_lease_has_one_lessee_until_it_is_released_or_expires),
        IN_TIER(a_sweep_keeps_the_pinned_and_the_recently_used),
        IN_TIER(an_entry_too_large_for_the_tier_is_not_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
