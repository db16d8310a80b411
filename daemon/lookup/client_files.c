#include "daemon/lookup/client_files.h"

#include "common/base/checksum.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "daemon/cache/trace.h"

#define SILENCE_MS 500 /* after which nobody waits for a client's bytes, as it may be suspended */

/* Of files that are hashed in one round trip. A mismatch at the first makes the rest wasted. */
#define MOST_BATCH_BYTES ((uint64_t)1 << 20)

void kc_client_files_deinit(struct kc_client_files *files)
{
    kc_list_remove(&files->hashing_link);
    if (files->local_read)
        kc_work_cancel(&files->local_read->work);
    kc_map_free_values(&files->by_path);
    kc_charge_deinit(&files->charge);
    kc_blob_unref(files->question);
    kc_buffer_deinit(&files->bytes);
    kc_charge_deinit(&files->bytes_charge);
    kc_prefetched_deinit(&files->prefetched);
}

/* Copies the info, with its path and its file. */
static int keep(struct kc_client_files *files, struct kc_file_info found)
{
    size_t size = sizeof(found) + found.path.size + found.file.size;
    int rc = kc_user_charge(files->peer->user, &files->charge, size);
    if (rc < 0)
        return rc;
    struct kc_file_info *info = malloc(size);
    if (!info)
        return kc_fail_memory();
    *info = found;
    info->path.data = info->bytes;
    info->file.data = mempcpy(info->bytes, found.path.data, found.path.size);
    memcpy(info->bytes + found.path.size, found.file.data, found.file.size);

    struct kc_file_info *earlier = kc_map_get(&files->by_path, found.path);
    rc = kc_map_put(&files->by_path, info->path, info);
    free(rc == 0 ? earlier : info);
    return rc;
}

static int keep_local(struct kc_client_files *files, struct kc_span path,
                      const struct kc_local_file *file, bool watched)
{
    return keep(files, (struct kc_file_info){.stamp = file->stamp,
                                             .digest = file->digest,
                                             .complete = true,
                                             .local = true,
                                             .stable = watched,
                                             .path = path,
                                             .file = KC_SPAN("", 0)});
}

/* `digest` is of the bytes that came with the stamp, or NULL. */
static int keep_from_client(struct kc_client_files *files, struct kc_span path, struct kc_span file,
                            const struct kc_digest *digest)
{
    struct kc_file_info found = {.complete = true, .stable = true, .path = path, .file = file};
    int rc = kc_stamp_get(&found.stamp, NULL, file);
    if (rc < 0)
        return rc;
    if (found.stamp.state != KC_FILE_REGULAR)
        return keep(files, found);

    struct kc_memo *memo = files->registry->memo;
    uid_t uid = files->peer->user->uid;
    found.stable = found.stamp.settled;
    if (digest)
        found.digest = *digest;
    else
        found.complete = found.stamp.settled && kc_memo_get(memo, uid, file, &found.digest);
    if (digest && found.stamp.settled)
        kc_memo_put(memo, uid, file, digest);
    return keep(files, found);
}

int kc_client_files_add(struct kc_client_files *files, struct kc_span path, struct kc_span file)
{
    return keep_from_client(files, path, file, NULL);
}

static uint64_t generation_of(struct kc_client_files *files)
{
    if (!files->generation)
        files->generation = kc_watch_sync(&files->registry->watch);
    return files->generation;
}

const struct kc_file_info *kc_client_files_get(struct kc_client_files *files, struct kc_span path)
{
    struct kc_file_info *info = kc_map_get(&files->by_path, path);
    if (info && !info->complete && info->stamp.settled)
        info->complete =
            kc_memo_get(files->registry->memo, files->peer->user->uid, info->file, &info->digest);
    if (info || !files->toolkit)
        return info;
    generation_of(files);
    const struct kc_local_file *file = kc_toolkit_cached(files->registry, files->toolkit, path);
    if (!file || keep_local(files, path, file, true) < 0)
        return NULL;
    return kc_map_get(&files->by_path, path);
}

static bool is_local(const struct kc_client_files *files, struct kc_span path)
{
    return files->toolkit && kc_toolkit_covers(files->toolkit, path.data);
}

static void read_locally_cb(void *owner, struct kc_toolkit_read *read, int rc)
{
    struct kc_client_files *files = owner;
    files->local_read = NULL;
    if (read->wants_bytes) {
        kc_buffer_deinit(&files->bytes);
        files->bytes = kc_buffer_move(&read->bytes);
    }
    const struct kc_toolkit_result *result = read->results;
    KC_FIELDS_EACH (path, kc_buffer_span(&read->paths), KC_TAG_PATH) {
        if (rc == 0)
            rc = keep_local(files, path, &result->file, result->watched);
        result++;
    }
    if (rc < 0 || !kc_client_files_is_busy(files))
        files->answered(files, rc);
}

