#include "daemon/lookup/client_files.h"

#include "common/base/checksum.h"
#include "common/base/error.h"
#include "daemon/cache/trace.h"

void kc_witness_deinit(struct kc_witness *witness)
{
    kc_errand_disown(witness->look ? &witness->look->errand : NULL);
    kc_map_free_values(&witness->sightings);
    kc_charge_deinit(&witness->charge);
    kc_blob_unref(witness->question);
    kc_buffer_deinit(&witness->bytes);
    kc_charge_deinit(&witness->bytes_charge);
}

/* Copies the sighting, with its path and its file. */
static int keep(struct kc_witness *witness, struct kc_sighting seen)
{
    size_t size = sizeof(seen) + seen.path.size + seen.file.size;
    int rc = kc_user_charge(witness->peer->user, &witness->charge, size);
    if (rc < 0)
        return rc;
    struct kc_sighting *sighting = malloc(size);
    if (!sighting)
        return kc_fail_memory();
    *sighting = seen;
    sighting->path.data = sighting->bytes;
    sighting->file.data = mempcpy(sighting->bytes, seen.path.data, seen.path.size);
    memcpy(sighting->bytes + seen.path.size, seen.file.data, seen.file.size);

    struct kc_sighting *earlier = kc_map_get(&witness->sightings, seen.path);
    rc = kc_map_put(&witness->sightings, sighting->path, sighting);
    free(rc == 0 ? earlier : sighting);
    return rc;
}

static int keep_local(struct kc_witness *witness, struct kc_span path,
                      const struct kc_local_file *file, bool watched)
{
    return keep(witness, (struct kc_sighting){.stamp = file->stamp,
                                              .digest = file->digest,
                                              .complete = true,
                                              .local = true,
                                              .lasting = watched,
                                              .path = path,
                                              .file = KC_SPAN("", 0)});
}

/* `digest` is of the bytes that came with the stamp, or NULL. */
static int keep_remote(struct kc_witness *witness, struct kc_span path, struct kc_span file,
                       const struct kc_digest *digest)
{
    struct kc_sighting seen = {.complete = true, .lasting = true, .path = path, .file = file};
    int rc = kc_stamp_get(&seen.stamp, NULL, file);
    if (rc < 0)
        return rc;
    if (seen.stamp.state != KC_FILE_REGULAR)
        return keep(witness, seen);

    struct kc_memo *memo = witness->registry->memo;
    uid_t uid = witness->peer->user->uid;
    seen.lasting = seen.stamp.settled;
    if (digest)
        seen.digest = *digest;
    else
        seen.complete = seen.stamp.settled && kc_memo_get(memo, uid, file, &seen.digest);
    if (digest && seen.stamp.settled)
        kc_memo_put(memo, uid, file, digest);
    return keep(witness, seen);
}

int kc_witness_note(struct kc_witness *witness, struct kc_span path, struct kc_span file)
{
    return keep_remote(witness, path, file, NULL);
}

static uint64_t generation_of(struct kc_witness *witness)
{
    if (!witness->generation)
        witness->generation = kc_watch_sync(&witness->registry->watch);
    return witness->generation;
}

const struct kc_sighting *kc_witness_recall(struct kc_witness *witness, struct kc_span path)
{
    const struct kc_sighting *sighting = kc_map_get(&witness->sightings, path);
    if (sighting || !witness->toolkit)
        return sighting;
    generation_of(witness);
    const struct kc_local_file *file = kc_toolkit_recall(witness->registry, witness->toolkit, path);
    if (!file || keep_local(witness, path, file, true) < 0)
        return NULL;
    return kc_map_get(&witness->sightings, path);
}

static bool is_local(const struct kc_witness *witness, struct kc_span path)
{
    return witness->toolkit && kc_toolkit_covers(witness->toolkit, path.data);
}

static void look_cb(void *owner, struct kc_toolkit_look *look, int rc)
{
    struct kc_witness *witness = owner;
    witness->look = NULL;
    if (look->wants_bytes) {
        kc_buffer_deinit(&witness->bytes);
        witness->bytes = kc_buffer_move(&look->bytes);
    }
    const struct kc_toolkit_find *find = look->finds;
    KC_FIELDS_EACH (path, kc_buffer_span(&look->paths), KC_TAG_PATH) {
        if (rc == 0)
            rc = keep_local(witness, path, &find->file, find->watched);
        find++;
    }
    if (rc < 0 || !kc_witness_is_busy(witness))
        witness->answered(witness, rc);
}

static int look(struct kc_witness *witness, struct kc_buffer *paths, bool wants_bytes)
{
    generation_of(witness);
    if (!paths->failed)
        witness->look = kc_toolkit_look(witness->registry, witness->toolkit, paths, wants_bytes,
                                        look_cb, witness);
    return witness->look ? 0 : kc_fail_memory();
}

static int question(struct kc_witness *witness, enum kc_message_type type,
                    const struct kc_buffer *paths)
{
    if (paths->failed || !(witness->question = kc_blob_copy(kc_buffer_span(paths))))
        return kc_fail_memory();
    witness->reading = type == KC_MSG_READ;
    kc_channel_send(witness->peer->channel, type, NULL, witness->question);
    return 0;
}

