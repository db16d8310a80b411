#include "daemon/cache/transfer.h"

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "daemon/base/work.h"
#include "daemon/store/eviction.h"
#include "daemon/store/packing.h"

enum {
    USES_PER_JOB = 500,
    LARGE_BLOB_BYTES = 1 << 20, /* unpacked on another thread, so as not to hold up other reads */
};

/* What every transfer has. It keeps the family, and the entry if any, in memory. */
struct transfer {
    struct kc_store_job job;
    struct kc_work work;
    struct kc_family *family;
    struct kc_entry *entry;
    struct kc_packed_entry packed;

    struct kc_list loaded; /* of entries */
    struct kc_blob *artifact;
    bool lacked_memory; /* to load the artifact, which is no reason to drop it from the store */
    bool refused;       /* by the store */
    struct kc_charge charge;

    /* The message in which the artifact came, until it is copied off the loop. */
    struct kc_blob *message;
    const char *source;
};

#define OF_JOB(pointer) KC_CONTAINER(pointer, struct transfer, job)
#define OF_WORK(pointer) KC_CONTAINER(pointer, struct transfer, work)

static struct transfer *transfer_new(struct kc_family *family, struct kc_entry *entry)
{
    struct transfer *transfer = calloc(1, sizeof(*transfer));
    if (!transfer)
        return NULL;
    transfer->family = kc_family_retain(family);
    transfer->entry = entry ? kc_entry_ref(entry) : NULL;
    transfer->packed.label.record =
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
    kc_packed_entry_deinit(&transfer->packed);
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
    struct kc_entry *entry = kc_entry_restore(record, kc_blob_span(trace), holds);
    if (entry)
        kc_list_append(&transfer->loaded, &entry->family_link);
}

static void load_family(struct kc_store_job *job, struct kc_db *db)
{
    kc_db_load(db, &OF_JOB(job)->packed.label.record.request, collect_entry, OF_JOB(job));
}

static void load_family_cb(struct kc_store_job *job)
{
    struct transfer *transfer = OF_JOB(job);
    kc_family_merge(transfer->family, &transfer->loaded);
    transfer->family->loaded = true;
    transfer_end(transfer);
}

static void start_loading(struct kc_family *family)
{
    struct transfer *transfer = transfer_new(family, NULL);
    if (transfer)
        kc_store_read(family->catalog->store, job_of(transfer, load_family, load_family_cb));
    else
        family->loaded = true;
}

struct kc_family *kc_transfer_acquire_family(struct kc_catalog *catalog,
                                             const struct kc_digest *request)
{
    bool is_new = !kc_map_get(&catalog->families, KC_SPAN_OF(*request));
    struct kc_family *family = kc_family_acquire(catalog, request);
    if (family && is_new)
        start_loading(family);
    return family;
}

void kc_transfer_reload(struct kc_catalog *catalog, const struct kc_digest *request)
{
    struct kc_family *family = kc_map_get(&catalog->families, KC_SPAN_OF(*request));
    if (family && family->loaded) {
        family->loaded = false;
        start_loading(family);
    }
}

static void drop_artifact(struct kc_store_job *job, struct kc_db *db)
{
    if (!OF_JOB(job)->lacked_memory)
        kc_db_drop_blob(db, &OF_JOB(job)->packed.label.record.artifact);
}

static void drop_artifact_cb(struct kc_store_job *job)
{
    kc_family_remove(OF_JOB(job)->entry, KC_ENTRY_GONE);
    transfer_end(OF_JOB(job));
}

static int unpack_artifact(struct kc_work *work)
{
    struct transfer *transfer = OF_WORK(work);
    int rc = kc_unpack_checked(&transfer->artifact, kc_blob_span(transfer->packed.artifact),
                               &transfer->packed.label.record.artifact);
    transfer->lacked_memory = rc == KC_ENOMEM;
    kc_blob_unref(KC_TAKE(transfer->packed.artifact));
    return 0;
}

