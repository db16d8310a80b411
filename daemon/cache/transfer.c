#include "daemon/cache/transfer.h"

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "daemon/base/work.h"
#include "daemon/store/eviction.h"
#include "daemon/store/packing.h"

enum {
    USES_PER_JOB = 500,
    LARGE_BLOB_BYTES = 1 << 20, /* unpacked apart, so as not to hold up other reads */
};

/* What every transfer has. It keeps the family, and the entry if any, in memory. */
struct transfer {
    struct kc_store_job job;
    struct kc_errand errand;
    struct kc_family *family;
    struct kc_entry *entry;
    struct kc_parcel parcel;

    struct kc_list loaded; /* of entries */
    struct kc_blob *artifact;
    struct kc_charge charge;
};

#define OF_JOB(pointer) KC_CONTAINER(pointer, struct transfer, job)
#define OF_ERRAND(pointer) KC_CONTAINER(pointer, struct transfer, errand)

static struct transfer *transfer_new(struct kc_family *family, struct kc_entry *entry)
{
    struct transfer *transfer = calloc(1, sizeof(*transfer));
    if (!transfer)
        return NULL;
    transfer->family = kc_family_retain(family);
    transfer->entry = entry ? kc_entry_ref(entry) : NULL;
    transfer->parcel.label.record =
        entry ? entry->record : (struct kc_record){.request = family->request};
    kc_list_init(&transfer->loaded);
    family->catalog->transfers++;
    return transfer;
}

static void transfer_end(struct transfer *transfer)
{
    kc_charge_deinit(&transfer->charge);
    kc_waiters_wake(&transfer->family->waiters);
    transfer->family->catalog->transfers--;
    kc_entry_unref(transfer->entry);
    kc_family_release(transfer->family);
    kc_blob_unref(transfer->artifact);
    kc_parcel_deinit(&transfer->parcel);
    free(transfer);
}

static struct kc_store_job *job_of(struct transfer *transfer,
                                   void (*run)(struct kc_store_job *, struct kc_db *),
                                   void (*done)(struct kc_store_job *))
{
    transfer->job = (struct kc_store_job){.run = run, .done = done};
    return &transfer->job;
}

static void collect_entry(void *context, const struct kc_record *record, struct kc_blob *trace,
                          struct kc_span holds)
{
    struct transfer *transfer = context;
    struct kc_entry *entry = kc_entry_new(record);
    if (!entry)
        return;
    entry->state = KC_ENTRY_READY;
    entry->key = kc_record_key(record);
    kc_buffer_append(&entry->trace, kc_blob_span(trace));
    kc_buffer_append(&entry->holds, holds);
    if (entry->trace.failed)
        kc_entry_unref(entry);
    else
        kc_list_append(&transfer->loaded, &entry->family_link);
}

static void load_family(struct kc_store_job *job, struct kc_db *db)
{
    kc_db_load(db, &OF_JOB(job)->parcel.label.record.request, collect_entry, OF_JOB(job));
}

static void load_family_cb(struct kc_store_job *job)
{
    struct transfer *transfer = OF_JOB(job);
    KC_LIST_EACH (entry, &transfer->loaded, struct kc_entry, family_link) {
        kc_list_remove(&entry->family_link);
        if (!kc_family_find(transfer->family, &entry->record))
            kc_family_add(transfer->family, entry);
        kc_entry_unref(entry);
    }
    transfer->family->loaded = true;
    transfer_end(transfer);
}

void kc_transfer_load_family(struct kc_family *family)
{
    struct transfer *transfer = transfer_new(family, NULL);
    if (transfer)
        kc_store_read(family->catalog->store, job_of(transfer, load_family, load_family_cb));
    else
        family->loaded = true;
}

void kc_transfer_reload(struct kc_catalog *catalog, const struct kc_digest *request)
{
    struct kc_family *family = kc_map_get(&catalog->families, KC_SPAN_OF(*request));
    if (family && family->loaded) {
        family->loaded = false;
        kc_transfer_load_family(family);
    }
}