static int read_locally(struct kc_client_files *files, struct kc_buffer *paths, bool wants_bytes)
{
    generation_of(files);
    if (!paths->failed)
        files->local_read = kc_toolkit_read_start(files->registry, files->toolkit, paths,
                                                  wants_bytes, read_locally_cb, files);
    return files->local_read ? 0 : kc_fail_memory();
}

static int question(struct kc_client_files *files, enum kc_message_type type,
                    const struct kc_buffer *paths)
{
    if (paths->failed || !(files->question = kc_blob_copy(kc_buffer_span(paths))))
        return kc_fail_memory();
    files->reading = type == KC_MSG_READ;
    files->unanswered = kc_blob_span(files->question);
    kc_channel_send(files->peer->channel, type, NULL, files->question);
    return 0;
}

int kc_client_files_stat(struct kc_client_files *files, struct kc_span paths, bool reveal_all)
{
    KC_BUFFER(local);
    KC_BUFFER(client);
    bool first = true;
    KC_FIELDS_EACH (path, paths, KC_TAG_PATH) {
        if (!kc_client_files_get(files, path)) {
            if (is_local(files, path))
                kc_put(&local, KC_TAG_PATH, path);
            else if (first || reveal_all)
                kc_put(&client, KC_TAG_PATH, path);
        }
        first = false;
    }
    int rc = local.size > 0 || local.failed ? read_locally(files, &local, false) : 0;
    if (rc == 0 && (client.size > 0 || client.failed))
        rc = question(files, KC_MSG_STAT, &client);
    return rc;
}

int kc_client_files_read(struct kc_client_files *files, struct kc_span path, bool wants_bytes)
{
    KC_BUFFER(paths);
    kc_put(&paths, KC_TAG_PATH, path);
    kc_buffer_deinit(&files->bytes);
    kc_charge_deinit(&files->bytes_charge);
    if (is_local(files, path))
        return read_locally(files, &paths, wants_bytes);
    files->wants_bytes = wants_bytes;
    kc_hasher_init(&files->hasher);
    return question(files, KC_MSG_READ, &paths);
}

/* A READ names one file, but the client answers any number of them in their order. */
static int read_batch(struct kc_client_files *files, struct kc_span first, struct kc_span later)
{
    KC_BUFFER(paths);
    kc_put(&paths, KC_TAG_PATH, first);
    uint64_t bytes = 0;
    KC_FIELDS_EACH (path, later, KC_TAG_PATH) {
        const struct kc_file_info *info = kc_client_files_get(files, path);
        if (!info || info->complete || kc_span_equal(path, first))
            continue;
        if (info->stamp.size > MOST_BATCH_BYTES - bytes)
            break;
        bytes += info->stamp.size;
        kc_put(&paths, KC_TAG_PATH, path);
    }
    if (paths.failed || !(files->question = kc_blob_copy(kc_buffer_span(&paths))))
        return kc_fail_memory();
    files->reading = true;
    files->wants_bytes = false;
    files->unanswered = kc_blob_span(files->question);
    kc_hasher_init(&files->hasher);
    KC_FIELDS_EACH (path, files->unanswered, KC_TAG_PATH) {
        KC_BUFFER(one);
        kc_put(&one, KC_TAG_PATH, path);
        kc_channel_send(files->peer->channel, KC_MSG_READ, &one, NULL);
    }
    return 0;
}

int kc_client_files_hash(struct kc_client_files *files, const struct kc_file_info *info,
                         struct kc_span later, struct kc_waiter *waiter)
{
    struct kc_user *user = files->peer->user;
    uint64_t checksum = kc_checksum_of_item(0, info->file);
    KC_LIST_EACH (other, &user->hashing, struct kc_client_files, hashing_link) {
        if (other->hashing_file == checksum &&
            kc_now_ms() < kc_channel_active_ms(other->peer->channel) + SILENCE_MS) {
            kc_list_append(&user->digest_waiters, &waiter->link);
            return 0;
        }
    }
    int rc = read_batch(files, info->path, later);
    if (rc == 0 && info->stamp.settled) {
        files->hashing_file = checksum;
        kc_list_append(&user->hashing, &files->hashing_link);
    }
    return rc;
}

int kc_client_files_prefetch(struct kc_client_files *files, struct kc_blob *searches)
{
    struct kc_prefetched *prefetched = &files->prefetched;
    files->question = kc_blob_ref(searches);
    KC_FIELDS_EACH (paths, kc_blob_span(searches), KC_TAG_SEARCH) {
        int rc = kc_prefetched_add(prefetched, files->peer->user, paths);
        if (rc < 0)
            return rc;
        kc_channel_send(files->peer->channel, KC_MSG_READ, NULL,
                        kc_prefetched_at(prefetched, prefetched->count - 1)->read);
    }
    return 0;
}

int kc_client_files_add_prefetched(struct kc_client_files *files, struct kc_span path,
                                   const struct kc_prefetched_search *search)
{
    return keep_from_client(files, path, kc_buffer_span(&search->file), &search->digest);
}

static uint64_t toolkit_serial(const struct kc_client_files *files)
{
    return files->toolkit ? files->toolkit->serial : 0;
}