static void unpack_artifact_cb(struct kc_work *work, int rc)
{
    (void)rc;
    struct transfer *transfer = OF_WORK(work);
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
    transfer->packed.artifact = kc_db_read_blob(db, &transfer->packed.label.record.artifact);
    transfer->lacked_memory = db->failure == SQLITE_NOMEM;
    if (kc_unpacked_size(kc_blob_span(transfer->packed.artifact)) < LARGE_BLOB_BYTES)
        unpack_artifact(&transfer->work);
}

static void read_artifact_cb(struct kc_store_job *job)
{
    static const struct kc_work_type unpacking = {.run = unpack_artifact,
                                                  .done = unpack_artifact_cb};
    struct transfer *transfer = OF_JOB(job);
    if (transfer->packed.artifact)
        kc_work_start(&transfer->work, &unpacking, transfer->family->catalog->loop);
    else
        unpack_artifact_cb(&transfer->work, 0);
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
static int pack_entry(struct kc_work *work)
{
    struct transfer *transfer = OF_WORK(work);
    if (transfer->message != transfer->artifact)
        memcpy(transfer->artifact->data, transfer->source, transfer->artifact->size);
    kc_blob_unref(KC_TAKE(transfer->message));
    struct kc_span trace = kc_buffer_span(&transfer->entry->trace);
    struct kc_span artifact = kc_blob_span(transfer->artifact);
    transfer->packed.label.record.trace = kc_digest_of(trace);
    transfer->packed.label.record.artifact = kc_digest_of(artifact);
    transfer->packed.trace = kc_pack(trace);
    transfer->packed.artifact = kc_pack(artifact);
    return 0;
}

static void write_entry(struct kc_store_job *job, struct kc_db *db)
{
    struct transfer *transfer = OF_JOB(job);
    if (!transfer->packed.trace || !transfer->packed.artifact)
        return;
    struct kc_new_record added = kc_packed_entry_as_record(&transfer->packed);
    transfer->refused = !kc_db_add_and_trim(db, &added);
}

static void write_entry_cb(struct kc_store_job *job)
{
    struct transfer *transfer = OF_JOB(job);
    struct kc_entry *entry = transfer->entry;
    entry->saving = false;
    if (transfer->refused && !entry->unstored &&
        (entry->unstored = malloc(sizeof(*entry->unstored))))
        *entry->unstored = kc_packed_entry_ref(&transfer->packed);
    transfer_end(transfer);
}

static void start_writing(struct transfer *transfer)
{
    struct kc_catalog *catalog = transfer->family->catalog;
    kc_transfer_save_uses(catalog); /* first, since eviction goes by them */
    kc_store_write(catalog->store, job_of(transfer, write_entry, write_entry_cb));
}

static void pack_entry_cb(struct kc_work *work, int rc)
{
    (void)rc;
    struct transfer *transfer = OF_WORK(work);
    struct kc_family *family = transfer->family;
    struct kc_entry *entry = transfer->entry;
    entry->record = transfer->packed.label.record;
    entry->key = kc_record_key(&entry->record);
    entry->artifact = KC_TAKE(transfer->artifact);
    entry->state = KC_ENTRY_READY;
    kc_family_use(family, entry, transfer->packed.label.holder, false);

    struct kc_catalog *catalog = family->catalog;
    if (catalog->built && transfer->packed.trace && transfer->packed.artifact)
        catalog->built(catalog->built_context, &transfer->packed);
    start_writing(transfer);
}

void kc_transfer_save_packed_entry(struct kc_family *family, struct kc_entry *entry,
                                   const struct kc_packed_entry *packed)
{
    struct transfer *transfer = transfer_new(family, entry);
    if (!transfer)
        return;
    transfer->packed = kc_packed_entry_ref(packed);
    start_writing(transfer);
}

int kc_transfer_save(struct kc_family *family, struct kc_entry *entry, struct kc_blob *message,
                     struct kc_span artifact, struct kc_user *builder, const char *name,
                     const char *arch)
{
    static const struct kc_work_type packing = {.run = pack_entry, .done = pack_entry_cb};
    KC_CLEANUP(kc_charge_deinit) struct kc_charge charge = {0};
    int rc = kc_buffer_check(&entry->trace);
    if (rc == 0)
        rc = kc_user_charge(builder, &charge, artifact.size);
    if (rc < 0)
        return rc;
    KC_CLEANUP(kc_blob_unrefp)
    struct kc_blob *own =
        artifact.size == message->size ? kc_blob_ref(message) : kc_blob_new(artifact.size);
    struct transfer *transfer = own ? transfer_new(family, entry) : NULL;
    if (!transfer)
        return kc_fail_memory();

    transfer->charge = kc_charge_move(&charge);
    transfer->artifact = KC_TAKE(own);
    transfer->message = kc_blob_ref(message);
    transfer->source = artifact.data;
    transfer->packed.label.holder = builder->uid;
    snprintf(transfer->packed.label.name, sizeof(transfer->packed.label.name), "%s",
             kc_path_base(name));
    snprintf(transfer->packed.label.arch, sizeof(transfer->packed.label.arch), "%s", arch);
    entry->saving = true;
    kc_work_start(&transfer->work, &packing, family->catalog->loop);
    return 0;
}

struct use {
    struct kc_record record;
    struct kc_hold hold;
};

/* Thousands may be queued, one before each entry that is fetched. */
struct uses {
    struct kc_store_job job;
    struct kc_buffer items;
};

static void write_uses(struct kc_store_job *job, struct kc_db *db)
{
    const struct kc_buffer *items = &KC_CONTAINER(job, struct uses, job)->items;
    const struct use *use = (const struct use *)items->data;
    kc_db_begin(db);
    for (size_t i = 0; i < items->size / sizeof(*use); i++)
        kc_db_hold(db, &use[i].record, &use[i].hold);
    kc_db_commit(db);
}

static void write_uses_cb(struct kc_store_job *job)
{
    struct uses *uses = KC_CONTAINER(job, struct uses, job);
    kc_buffer_deinit(&uses->items);
    free(uses);
}

/* Hits are served from memory, so no later build would bring the entry to the store. */
static void write_again(struct kc_catalog *catalog, struct kc_entry *entry)
{
    struct kc_family *family = kc_map_get(&catalog->families, KC_SPAN_OF(entry->record.request));
    struct transfer *transfer =
        family && kc_list_linked(&entry->family_link) ? transfer_new(family, entry) : NULL;
    if (!transfer)
        return;
    transfer->packed = *entry->unstored;
    free(KC_TAKE(entry->unstored));
    kc_store_write(catalog->store, job_of(transfer, write_entry, write_entry_cb));
}

void kc_transfer_save_uses(struct kc_catalog *catalog)
{
    struct uses *uses = NULL;
    KC_LIST_EACH (entry, &catalog->unsaved, struct kc_entry, unsaved_link) {
        if (entry->unstored)
            write_again(catalog, entry);
        struct kc_hold *holds = (struct kc_hold *)entry->holds.data;
        for (size_t i = 0; i < entry->holds.size / sizeof(*holds); i++) {
            if (!holds[i].unsaved || (!uses && !(uses = calloc(1, sizeof(*uses)))))
                continue;
            uses->job = (struct kc_store_job){.run = write_uses, .done = write_uses_cb};
            struct use use = {entry->record, holds[i]};
            kc_buffer_append(&uses->items, KC_SPAN_OF(use));
            if (uses->items.failed)
                continue;
            holds[i].hits = 0;
            holds[i].unsaved = false;
            if (uses->items.size == USES_PER_JOB * sizeof(use))
                kc_store_write(catalog->store, &KC_TAKE(uses)->job);
        }
        kc_list_remove(&entry->unsaved_link);
        kc_entry_unref(entry);
    }
    if (uses)
        kc_store_write(catalog->store, &uses->job);
}