static void drop_artifact(struct kc_store_job *job, struct kc_db *db)
{
    kc_db_drop_blob(db, &OF_JOB(job)->parcel.label.record.artifact);
}

static void drop_artifact_cb(struct kc_store_job *job)
{
    struct kc_entry *entry = OF_JOB(job)->entry;
    kc_family_remove(entry, KC_ENTRY_GONE);
    entry->state = KC_ENTRY_GONE;
    transfer_end(OF_JOB(job));
}

static int unpack_artifact(struct kc_errand *errand)
{
    struct transfer *transfer = OF_ERRAND(errand);
    transfer->artifact = kc_unpack_checked(transfer->parcel.packed_artifact,
                                           &transfer->parcel.label.record.artifact);
    kc_blob_unref(KC_TAKE(transfer->parcel.packed_artifact));
    return 0;
}

static void unpack_artifact_cb(struct kc_errand *errand)
{
    struct transfer *transfer = OF_ERRAND(errand);
    if (!transfer->artifact) {
        kc_store_read(transfer->family->catalog->store,
                      job_of(transfer, drop_artifact, drop_artifact_cb));
        return;
    }
    transfer->entry->artifact = KC_TAKE(transfer->artifact);
    transfer_end(transfer);
}

static void read_artifact(struct kc_store_job *job, struct kc_db *db)
{
    struct transfer *transfer = OF_JOB(job);
    transfer->parcel.packed_artifact =
        kc_db_read_packed(db, &transfer->parcel.label.record.artifact);
    if (kc_unpacked_size(kc_blob_span(transfer->parcel.packed_artifact)) < LARGE_BLOB_BYTES)
        unpack_artifact(&transfer->errand);
}

static void read_artifact_cb(struct kc_store_job *job)
{
    static const struct kc_errand_type unpacking = {.run = unpack_artifact,
                                                    .end = unpack_artifact_cb};
    struct transfer *transfer = OF_JOB(job);
    if (transfer->parcel.packed_artifact)
        kc_errand_start(&transfer->errand, &unpacking, transfer->family->catalog->loop, NULL);
    else
        unpack_artifact_cb(&transfer->errand);
}

int kc_transfer_load_artifact(struct kc_family *family, struct kc_entry *entry)
{
    if (entry->loading)
        return 0;
    struct transfer *transfer = transfer_new(family, entry);
    if (!transfer)
        return kc_fail_memory();
    entry->loading = true;
    kc_store_read(family->catalog->store, job_of(transfer, read_artifact, read_artifact_cb));
    return 0;
}

/* The entry's trace no longer grows, so another thread may read it. */
static int pack_entry(struct kc_errand *errand)
{
    struct transfer *transfer = OF_ERRAND(errand);
    struct kc_span trace = kc_buffer_span(&transfer->entry->trace);
    struct kc_span artifact = kc_blob_span(transfer->artifact);
    transfer->parcel.label.record.trace = kc_digest_of(trace);
    transfer->parcel.label.record.artifact = kc_digest_of(artifact);
    transfer->parcel.packed_trace = kc_pack(trace);
    transfer->parcel.packed_artifact = kc_pack(artifact);
    return 0;
}

static void write_entry(struct kc_store_job *job, struct kc_db *db)
{
    struct transfer *transfer = OF_JOB(job);
    if (!transfer->parcel.packed_trace || !transfer->parcel.packed_artifact)
        return;
    struct kc_new_record added = kc_parcel_as_record(&transfer->parcel);
    /* One that can never fit must not empty the store on its way through. */
    if (kc_db_can_keep(db, added.packed_trace.size + added.packed_artifact.size))
        kc_db_trim(db, kc_db_add(db, &added));
}

static void write_entry_cb(struct kc_store_job *job)
{
    OF_JOB(job)->entry->saving = false;
    transfer_end(OF_JOB(job));
}

static void start_writing(struct transfer *transfer)
{
    struct kc_catalog *catalog = transfer->family->catalog;
    kc_transfer_save_uses(catalog); /* which eviction goes by */
    kc_store_write(catalog->store, job_of(transfer, write_entry, write_entry_cb));
}

