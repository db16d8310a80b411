#include "client/lib/ipc/answers.h"

#include "client/lib/files/include_search.h"
#include "client/lib/files/parallel_stat.h"
#include "client/lib/files/virtual_files.h"
#include "common/base/checksum.h"
#include "common/base/clock.h"
#include "common/base/error.h"

#define HEARTBEAT_MS 200

static struct kc_note *note_of(const struct kc_answers *answers, struct kc_span path)
{
    return answers->trace ? kc_map_get(&answers->trace->notes, path) : NULL;
}

static int changed(const char *path)
{
    return kc_fail(KC_ECANCELED, "%s changed during the build", path);
}

static int resolve(const struct kc_answers *answers, struct kc_buffer *real, const char *fixed)
{
    if (!answers->folders)
        return kc_fail(KC_EPROTOCOL, "the daemon asked for a file out of turn");
    kc_buffer_truncate(real, 0);
    kc_folders_to_real(answers->folders, real, fixed);
    return kc_buffer_check(real);
}

struct heartbeat {
    struct kc_link *link;
    struct kc_deadline *deadline;
    uint64_t sent_ms;
};

/* Thousands of paths on a slow file system can take longer than the daemon waits in silence. */
static int send_heartbeat(void *context)
{
    struct heartbeat *heartbeat = context;
    uint64_t now_ms = kc_clock_ms(CLOCK_MONOTONIC_COARSE);
    if (now_ms - heartbeat->sent_ms < HEARTBEAT_MS)
        return 0;
    heartbeat->sent_ms = now_ms;
    int rc = kc_deadline_check(heartbeat->deadline);
    return rc < 0 ? rc
                  : kc_link_send(heartbeat->link, KC_MSG_HEARTBEAT, (struct kc_span){0},
                                 (struct kc_span){0});
}

static int stamp_serially(const struct kc_answers *answers, struct heartbeat *heartbeat,
                          struct kc_span paths, struct kc_stat_reply *reply)
{
    KC_BUFFER(real);
    KC_CLEANUP(kc_stamper_deinit) struct kc_stamper stamper = {.cache = answers->stamp_cache};
    KC_FIELDS_EACH (path, paths, KC_TAG_PATH) {
        int rc = resolve(answers, &real, path.data);
        if (rc < 0)
            return rc;
        if (answers->parent)
            kc_trace_note_in_parent(answers->parent, kc_buffer_text(&real));
        struct kc_stamp stamp;
        rc = kc_stamper_stamp(&stamper, &stamp, kc_buffer_text(&real));
        if (rc == 0)
            rc = send_heartbeat(heartbeat);
        if (rc < 0)
            return rc;

        struct kc_note *note = note_of(answers, path);
        if (note && !kc_note_refresh(note, &stamp, kc_buffer_text(&real)))
            return changed(kc_buffer_text(&real));
        if (answers->on_file)
            answers->on_file(path.data, kc_buffer_text(&real), &stamp);
        kc_stat_reply_add(reply, note ? &note->stamp : &stamp, kc_buffer_text(&real));
    }
    return 0;
}

static bool only_needs_stamps(const struct kc_answers *answers)
{
    return answers->folders && !answers->stamp_cache && !answers->trace && !answers->parent &&
           !answers->on_file;
}

static int answer_stat(const struct kc_answers *answers, struct kc_span paths, struct kc_link *link,
                       struct kc_deadline *deadline)
{
    struct heartbeat heartbeat = {link, deadline, kc_clock_ms(CLOCK_MONOTONIC_COARSE)};
    KC_CLEANUP(kc_stat_reply_deinit)
    struct kc_stat_reply reply = {.summing = kc_get(paths, KC_TAG_CHECKSUM).data};
    int rc = only_needs_stamps(answers)
                 ? kc_parallel_stat(&reply, answers->folders, paths, send_heartbeat, &heartbeat)
                 : 0;
    if (rc == 0 && reply.index == 0)
        rc = stamp_serially(answers, &heartbeat, paths, &reply);
    return rc < 0 ? rc : kc_link_send_fields(link, KC_MSG_FILES, kc_stat_reply_finish(&reply));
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

static int answer_read(const struct kc_answers *answers, struct kc_span path, struct kc_link *link)
{
    KC_BUFFER(real);
    int rc = resolve(answers, &real, path.data ? path.data : "");
    if (rc < 0)
        return rc;
    const struct kc_note *note = path.data ? note_of(answers, path) : NULL;
    struct sending sending = {link, note && (!note->stamp.settled || note->is_linked), 0};
    struct kc_stamp stamp;
    rc = kc_file_read(&stamp, kc_buffer_text(&real), send_chunk, &sending);
    if (rc < 0)
        return rc;

    if (note && stamp.state != KC_FILE_UNREADABLE &&
        (!kc_stamp_equal(&stamp, &note->stamp) || stamp.settled < note->stamp.settled ||
         sending.checksum != note->checksum))
        return changed(kc_buffer_text(&real));
    if (answers->on_file)
        answers->on_file(path.data ? path.data : "", kc_buffer_text(&real), &stamp);
    KC_BUFFER(files);
    kc_stamp_put(&files, &stamp, kc_buffer_text(&real));
    return kc_link_send_fields(link, KC_MSG_FILES, &files);
}

static int answer_search(const struct kc_answers *answers, struct kc_span paths,
                         struct kc_link *link)
{
    KC_CLEANUP(kc_include_search_deinit) struct kc_include_search search;
    kc_include_search_run(&search, answers->folders, paths);
    const char *real = kc_buffer_text(&search.real_path);
    if (answers->on_file && search.stamp.state != KC_FILE_ABSENT)
        answers->on_file(search.fixed_path, real, &search.stamp);
    KC_BUFFER(files);
    kc_put_number(&files, KC_TAG_REACHED, search.reached);
    kc_stamp_put(&files, &search.stamp, real);
    int rc = search.text.size > 0 ? kc_link_send_fields(link, KC_MSG_CHUNK, &search.text) : 0;
    return rc < 0 ? rc : kc_link_send_fields(link, KC_MSG_FILES, &files);
}

int kc_answers_send(const struct kc_answers *answers, const struct kc_message *question,
                    struct kc_link *link, struct kc_deadline *deadline)
{
    if (question->type == KC_MSG_STAT)
        return answer_stat(answers, question->body, link, deadline);
    return answers->folders && kc_get_number(question->body, KC_TAG_PREFETCH)
               ? answer_search(answers, question->body, link)
               : answer_read(answers, kc_get(question->body, KC_TAG_PATH), link);
}
