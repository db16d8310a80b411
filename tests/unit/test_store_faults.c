/*
 * Fails each write of the store in turn, and flips bits in its files. KC_SOAK=1 flips a bit in
 * every byte instead of a sample, and KC_PART=I/N does the Ith of N shares of the work, from 0. Any
 * wrong artifact fails kc_sample_is_served().
 */
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "common/base/clock.h"
#include "daemon/store/eviction.h"
#include "tests/unit/helpers/samples.h"
#include "tests/unit/helpers/unit.h"

enum {
    SAMPLES = 5,
    VERSION_OFFSET = 60, /* of user_version in SQLite's header */
};

static const struct kc_store_limits limits = {.max_size = KC_EMPTY_STORE_BYTES + (34 << 10)};

/* A run takes some milliseconds. One that hangs must not look like one that is slow. */
#define RUN_TIMEOUT_S 120

static unsigned long part, parts = 1;

static struct fault {
    int error;
    bool lasting; /* every later write fails too */
    bool tearing; /* half of the bytes reach the disk */
    long at, writes;
} fault;

static bool strikes(void)
{
    long write = fault.writes++;
    if (!fault.error || write < fault.at || (write > fault.at && !fault.lasting))
        return false;
    errno = fault.error;
    return true;
}

/* These take the place of libc's, and are all that SQLite changes a file's bytes with. */

KC_API ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset)
{
    if (!strikes())
        return syscall(SYS_pwrite64, fd, bytes, size, offset);
    if (fault.tearing)
        syscall(SYS_pwrite64, fd, bytes, size / 2, offset);
    return -1;
}

KC_API int ftruncate64(int fd, off64_t size)
{
    return strikes() ? -1 : (int)syscall(SYS_ftruncate, fd, size);
}

KC_API int fdatasync(int fd)
{
    (void)fd;
    return strikes() ? -1 : 0;
}

static struct kc_sample sample(unsigned number)
{
    return (struct kc_sample){.number = number, .size = 1 + number * 2500, .uid = number % 2};
}

static void remove_store(void)
{
    unlink(KC_STORE_FILE);
    unlink(KC_STORE_FILE "-wal");
    unlink(KC_STORE_FILE "-shm");
    unlink(KC_STORE_FILE ".damaged");
}

/* Every kind of write: creation, additions, uses, memos, eviction, collection and shrinking. */
static void work_on(struct kc_db *db)
{
    for (unsigned number = 0; number < SAMPLES; number++)
        if (!kc_sample_is_served(db, sample(number)))
            kc_sample_add(db, sample(number));

    struct kc_record record = kc_sample_record(sample(1));
    kc_db_begin(db);
    kc_db_hold(db, &record, &(struct kc_hold){.uid = 7, .hits = 1});
    kc_db_commit(db);
    kc_db_reset(db);
    kc_db_add_memo(db, "boot", kc_span_text("batch"));
    kc_db_reset(db);
    kc_sample_add(db, (struct kc_sample){.number = 99, .size = 20000});
    kc_sample_gc(db, 1, kc_wall_ms());
    kc_db_shrink(db);
    kc_db_reset(db);
    for (unsigned number = 0; number < SAMPLES; number++)
        kc_sample_is_served(db, sample(number));
}

/* A rebuild may find damage first, which costs that attempt. */
static bool caches_again(struct kc_db *db)
{
    for (unsigned number = 0; number < SAMPLES; number++) {
        for (int attempts = 0; !kc_sample_is_served(db, sample(number)); attempts++) {
            if (attempts == 3)
                return false;
            db->opened_ms -= KC_MINUTE_MS; /* as if it were time to open it again */
            kc_sample_add(db, sample(number));
        }
    }
    return true;
}

/* Whether the work came as far as the fault. */
static bool survives(struct fault planned)
{
    alarm(RUN_TIMEOUT_S);
    remove_store();
    fault = planned;
    KC_DB(db);
    kc_sample_open(&db, limits);
    work_on(&db);
    if (planned.tearing) /* a restart, instead of going on */
        kc_db_close(&db);
    bool struck = fault.writes > fault.at;
    fault = (struct fault){0};

    if (planned.tearing)
        kc_sample_open(&db, limits);
    if (!caches_again(&db) || access(KC_STORE_FILE ".damaged", F_OK) == 0)
        fail_msg("no recovery from a failure of write %ld: %s", planned.at, db.trouble);
    kc_assert_store_is_sound(&db);
    return struck;
}

