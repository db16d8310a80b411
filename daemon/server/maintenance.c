#include "daemon/server/maintenance.h"

#include <fcntl.h>

#include "daemon/cache/transfer.h"
#include "daemon/store/eviction.h"

struct update {
    struct kc_store_job job;
    struct kc_store_limits limits;
    struct kc_buffer memo;
};

#define OF_JOB(pointer) KC_CONTAINER(pointer, struct update, job)

/* Mounts and devices are numbered anew at each boot. Empty if it is not known. */
static char boot_id[40];

struct kc_store_limits kc_maintenance_store_limits(const struct kc_config *config)
{
    return (struct kc_store_limits){config->store_max_size, config->store_max_size_per_user,
                                    config->store_min_free};
}

static void restore_batch(void *memo, struct kc_span batch)
{
    kc_memo_restore(memo, batch);
}

void kc_maintenance_restore_memo(struct kc_db *db, struct kc_memo *memo)
{
    KC_CLEANUP(kc_closep) int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, boot_id, sizeof(boot_id) - 1) > 0)
        kc_db_load_memos(db, boot_id, restore_batch, memo);
    kc_db_reset(db);
}

static void free_update(struct kc_store_job *job)
{
    kc_buffer_deinit(&OF_JOB(job)->memo);
    free(OF_JOB(job));
}

static void submit(struct kc_store *store, struct update update,
                   void (*run)(struct kc_store_job *, struct kc_db *))
{
    struct update *copy = malloc(sizeof(*copy));
    if (!copy) {
        kc_buffer_deinit(&update.memo);
        return;
    }
    *copy = update;
    copy->job = (struct kc_store_job){.run = run, .done = free_update};
    kc_store_write(store, &copy->job);
}

static void apply_limits(struct kc_store_job *job, struct kc_db *db)
{
    kc_db_set_limits(db, OF_JOB(job)->limits);
    kc_db_trim(db, 0);
}

void kc_maintenance_apply_limits(struct kc_store *store, const struct kc_config *config)
{
    submit(store, (struct update){.limits = kc_maintenance_store_limits(config)}, apply_limits);
}

static void watch_disk(struct kc_store_job *job, struct kc_db *db)
{
    (void)job;
    kc_db_trim_for_disk(db, 0);
}

void kc_maintenance_watch_disk(struct kc_store *store)
{
    if (kc_store_is_idle(store))
        submit(store, (struct update){0}, watch_disk);
}

static void save_memo(struct kc_store_job *job, struct kc_db *db)
{
    kc_db_add_memo(db, boot_id, kc_buffer_span(&OF_JOB(job)->memo));
}

void kc_maintenance_flush(struct kc_catalog *catalog, struct kc_memo *memo)
{
    kc_transfer_save_uses(catalog);
    KC_BUFFER(batch);
    batch = kc_memo_take_unsaved(memo);
    if (batch.size > 0 && *boot_id)
        submit(catalog->store, (struct update){.memo = kc_buffer_move(&batch)}, save_memo);
}
