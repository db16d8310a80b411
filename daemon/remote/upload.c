#include "daemon/remote/upload.h"

#include "common/base/error.h"
#include "daemon/remote/objects.h"

#define MAX_UNSENT_BYTES (UINT64_C(1) << 30)
#define ENTRY_OVERHEAD_BYTES (12 << 10) /* a block each for an index, a header and a piece */
#define SPARE_MS KC_MINUTE_MS
#define LONGEST_SWEEP_MS KC_HOUR_MS

struct upload {
    struct kc_remote_work work;
    struct kc_tier *tier;
    struct kc_packed_entry packed;
    uint64_t pin_ms;
    kc_sent_fn *sent;
    void *context;
};

#define OF_WORK(pointer) KC_CONTAINER(pointer, struct upload, work)

static int sweep(struct kc_remote_work *work, struct kc_session *session)
{
    (void)work;
    return session->backend->sweep(session);
}

static void free_upload(struct kc_remote_work *work)
{
    kc_packed_entry_deinit(&OF_WORK(work)->packed);
    free(OF_WORK(work));
}

static void sweep_if_due(struct kc_tier *tier);

static void sweep_cb(struct kc_remote_work *work, int rc)
{
    (void)rc;
    OF_WORK(work)->tier->sweeping = false;
    sweep_if_due(OF_WORK(work)->tier);
}

/* One at a time, since each lists the whole tier, on a thread that transfers need. */
static void sweep_if_due(struct kc_tier *tier)
{
    static const struct kc_remote_work_type sweeping = {
        .bulky = true, .run = sweep, .done = sweep_cb, .free = free_upload};
    struct upload *upload;
    if (tier->backend->sweep && !tier->sweeping &&
        tier->unswept_bytes >= tier->endpoint->max_size / KC_SWEEPS_PER_SIZE &&
        (upload = calloc(1, sizeof(*upload)))) {
        upload->tier = tier;
        tier->sweeping = true;
        tier->unswept_bytes = 0;
        kc_dispatcher_submit(tier->dispatcher, &upload->work, &sweeping, LONGEST_SWEEP_MS);
    }
}

static int send_packed_entry(struct kc_remote_work *work, struct kc_session *session)
{
    struct upload *upload = OF_WORK(work);
    int rc = kc_objects_publish(session, &upload->packed);
    if (rc == 0 && upload->pin_ms > 0)
        rc = kc_objects_keep(session, &upload->packed.label.record, upload->pin_ms);
    return rc;
}

static void send_packed_entry_cb(struct kc_remote_work *work, int rc)
{
    struct upload *upload = OF_WORK(work);
    struct kc_tier *tier = upload->tier;
    uint64_t bytes = kc_packed_entry_bytes(&upload->packed);
    tier->unsent_bytes -= bytes;
    if (rc < 0) {
        kc_tier_record_failure(tier, rc);
    } else {
        tier->counters.sent++;
        tier->counters.sent_bytes += bytes;
    }
    if (rc == 0 || rc == KC_EIO) { /* which may be a disk that is full */
        tier->unswept_bytes += bytes + ENTRY_OVERHEAD_BYTES;
        sweep_if_due(tier);
    }
    if (upload->sent)
        upload->sent(upload->context, rc);
}

int kc_tier_send(struct kc_tier *tier, const struct kc_packed_entry *packed, uint64_t pin_ms,
                 kc_sent_fn *sent, void *context)
{
    static const struct kc_remote_work_type sending = {
        .bulky = true, .run = send_packed_entry, .done = send_packed_entry_cb, .free = free_upload};
    if (tier->unsent_bytes > MAX_UNSENT_BYTES)
        return kc_fail(KC_ELIMIT, "it takes entries more slowly than this node builds them");
    struct upload *upload = malloc(sizeof(*upload));
    if (!upload)
        return kc_fail_memory();
    *upload = (struct upload){.tier = tier,
                              .packed = kc_packed_entry_ref(packed),
                              .pin_ms = pin_ms,
                              .sent = sent,
                              .context = context};
    tier->unsent_bytes += kc_packed_entry_bytes(packed);
    kc_dispatcher_enqueue(tier->dispatcher, &upload->work, &sending,
                          kc_tier_time_limit_ms(tier, tier->unsent_bytes) + SPARE_MS,
                          kc_packed_entry_bytes(packed), false);
    return 0;
}