static void fail_each_write(struct fault planned)
{
    for (planned.at = (long)part; survives(planned);)
        planned.at += (long)parts;
    print_message("failed its share of %ld writes\n", planned.at);
    assert_true(planned.at > 100);
}

KC_TEST(a_disk_that_fills_at_any_write)
{
    fail_each_write((struct fault){ENOSPC, .lasting = true});
}

KC_TEST(a_disk_that_fails_any_one_write)
{
    fail_each_write((struct fault){.error = EIO});
}

KC_TEST(a_disk_that_dies_within_any_write)
{
    fail_each_write((struct fault){EIO, .lasting = true, .tearing = true});
}

static void flip_bits(const char *path, bool keep_log)
{
    KC_DB(db);
    kc_sample_open(&db, (struct kc_store_limits){0});
    kc_db_shrink(&db);
    for (unsigned number = 0; number < SAMPLES - 2; number++)
        assert_true(kc_sample_add(&db, sample(number)));
    sqlite3_db_config(db.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep_log, NULL);
    kc_db_close(&db);
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer file = kc_read_file(KC_STORE_FILE);
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer log = kc_read_file(KC_STORE_FILE "-wal");
    struct kc_buffer *victim = keep_log ? &log : &file;

    uint64_t seed = 1, chosen = 0, flips = 0, stuck = 0;
    for (size_t at = 0; at < victim->size; at++) {
        /* Most of a small store is unused zeros, and its log guards every byte alike. */
        uint64_t one_in = keep_log ? 1000 : at < 100 ? 1 : victim->data[at] ? 20 : 500;
        uint64_t random = kc_random(&seed);
        if ((random >> 3) % (getenv("KC_SOAK") ? (keep_log ? 20U : 1U) : one_in) != 0 ||
            chosen++ % parts != part)
            continue;
        if (flips % 1000 == 999)
            print_message("at byte %zu of %zu\n", at, victim->size);
        alarm(RUN_TIMEOUT_S);
        remove_store();
        ((uint8_t *)victim->data)[at] ^= 1U << random % 8;
        kc_write_file(KC_STORE_FILE, kc_buffer_span(&file));
        kc_write_file(KC_STORE_FILE "-wal", kc_buffer_span(&log));
        ((uint8_t *)victim->data)[at] ^= 1U << random % 8;
        flips++;

        if (kc_db_open(&db, ".", limits) < 0) { /* it passes for a newer release's */
            assert_in_range(at, VERSION_OFFSET, VERSION_OFFSET + 3);
            continue;
        }
        work_on(&db);
        if (!caches_again(&db)) {
            print_message("no recovery from a flip in byte %zu: %s\n", at, db.trouble);
            stuck++;
        }
        kc_db_close(&db);
    }
    print_message("flipped %llu bits in %s\n", (unsigned long long)flips, path);
    assert_int_equal(stuck, 0);
}

KC_TEST(flipped_bits_in_the_file)
{
    flip_bits(KC_STORE_FILE, false);
}

KC_TEST(flipped_bits_in_the_log)
{
    flip_bits(KC_STORE_FILE "-wal", true);
}

int main(void)
{
    char *share = getenv("KC_PART");
    if (share) {
        part = strtoul(share, &share, 10);
        parts = *share == '/' ? strtoul(share + 1, NULL, 10) : 0;
    }
    if (part >= parts) {
        print_error("KC_PART must be as 0/4\n");
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);

    const struct CMUnitTest tests[] = {
        KC_IN_FOLDER(a_disk_that_fills_at_any_write),
        KC_IN_FOLDER(a_disk_that_fails_any_one_write),
        KC_IN_FOLDER(a_disk_that_dies_within_any_write),
        KC_IN_FOLDER(flipped_bits_in_the_file),
        KC_IN_FOLDER(flipped_bits_in_the_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
