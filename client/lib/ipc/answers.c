#include "client/lib/ipc/answers.h"

#include "client/lib/core/lease.h"
#include "client/lib/core/record.h"
#include "client/lib/files/parallel_stat.h"
#include "client/lib/files/stamper.h"
#include "client/lib/files/standard_headers.h"
#include "common/base/checksum.h"
#include "common/base/clock.h"
#include "common/base/error.h"

#define HEARTBEAT_MS 200

static const struct kc_note *note_of(const struct kc_exchange *exchange, struct kc_span path)
{
    return exchange->notes ? kc_map_get(&exchange->notes->by_path, path) : NULL;
}

static int changed(const char *path)
{
    return kc_fail(KC_ECANCELED, "%s changed during the build", path);
}

static int resolve(const struct kc_exchange *exchange, struct kc_buffer *real, const char *fixed)
{
    if (!exchange->folders)
        return kc_fail(KC_EPROTOCOL, "the daemon asked for a file out of turn");
    kc_buffer_truncate(real, 0);
    kc_folders_to_real(exchange->folders, real, fixed);
    return kc_buffer_check(real);
}

struct life {
    struct kc_exchange *exchange;
    uint64_t shown_ms;
};

/* Thousands of paths on a slow file system can take longer than the daemon waits in silence. */
static int show_life(void *context)
{
    struct life *life = context;
    uint64_t now_ms = kc_clock_ms(CLOCK_MONOTONIC_COARSE);
    if (now_ms - life->shown_ms < HEARTBEAT_MS)
        return 0;
    life->shown_ms = now_ms;
    int rc = kc_deadline_check(&life->exchange->deadline);
    return rc < 0 ? rc
                  : kc_link_send(&life->exchange->connection->link, KC_MSG_HEARTBEAT,
                                 (struct kc_span){0}, (struct kc_span){0});
}

static int stamp_in_turn(struct life *life, struct kc_span paths, struct kc_stat_reply *tally)
{
    const struct kc_exchange *exchange = life->exchange;
    KC_BUFFER(real);
    KC_CLEANUP(kc_stamper_deinit) struct kc_stamper stamper = {0};
    KC_FIELDS_EACH (path, paths, KC_TAG_PATH) {
        int rc = resolve(exchange, &real, path.data);
        if (rc < 0)
            return rc;
        if (exchange->deadline.request)
            kc_lease_note_in_parent(exchange->deadline.request, kc_buffer_text(&real));
        struct kc_stamp stamp;
        if (!kc_stand_in_stamp(&stamp, kc_buffer_text(&real)))
            rc = kc_batch_stamp(exchange->batch, &stamper, &stamp, kc_buffer_text(&real));
        if (rc == 0)
            rc = show_life(life);
        if (rc < 0)
            return rc;

        const struct kc_note *note = note_of(exchange, path);
        if (note && !kc_stamp_equal(&stamp, &note->stamp))
            return changed(kc_buffer_text(&real));
        kc_recording_see(path.data, kc_buffer_text(&real), &stamp);
        kc_stat_reply_add(tally, note ? &note->stamp : &stamp, kc_buffer_text(&real));
    }
    return 0;
}

/* Whether the daemon alone wants to know of the files: no batch, lease or recording does. */
static bool can_use_scouts(const struct kc_exchange *exchange)
{
    const struct kc_request *request = exchange->deadline.request;
    return exchange->folders && !exchange->batch && !exchange->notes &&
           !(request && request->parent) && !kc_recording_is_on();
}

static int answer_stat(struct kc_exchange *exchange, struct kc_span paths)
{
    struct life life = {exchange, kc_clock_ms(CLOCK_MONOTONIC_COARSE)};
    KC_CLEANUP(kc_stat_reply_deinit)
    struct kc_stat_reply tally = {.summing = kc_get(paths, KC_TAG_CHECKSUM).data};
    int rc = can_use_scouts(exchange)
                 ? kc_parallel_stat(&tally, exchange->folders, paths, show_life, &life)
                 : 0;
    if (rc == 0 && tally.index == 0)
        rc = stamp_in_turn(&life, paths, &tally);
    return rc < 0 ? rc
                  : kc_link_send_fields(&exchange->connection->link, KC_MSG_FILES,
                                        kc_stat_reply_finish(&tally));
}

struct sending {
    struct kc_link *link;
    bool summing;
    uint64_t checksum;
};

static int send_chunk(void *context, struct kc_span chunk)
{
    struct sending *sending = context;
    if (sending->summing)
        kc_checksum_add(&sending->checksum, chunk);
    return kc_link_send(sending->link, KC_MSG_CHUNK, chunk, (struct kc_span){0});
}

static int answer_read(struct kc_exchange *exchange, struct kc_span path)
{
    KC_BUFFER(real);
    int rc = resolve(exchange, &real, path.data ? path.data : "");
    if (rc < 0)
        return rc;
    const struct kc_note *note = path.data ? note_of(exchange, path) : NULL;
    struct sending sending = {&exchange->connection->link, note && !note->stamp.settled, 0};
    struct kc_stamp stamp;
    rc = kc_header_read(&stamp, kc_buffer_text(&real), send_chunk, &sending);
    if (rc < 0)
        return rc;

    if (note && stamp.state != KC_FILE_UNREADABLE &&
        (!kc_stamp_equal(&stamp, &note->stamp) || stamp.settled < note->stamp.settled ||
         sending.checksum != note->checksum))
        return changed(kc_buffer_text(&real));
    kc_recording_see(path.data ? path.data : "", kc_buffer_text(&real), &stamp);
    KC_BUFFER(files);
    kc_stamp_put(&files, &stamp, kc_buffer_text(&real));
    return kc_link_send_fields(sending.link, KC_MSG_FILES, &files);
}

int kc_answer_question(struct kc_exchange *exchange, const struct kc_message *question)
{
    return question->type == KC_MSG_STAT
               ? answer_stat(exchange, question->body)
               : answer_read(exchange, kc_get(question->body, KC_TAG_PATH));
}