int kc_witness_ask(struct kc_witness *witness, struct kc_span paths, bool reveal_all)
{
    KC_BUFFER(local);
    KC_BUFFER(remote);
    bool first = true;
    KC_FIELDS_EACH (path, paths, KC_TAG_PATH) {
        if (!kc_witness_recall(witness, path)) {
            if (is_local(witness, path))
                kc_put(&local, KC_TAG_PATH, path);
            else if (first || reveal_all)
                kc_put(&remote, KC_TAG_PATH, path);
        }
        first = false;
    }
    int rc = local.size > 0 || local.failed ? look(witness, &local, false) : 0;
    if (rc == 0 && (remote.size > 0 || remote.failed))
        rc = question(witness, KC_MSG_STAT, &remote);
    return rc;
}

int kc_witness_read(struct kc_witness *witness, struct kc_span path, bool wants_bytes)
{
    KC_BUFFER(paths);
    kc_put(&paths, KC_TAG_PATH, path);
    kc_buffer_deinit(&witness->bytes);
    kc_charge_deinit(&witness->bytes_charge);
    if (is_local(witness, path))
        return look(witness, &paths, wants_bytes);
    witness->wants_bytes = wants_bytes;
    kc_hasher_init(&witness->hasher);
    return question(witness, KC_MSG_READ, &paths);
}

static uint64_t toolkit_serial(const struct kc_witness *witness)
{
    return witness->toolkit ? witness->toolkit->serial : 0;
}

bool kc_witness_confirm(struct kc_witness *witness, const struct kc_receipt *receipt)
{
    if (receipt->toolkit_serial != toolkit_serial(witness) ||
        (receipt->generation && receipt->generation != generation_of(witness)))
        return false;
    witness->confirmed = receipt->question->size == 0;
    if (!witness->confirmed) {
        witness->question = kc_blob_ref(receipt->question);
        witness->expected = receipt->checksum;
        witness->reading = false;
        kc_channel_send(witness->peer->channel, KC_MSG_STAT, NULL, witness->question);
    }
    return true;
}

void kc_witness_issue(struct kc_witness *witness, struct kc_span trace,
                      struct kc_receipt **receipts)
{
    struct kc_receipt receipt = {.uid = witness->peer->user->uid,
                                 .toolkit_serial = toolkit_serial(witness)};
    KC_BUFFER(question);
    size_t asked = 0;
    for (struct kc_probe probe; kc_trace_next(&trace, &probe);) {
        const struct kc_sighting *sighting = kc_map_get(&witness->sightings, probe.path);
        if (!sighting || !sighting->lasting)
            return;
        if (sighting->local) {
            receipt.generation = witness->generation;
            continue;
        }
        if (asked == 0)
            kc_put_text(&question, KC_TAG_CHECKSUM, "");
        kc_put(&question, KC_TAG_PATH, probe.path);
        receipt.checksum += kc_checksum_of_item(asked++, sighting->file);
    }
    if (question.failed)
        return;
    receipt.question = kc_blob_copy(kc_buffer_span(&question));
    kc_receipts_put(receipts, receipt);
}

static int receive_chunk(struct kc_witness *witness, struct kc_span chunk)
{
    if (chunk.size > KC_MAX_CHUNK_BYTES)
        return kc_fail(KC_EPROTOCOL, "a chunk of a file is too large");
    kc_hasher_add(&witness->hasher, chunk);
    if (!witness->wants_bytes)
        return 0;
    if (witness->bytes.size + chunk.size > KC_MAX_HEADER_BYTES)
        return kc_fail(KC_ELIMIT, "%s is past the limit of %zu MiB for a header",
                       kc_get_text(kc_blob_span(witness->question), KC_TAG_PATH),
                       KC_MAX_HEADER_BYTES >> 20);
    int rc = kc_user_charge(witness->peer->user, &witness->bytes_charge, chunk.size);
    if (rc == 0)
        kc_buffer_append(&witness->bytes, chunk);
    return rc < 0 ? rc : kc_buffer_check(&witness->bytes);
}

static int receive_files(struct kc_witness *witness, struct kc_span files)
{
    int rc = kc_fields_check(files);
    if (rc < 0)
        return rc;
    struct kc_span checksum = kc_get(files, KC_TAG_CHECKSUM);
    bool summed = checksum.data && kc_get(kc_blob_span(witness->question), KC_TAG_CHECKSUM).data;
    witness->confirmed = summed && kc_value_number(checksum) == witness->expected;
    if (summed)
        return 0;

    struct kc_digest digest =
        witness->reading ? kc_hasher_finish(&witness->hasher) : (struct kc_digest){0};
    KC_FIELDS_EACH (path, kc_blob_span(witness->question), KC_TAG_PATH) {
        rc = keep_remote(witness, path, kc_field_seek(&files, KC_TAG_FILE),
                         witness->reading ? &digest : NULL);
        if (rc < 0)
            return rc;
    }
    return 0;
}

int kc_witness_receive(struct kc_witness *witness, enum kc_message_type type, struct kc_span body)
{
    if (!witness->question || (type == KC_MSG_CHUNK && !witness->reading))
        return kc_fail(KC_EPROTOCOL, "an answer came that was not asked for");
    if (type == KC_MSG_CHUNK)
        return receive_chunk(witness, body);

    int rc = receive_files(witness, body);
    if (rc < 0)
        return rc;
    kc_blob_unref(KC_TAKE(witness->question));
    if (!kc_witness_is_busy(witness))
        witness->answered(witness, 0);
    return 0;
}