static void pack_entry_cb(struct kc_errand *errand)
{
    struct transfer *transfer = OF_ERRAND(errand);
    struct kc_family *family = transfer->family;
    struct kc_entry *entry = transfer->entry;
    entry->record = transfer->parcel.label.record;
    entry->key = kc_record_key(&entry->record);
    entry->artifact = KC_TAKE(transfer->artifact);
    entry->state = KC_ENTRY_READY;
    kc_family_use(family, entry, transfer->parcel.label.holder, false);

    struct kc_catalog *catalog = family->catalog;
    if (catalog->built && transfer->parcel.packed_trace && transfer->parcel.packed_artifact)
        catalog->built(catalog->built_context, &transfer->parcel);
    start_writing(transfer);
}

void kc_transfer_save_parcel(struct kc_family *family, struct kc_entry *entry,
                             const struct kc_parcel *parcel)
{
    struct transfer *transfer = transfer_new(family, entry);
    if (!transfer)
        return;
    transfer->parcel = kc_parcel_ref(parcel);
    start_writing(transfer);
}

int kc_transfer_save(struct kc_family *family, struct kc_entry *entry, struct kc_blob *artifact,
                     struct kc_user *builder, const char *name, const char *arch)
{
    static const struct kc_errand_type packing = {.run = pack_entry, .end = pack_entry_cb};
    KC_CLEANUP(kc_charge_deinit) struct kc_charge charge = {0};
    int rc = kc_buffer_check(&entry->trace);
    if (rc == 0)
        rc = kc_user_charge(builder, &charge, artifact->size);
    if (rc < 0)
        return rc;
    struct transfer *transfer = transfer_new(family, entry);
    if (!transfer)
        return kc_fail_memory();

    transfer->charge = kc_charge_move(&charge);
    transfer->artifact = kc_blob_ref(artifact);
    transfer->parcel.label.holder = builder->uid;
    snprintf(transfer->parcel.label.name, sizeof(transfer->parcel.label.name), "%s",
             kc_path_base(name));
    snprintf(transfer->parcel.label.arch, sizeof(transfer->parcel.label.arch), "%s", arch);
    entry->saving = true;
    kc_errand_start(&transfer->errand, &packing, family->catalog->loop, NULL);
    return 0;
}

struct uses {
    struct kc_store_job job;
    size_t count;
    struct {
        struct kc_record record;
        struct kc_hold hold;
    } items[USES_PER_JOB];
};

static void write_uses(struct kc_store_job *job, struct kc_db *db)
{
    struct uses *uses = KC_CONTAINER(job, struct uses, job);
    kc_db_begin(db);
    for (size_t i = 0; i < uses->count; i++)
        kc_db_hold(db, &uses->items[i].record, &uses->items[i].hold);
    kc_db_commit(db);
}

static void write_uses_cb(struct kc_store_job *job)
{
    free(KC_CONTAINER(job, struct uses, job));
}

void kc_transfer_save_uses(struct kc_catalog *catalog)
{
    struct uses *uses = NULL;
    KC_LIST_EACH (entry, &catalog->unsaved, struct kc_entry, unsaved_link) {
        struct kc_hold *holds = (struct kc_hold *)entry->holds.data;
        for (size_t i = 0; i < entry->holds.size / sizeof(*holds); i++) {
            if (!holds[i].unsaved || (!uses && !(uses = calloc(1, sizeof(*uses)))))
                continue;
            uses->job = (struct kc_store_job){.run = write_uses, .done = write_uses_cb};
            uses->items[uses->count].record = entry->record;
            uses->items[uses->count++].hold = holds[i];
            holds[i].hits = 0;
            holds[i].unsaved = false;
            if (uses->count == USES_PER_JOB)
                kc_store_write(catalog->store, &KC_TAKE(uses)->job);
        }
        kc_list_remove(&entry->unsaved_link);
        kc_entry_unref(entry);
    }
    if (uses)
        kc_store_write(catalog->store, &uses->job);
}
