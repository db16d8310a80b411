/* Sending an entry to the tier. No build waits for it. */
#include "common/base/error.h"
#include "daemon/remote/folder.h"
#include "daemon/remote/objects.h"
#include "daemon/remote/tier.h"

#define MAX_UNSENT_BYTES (UINT64_C(1) << 30)
#define SPARE_MS KC_MINUTE_MS
#define LONGEST_SWEEP_MS KC_HOUR_MS

struct upload {
    struct kc_task task;
    struct kc_tier *tier;
    struct kc_parcel parcel;
    uint64_t pin_ms;
    kc_sent_fn *sent;
    void *context;
};

#define OF_TASK(pointer) KC_CONTAINER(pointer, struct upload, task)

static int sweep(struct kc_task *task, struct kc_session *session)
{
    (void)task;
    return kc_folder_sweep(session);
}

static void free_upload(struct kc_task *task)
{
    kc_parcel_deinit(&OF_TASK(task)->parcel);
    free(OF_TASK(task));
}

/* A server evicts by itself. */
static void sweep_if_due(struct kc_tier *tier, uint64_t written_bytes)
{
    static const struct kc_task_type sweeping = {.bulky = true, .run = sweep, .free = free_upload};
    tier->unswept_bytes += written_bytes + KC_FOLDER_ENTRY_BYTES;
    struct upload *work;
    if (*tier->site->address.folder &&
        tier->unswept_bytes >= tier->site->max_size / KC_SWEEPS_PER_SIZE &&
        (work = calloc(1, sizeof(*work)))) {
        tier->unswept_bytes = 0;
        kc_crew_submit(tier->crew, &work->task, &sweeping, LONGEST_SWEEP_MS);
    }
}

static int send_parcel(struct kc_task *task, struct kc_session *session)
{
    struct upload *upload = OF_TASK(task);
    int rc = kc_depot_publish(session, &upload->parcel);
    if (rc == 0 && upload->pin_ms > 0)
        rc = kc_depot_keep(session, &upload->parcel.label.record, upload->pin_ms);
    return rc;
}

static void send_parcel_cb(struct kc_task *task, int rc)
{
    struct upload *upload = OF_TASK(task);
    struct kc_tier *tier = upload->tier;
    uint64_t bytes = kc_parcel_bytes(&upload->parcel);
    tier->unsent_bytes -= bytes;
    if (rc < 0) {
        kc_tier_note_failure(tier, rc);
    } else {
        tier->counters.sent++;
        tier->counters.sent_bytes += bytes;
    }
    if (rc == 0 || rc == KC_EIO) /* which may be a disk that is full */
        sweep_if_due(tier, bytes);
    upload->sent(upload->context, rc);
}

int kc_tier_send(struct kc_tier *tier, const struct kc_parcel *parcel, uint64_t pin_ms,
                 kc_sent_fn *sent, void *context)
{
    static const struct kc_task_type sending = {
        .bulky = true, .run = send_parcel, .done = send_parcel_cb, .free = free_upload};
    if (tier->unsent_bytes > MAX_UNSENT_BYTES)
        return kc_fail(KC_ELIMIT, "it takes entries more slowly than this node builds them");
    struct upload *upload = malloc(sizeof(*upload));
    if (!upload)
        return kc_fail_memory();
    *upload = (struct upload){.tier = tier,
                              .parcel = kc_parcel_ref(parcel),
                              .pin_ms = pin_ms,
                              .sent = sent,
                              .context = context};
    tier->unsent_bytes += kc_parcel_bytes(parcel);
    kc_crew_submit(tier->crew, &upload->task, &sending,
                   kc_tier_patience_ms(tier, tier->unsent_bytes) + SPARE_MS);
    return 0;
}