void kc_client_files_check_receipt(struct kc_client_files *files, const struct kc_receipt *receipt)
{
    if (receipt->toolkit_serial != toolkit_serial(files) ||
        (receipt->generation && receipt->generation != generation_of(files)))
        return;
    files->confirmed = receipt->question->size == 0;
    if (!files->confirmed) {
        files->question = kc_blob_ref(receipt->question);
        files->expected = receipt->checksum;
        files->reading = false;
        kc_channel_send(files->peer->channel, KC_MSG_STAT, NULL, files->question);
    }
}

void kc_client_files_issue_receipt(struct kc_client_files *files, struct kc_span trace,
                                   struct kc_receipt **receipts)
{
    struct kc_receipt receipt = {.uid = files->peer->user->uid,
                                 .toolkit_serial = toolkit_serial(files)};
    static const struct kc_stamp absent = {.state = KC_FILE_ABSENT};
    KC_BUFFER(question);
    size_t asked = 0;
    for (struct kc_probe probe; kc_trace_next(&trace, &probe);) {
        const struct kc_file_info *info = kc_map_get(&files->by_path, probe.path);
        bool is_local = info && info->local;
        bool is_absent =
            probe.finding.state == KC_FILE_ABSENT && !is_local; /* so may have no info */
        if (!is_absent && (!info || !info->stable))
            return;
        if (is_local) {
            receipt.generation = files->generation;
            continue;
        }
        if (asked == 0)
            kc_put_text(&question, KC_TAG_CHECKSUM, "");
        kc_put(&question, KC_TAG_PATH, probe.path);
        receipt.checksum +=
            kc_checksum_of_item(asked++, is_absent ? KC_SPAN_OF(absent) : info->file);
    }
    if (question.failed)
        return;
    receipt.question = kc_blob_copy(kc_buffer_span(&question));
    kc_receipts_put(receipts, receipt);
}

static int receive_chunk(struct kc_client_files *files, struct kc_span chunk)
{
    if (chunk.size > KC_MAX_CHUNK_BYTES)
        return kc_fail(KC_EPROTOCOL, "a chunk of a file is too large");
    kc_hasher_add(&files->hasher, chunk);
    if (!files->wants_bytes)
        return 0;
    if (files->bytes.size + chunk.size > KC_MAX_HEADER_BYTES)
        return kc_fail(KC_ELIMIT, "%s is past the limit of %zu MiB for a header",
                       kc_get_text(kc_blob_span(files->question), KC_TAG_PATH),
                       KC_MAX_HEADER_BYTES >> 20);
    int rc = kc_user_charge(files->peer->user, &files->bytes_charge, chunk.size);
    if (rc == 0)
        kc_buffer_append(&files->bytes, chunk);
    return rc < 0 ? rc : kc_buffer_check(&files->bytes);
}

static int receive_files(struct kc_client_files *files, struct kc_span answer)
{
    int rc = kc_fields_check(answer);
    if (rc < 0)
        return rc;
    struct kc_span checksum = kc_get(answer, KC_TAG_CHECKSUM);
    bool summed = checksum.data && kc_get(kc_blob_span(files->question), KC_TAG_CHECKSUM).data;
    files->confirmed = summed && kc_value_number(checksum) == files->expected;
    if (summed)
        return 0;

    if (files->reading) {
        struct kc_digest digest = kc_hasher_finish(&files->hasher);
        kc_hasher_init(&files->hasher);
        return keep_from_client(files, kc_field_seek(&files->unanswered, KC_TAG_PATH),
                                kc_get(answer, KC_TAG_FILE), &digest);
    }
    KC_FIELDS_EACH (path, kc_blob_span(files->question), KC_TAG_PATH) {
        rc = keep_from_client(files, path, kc_field_seek(&answer, KC_TAG_FILE), NULL);
        if (rc < 0)
            return rc;
    }
    return 0;
}

int kc_client_files_receive(struct kc_client_files *files, enum kc_message_type type,
                            struct kc_span body)
{
    struct kc_prefetched *prefetched = &files->prefetched;
    bool is_search = prefetched->answered < prefetched->count;
    if (!files->question || (type == KC_MSG_CHUNK && !files->reading && !is_search))
        return kc_fail(KC_EPROTOCOL, "an answer came that was not asked for");
    if (type == KC_MSG_CHUNK && !is_search)
        return receive_chunk(files, body);

    int rc = is_search ? kc_prefetched_receive(prefetched, files->peer->user, type, body)
                       : receive_files(files, body);
    if (rc < 0 || prefetched->answered < prefetched->count ||
        (!is_search && files->reading && files->unanswered.size > 0))
        return rc;
    kc_list_remove(&files->hashing_link);
    kc_blob_unref(KC_TAKE(files->question));
    struct kc_user *user = files->peer->user;
    if (!kc_client_files_is_busy(files))
        files->answered(files, 0);
    kc_waiters_wake(&user->digest_waiters);
    return 0;
}
