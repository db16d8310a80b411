#include "tests/unit/helpers/samples.h"

#include <sys/stat.h>

#include "common/base/clock.h"
#include "daemon/store/eviction.h"
#include "daemon/store/packing.h"
#include "tests/unit/helpers/unit.h"

static struct kc_blob *noise(size_t size, uint64_t kind, struct kc_sample sample)
{
    KC_BUFFER(bytes);
    kc_append_noise(&bytes, size, kind << 48 | (uint64_t)sample.version << 32 | sample.number);
    return kc_blob_copy(kc_buffer_span(&bytes));
}

#define BLOB(name) KC_CLEANUP(kc_blob_unrefp) struct kc_blob *name
#define TRACE_OF(sample) noise(100, 1, sample)
#define ARTIFACT_OF(sample) noise((sample).size ? (sample).size : 1000, 2, sample)

void kc_sample_open(struct kc_db *db, struct kc_store_limits limits)
{
    limits.max_size = limits.max_size ? limits.max_size : 1 << 30;
    assert_ok(kc_db_open(db, ".", limits));
}

struct kc_record kc_sample_record(struct kc_sample sample)
{
    BLOB(trace) = TRACE_OF(sample);
    BLOB(artifact) = ARTIFACT_OF(sample);
    return (struct kc_record){.request = kc_digest_of(KC_SPAN_OF(sample.number)),
                              .trace = kc_digest_of(kc_blob_span(trace)),
                              .artifact = kc_digest_of(kc_blob_span(artifact)),
                              .owner = KC_EVERYONE,
                              .publisher = KC_PUBLISHER_DAEMON,
                              .cost_ms = sample.cost_ms};
}

bool kc_sample_add(struct kc_db *db, struct kc_sample sample)
{
    BLOB(trace) = TRACE_OF(sample);
    BLOB(artifact) = ARTIFACT_OF(sample);
    BLOB(packed_trace) = kc_pack(kc_blob_span(trace));
    BLOB(packed_artifact) = kc_pack(kc_blob_span(artifact));
    struct kc_new_record added = {
        .record = kc_sample_record(sample),
        .hold = {.uid = sample.uid, .used_ms = kc_wall_ms() - sample.idle_ms},
        .name = "'); DROP TABLE entries; --",
        .arch = "sm_90",
        .packed_trace = kc_blob_span(packed_trace),
        .packed_artifact = kc_blob_span(packed_artifact),
    };
    kc_db_trim(db, kc_db_add(db, &added));
    bool added_well = !db->failure;
    kc_db_reset(db);
    return added_well;
}

struct search {
    struct kc_span trace;
    struct kc_record record;
    bool found;
};

static void match_trace(void *context, const struct kc_record *record, struct kc_blob *trace,
                        struct kc_span holds)
{
    (void)holds;
    struct search *search = context;
    if (kc_span_equal(kc_blob_span(trace), search->trace))
        *search = (struct search){search->trace, *record, true};
}

bool kc_sample_is_served(struct kc_db *db, struct kc_sample sample)
{
    BLOB(trace) = TRACE_OF(sample);
    BLOB(expected) = ARTIFACT_OF(sample);
    struct search search = {.trace = kc_blob_span(trace)};
    struct kc_digest request = kc_sample_record(sample).request;
    kc_db_load(db, &request, match_trace, &search);
    kc_db_reset(db);
    if (!search.found)
        return false;

    assert_int_equal(search.record.owner, KC_EVERYONE);
    BLOB(packed) = kc_db_read_blob(db, &search.record.artifact);
    kc_db_reset(db);
    BLOB(artifact) = NULL;
    if (kc_unpack_checked(&artifact, kc_blob_span(packed), &search.record.artifact) == 0)
        assert_span_equal(kc_blob_span(artifact), kc_blob_span(expected));
    else
        kc_db_drop_blob(db, &search.record.artifact);
    kc_db_reset(db);
    return artifact != NULL;
}

uint64_t kc_sample_gc(struct kc_db *db, int64_t uid, uint64_t used_by_ms)
{
    struct kc_selection selection = {
        .uid = uid, .publisher = KC_EVERYONE, .used_by_ms = used_by_ms};
    return kc_db_drop_selected(db, &selection, KC_UNPINNED);
}

void kc_assert_store_is_sound(struct kc_db *db)
{
    static const char *const faults[] = {
        "SELECT count(*) FROM pragma_integrity_check WHERE integrity_check != 'ok'",
        "SELECT count(*) FROM entries WHERE id NOT IN (SELECT entry FROM holds)",
        "SELECT count(*) FROM holds WHERE entry NOT IN (SELECT id FROM entries)",
        "SELECT count(*) FROM blobs WHERE digest NOT IN"
        "  (SELECT trace FROM entries UNION SELECT artifact FROM entries)",
        "SELECT (entries, bytes) != ((SELECT count(*) FROM entries),"
        "  (SELECT total(length(data)) FROM blobs)) FROM usage WHERE uid = -1",
        "SELECT count(*) FROM usage WHERE uid >= 0 AND (entries, usage.bytes) != (SELECT count(*),"
        "  total(bytes) FROM holds JOIN entries ON id = entry WHERE holds.uid = usage.uid)",
    };
    for (size_t i = 0; i < KC_COUNT(faults); i++)
        if (kc_db_run(db, faults[i], "") != 0 || db->failure)
            fail_msg("%s: %s", faults[i], db->trouble);
}

uint64_t kc_file_size(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}
