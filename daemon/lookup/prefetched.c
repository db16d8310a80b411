#include "daemon/lookup/prefetched.h"

#include "common/base/error.h"
#include "common/wire/wire.h"

void kc_prefetched_deinit(struct kc_prefetched *prefetched)
{
    for (size_t i = 0; i < prefetched->count; i++) {
        struct kc_prefetched_search *search = kc_prefetched_at(prefetched, i);
        kc_blob_unref(search->read);
        kc_buffer_deinit(&search->file);
        kc_buffer_deinit(&search->text);
    }
    kc_buffer_deinit(&prefetched->searches);
    kc_charge_deinit(&prefetched->charge);
    *prefetched = (struct kc_prefetched){0};
}

int kc_prefetched_add(struct kc_prefetched *prefetched, struct kc_user *user, struct kc_span paths)
{
    struct kc_prefetched_search search = {0};
    int rc = kc_user_charge(user, &prefetched->charge, sizeof(search) + paths.size);
    if (rc < 0)
        return rc;
    search.read = kc_blob_copy(paths);
    search.rest = kc_blob_span(search.read);
    if (search.read)
        kc_buffer_append(&prefetched->searches, KC_SPAN_OF(search));
    if (!search.read || prefetched->searches.failed) {
        kc_blob_unref(search.read);
        return kc_fail_memory();
    }
    prefetched->count++;
    return 0;
}

/* A client that knows no searches answers for the first path, whatever the size of its file. */
static int take_answer(struct kc_prefetched_search *search, struct kc_span answer)
{
    struct kc_span file = kc_get(answer, KC_TAG_FILE), reached = kc_get(answer, KC_TAG_REACHED);
    uint64_t count = reached.data ? kc_value_number(reached) : 1;
    int rc = kc_fields_check(answer);
    if (rc < 0 || (rc = kc_stamp_get(&search->stamp, NULL, file)) < 0)
        return rc;
    if (count > kc_fields_count(search->rest, KC_TAG_PATH))
        return kc_fail(KC_EPROTOCOL, "an answer has more paths than its question");
    search->reached = search->is_too_large ? 0 : (uint32_t)count;
    if (search->is_too_large || search->stamp.state != KC_FILE_REGULAR)
        kc_buffer_deinit(&search->text);
    search->digest = kc_digest_of(kc_buffer_span(&search->text));
    kc_buffer_append(&search->file, file);
    return kc_buffer_check(&search->file);
}

int kc_prefetched_receive(struct kc_prefetched *prefetched, struct kc_user *user,
                          enum kc_message_type type, struct kc_span body)
{
    struct kc_prefetched_search *search = kc_prefetched_at(prefetched, prefetched->answered);
    bool is_chunk = type == KC_MSG_CHUNK;
    search->is_too_large |= is_chunk && search->text.size + body.size > KC_MAX_PREFETCHED_BYTES;
    if (is_chunk && search->is_too_large)
        return 0;
    int rc = kc_user_charge(user, &prefetched->charge, body.size);
    if (rc == 0 && is_chunk)
        kc_buffer_append(&search->text, body);
    if (rc == 0)
        rc = is_chunk ? kc_buffer_check(&search->text) : take_answer(search, body);
    prefetched->answered += rc == 0 && !is_chunk;
    return rc;
}

struct kc_prefetched_search *kc_prefetched_use(struct kc_prefetched *prefetched,
                                               struct kc_prefetch_use use, struct kc_span *path)
{
    struct kc_prefetched_search *search =
        use.search < prefetched->answered ? kc_prefetched_at(prefetched, use.search) : NULL;
    if (!search || use.path < search->passed || use.path >= search->reached)
        return NULL;
    for (; search->passed <= use.path; search->passed++)
        *path = kc_field_seek(&search->rest, KC_TAG_PATH);
    return search;
}
