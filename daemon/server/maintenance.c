#include "daemon/server/maintenance.h"

#include <fcntl.h>
#include <malloc.h>

#include "daemon/cache/transfer.h"
#include "daemon/store/eviction.h"

struct chore {
    struct kc_store_job job;
    struct kc_store_limits limits;
    struct kc_buffer memo;
};

#define OF_JOB(pointer) KC_CONTAINER(pointer, struct chore, job)

/* Mounts and devices are numbered anew at each boot. Empty if it is not known. */
static char boot_id[40];

struct kc_store_limits kc_chores_store_limits(const struct kc_config *config)
{
    return (struct kc_store_limits){config->store_max_size, config->store_max_size_per_user};
}

static void restore_batch(void *memo, struct kc_span batch)
{
    kc_memo_restore(memo, batch);
}

void kc_chores_restore_memo(struct kc_server *server)
{
    KC_CLEANUP(kc_closep) int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, boot_id, sizeof(boot_id) - 1) > 0)
        kc_db_load_memos(&server->db, boot_id, restore_batch, &server->memo);
    kc_db_settle(&server->db);
}

static void free_chore(struct kc_store_job *job)
{
    kc_buffer_deinit(&OF_JOB(job)->memo);
    free(OF_JOB(job));
}

static void submit(struct kc_server *server, struct chore chore,
                   void (*run)(struct kc_store_job *, struct kc_db *))
{
    struct chore *copy = malloc(sizeof(*copy));
    if (!copy) {
        kc_buffer_deinit(&chore.memo);
        return;
    }
    *copy = chore;
    copy->job = (struct kc_store_job){.run = run, .done = free_chore};
    kc_store_write(server->store, &copy->job);
}

static void apply_limits(struct kc_store_job *job, struct kc_db *db)
{
    kc_db_set_limits(db, OF_JOB(job)->limits);
    kc_db_trim(db, 0);
}

void kc_chores_apply_limits(struct kc_server *server)
{
    submit(server, (struct chore){.limits = kc_chores_store_limits(&server->config)}, apply_limits);
}

static void save_memo(struct kc_store_job *job, struct kc_db *db)
{
    kc_db_add_memo(db, boot_id, kc_buffer_span(&OF_JOB(job)->memo));
}

void kc_chores_do(struct kc_server *server)
{
    kc_transfer_save_uses(&server->catalog);
    KC_BUFFER(memo);
    memo = kc_memo_take_unsaved(&server->memo);
    if (memo.size > 0 && *boot_id)
        submit(server, (struct chore){.memo = kc_buffer_move(&memo)}, save_memo);

    /* Builds leave the heap full of holes, which an idle daemon should not keep resident. */
    if (kc_list_empty(&server->busy))
        malloc_trim(0);
}
