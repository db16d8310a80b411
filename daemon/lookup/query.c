#include "daemon/lookup/query.h"

#include "common/base/error.h"
#include "daemon/cache/transfer.h"

/* Part of every key. Raise it when a worker would build something else from the same spec. */
#define BUILD_RULES 1

#define LARGE_SPEC_BYTES (256 << 10) /* hashed off the loop */

static const char *const fixed_paths[] = {
    [KC_LIBRARY] = KC_FIXED_LIBRARY, [KC_BUILTINS] = KC_FIXED_BUILTINS};

int kc_query_init(struct kc_query *query, struct kc_services *services, const struct kc_peer *peer,
                  enum kc_message_type type, struct kc_blob *message)
{
    struct kc_span fields = kc_blob_span(message);
    *query = (struct kc_query){
        .services = services,
        .peer = peer,
        .message = kc_blob_ref(message),
        .publishing = type == KC_MSG_PUBLISH,
        .files = {.registry = &services->registry, .peer = peer},
    };
    int rc = kc_fields_check(fields);
    if (rc == 0)
        rc = kc_spec_parse(&query->spec, kc_get(fields, KC_TAG_SPEC));
    if (rc < 0)
        return rc;
    query->kind = kc_kind_of(kc_get_text(fields, KC_TAG_BUILD_KIND),
                             query->spec.kind == KC_SPEC_NVRTC, query->spec.name);
    query->speculative = kc_get_number(fields, KC_TAG_SPECULATIVE);
    query->background = query->speculative || kc_get_number(fields, KC_TAG_BACKGROUND);
    query->preparing = kc_get_number(fields, KC_TAG_PREPARE);
    query->explaining = kc_get_number(fields, KC_TAG_EXPLAIN);
    query->lacks_compiler = kc_get_number(fields, KC_TAG_NO_COMPILER);
    query->no_build = kc_get_number(fields, KC_TAG_NO_BUILD);
    query->no_wait = kc_get_number(fields, KC_TAG_NO_WAIT);
    struct kc_span request = kc_get(fields, KC_TAG_REQUEST_DIGEST),
                   key = kc_get(fields, KC_TAG_KEY);
    if (query->explaining && !query->publishing && request.size == sizeof(query->request) &&
        key.size > 0) {
        memcpy(&query->request, request.data, request.size);
        query->hashed = true;
        query->only_key = key;
    }
    return kc_user_charge(peer->user, &query->charge, sizeof(*query) + fields.size);
}

void kc_query_deinit(struct kc_query *query)
{
    if (query->hashing)
        kc_work_cancel(query->hashing);
    kc_list_remove(&query->waiter.link);
    kc_client_files_deinit(&query->files);
    kc_charge_deinit(&query->charge);
    kc_family_release(query->family);
    kc_toolchain_unref(query->toolchain);
    kc_blob_unref(query->message);
}

int kc_query_wait(struct kc_query *query, struct kc_list *waiters)
{
    kc_list_append(waiters, &query->waiter.link);
    return KC_STEP_WAIT;
}

bool kc_query_is_overdue(const struct kc_query *query)
{
    return kc_query_now_ms(query) - query->step_ms > query->services->config->disk_timeout_ms;
}

bool kc_query_has_family(struct kc_query *query)
{
    return query->family->loaded |= kc_query_is_overdue(query);
}

int kc_query_scan(struct kc_query *query)
{
    query->scanned = true;
    return kc_registry_scan(&query->services->registry, &query->waiter);
}

static int use_toolchain(struct kc_query *query, struct kc_toolchain *toolchain, bool its_headers)
{
    query->toolchain = kc_toolchain_ref(toolchain);
    query->fingerprint = toolchain->fingerprint;
    query->files.toolkit = its_headers ? toolchain : NULL;
    return KC_STEP_DONE;
}

static int choose_toolchain(struct kc_query *query)
{
    struct kc_registry *registry = &query->services->registry;
    if (!query->scanned && !kc_registry_is_fresh(registry))
        return kc_query_scan(query);

    struct kc_toolchain *toolchain;
    uint64_t driver = kc_get_number(kc_query_fields(query), KC_TAG_DRIVER);
    int rc = kc_registry_choose(registry, &query->spec, driver, &toolchain);
    if (rc < 0)
        return query->scanned ? rc : kc_query_scan(query);
    if (toolchain->state == KC_TOOLCHAIN_UNTRIED) {
        query->scanned = false; /* loading it may show that it has changed */
        return kc_query_wait(query, &toolchain->waiters);
    }
    query->toolkit_folders =
        kc_fields_count(kc_buffer_span(&toolchain->found.install.folders), KC_TAG_FOLDER);
    return use_toolchain(query, toolchain, true);
}

/* A mount belongs to one namespace, so a client on the same mount sees the daemon's own folders. */
static bool shares_headers(const struct kc_query *query, const struct kc_toolchain *toolchain,
                           const struct kc_stamp *library)
{
    if (!library->mount || library->mount != toolchain->found.files[KC_LIBRARY].stamp.mount)
        return false;
    struct kc_span own = kc_buffer_span(&toolchain->found.install.folders);
    KC_FIELDS_EACH (folder, kc_query_fields(query), KC_TAG_FOLDER)
        if (!kc_span_equal(folder, kc_field_seek(&own, KC_TAG_FOLDER)))
            return false;
    return own.size == 0 && !query->publishing;
}

static int identify_by_content(struct kc_query *query, const struct kc_span files[])
{
    struct kc_digest digests[KC_TOOLCHAIN_FILES];
    for (size_t i = 0; i < KC_TOOLCHAIN_FILES; i++) {
        struct kc_span path = kc_span_text(fixed_paths[i]);
        const struct kc_file_info *info = kc_client_files_get(&query->files, path);
        if (!info || !info->complete) { /* another rank may have sent it meanwhile */
            int rc = kc_client_files_add(&query->files, path, files[i]);
            if (rc < 0)
                return rc;
            info = kc_client_files_get(&query->files, path);
        }
        if (info->stamp.state != KC_FILE_REGULAR)
            return kc_fail(KC_ETOOLCHAIN, "cannot read %s", path.data);
        if (!info->complete)
            return query->scanned ? kc_client_files_hash(&query->files, info, (struct kc_span){0},
                                                         &query->waiter)
                                  : kc_query_scan(query);
        digests[i] = info->digest;
    }
    query->fingerprint = kc_digest_join(&digests[KC_LIBRARY], &digests[KC_BUILTINS]);
    return KC_STEP_DONE;
}

static int identify_own_nvrtc(struct kc_query *query)
{
    struct kc_span fields = kc_query_fields(query), files[KC_TOOLCHAIN_FILES];
    struct kc_stamp stamps[KC_TOOLCHAIN_FILES];
    const char *paths[KC_TOOLCHAIN_FILES];
    query->toolkit_folders = kc_fields_count(fields, KC_TAG_FOLDER);
    if (query->toolkit_folders > KC_MAX_TOOLKIT_FOLDERS)
        return kc_fail(KC_ELIMIT, "a toolkit has at most %d folders", KC_MAX_TOOLKIT_FOLDERS);
    for (size_t i = 0; i < KC_TOOLCHAIN_FILES; i++) {
        files[i] = kc_field_seek(&fields, KC_TAG_FILE);
        int rc = kc_stamp_get(&stamps[i], &paths[i], files[i]);
        if (rc < 0)
            return rc;
    }

    struct kc_registry *registry = &query->services->registry;
    struct kc_toolchain *toolchain = kc_registry_recognize(registry, stamps);
    if (toolchain)
        return use_toolchain(query, toolchain,
                             shares_headers(query, toolchain, &stamps[KC_LIBRARY]));

    /* A private daemon runs as its only user, so it may load what that user names. */
    const struct kc_config *config = query->services->config;
    bool adopted = !config->shared && query->peer->user->uid == config->own_uid &&
                   kc_registry_adopt(registry, paths[KC_LIBRARY]);
    if (!query->scanned && (adopted || registry->scanned_ms == 0))
        return kc_query_scan(query);
    return identify_by_content(query, files);
}

int kc_query_identify(struct kc_query *query)
{
    if (query->spec.kind != KC_SPEC_NVRTC)
        return KC_STEP_DONE;
    query->has_own_nvrtc = kc_get(kc_query_fields(query), KC_TAG_FILE).data != NULL;
    return query->has_own_nvrtc || query->publishing ? identify_own_nvrtc(query)
                                                     : choose_toolchain(query);
}

void kc_query_label_toolchain(const struct kc_query *query, char out[KC_TOOLCHAIN_LABEL_BYTES])
{
    unsigned version = query->toolchain
                           ? query->toolchain->found.install.version
                           : (uint16_t)kc_get_number(kc_query_fields(query), KC_TAG_VERSION);
    *out = '\0';
    if (query->spec.kind == KC_SPEC_NVRTC)
        snprintf(out, KC_TOOLCHAIN_LABEL_BYTES, "nvrtc-%u.%u-%.12s", version / 1000,
                 version % 1000 / 10, kc_digest_hex(&query->fingerprint).text);
}

struct hashing {
    struct kc_work work;
    struct kc_query *query; /* for the loop only */
    struct kc_hasher hasher;
    struct kc_blob *message;
    struct kc_span spec;
};

#define OF_WORK(pointer) KC_CONTAINER(pointer, struct hashing, work)

static int hash_spec(struct kc_work *work)
{
    kc_hasher_add(&OF_WORK(work)->hasher, OF_WORK(work)->spec);
    return 0;
}

static void hash_spec_cb(struct kc_work *work, int rc)
{
    (void)rc;
    struct kc_query *query = OF_WORK(work)->query;
    query->hashing = NULL;
    query->hashed = true;
    query->request = kc_hasher_finish(&OF_WORK(work)->hasher);
    kc_waiter_wake(&query->waiter);
}

static void free_hashing(struct kc_work *work)
{
    kc_blob_unref(OF_WORK(work)->message);
    free(OF_WORK(work));
}

static int hash_request(struct kc_query *query)
{
    static const struct kc_work_type type = {hash_spec, hash_spec_cb, free_hashing};
    uint32_t numbers[] = {BUILD_RULES, (uint32_t)query->toolkit_folders};
    struct kc_hasher hasher;
    kc_hasher_init(&hasher);
    kc_hasher_add(&hasher, KC_SPAN_OF(numbers));
    kc_hasher_add(&hasher, KC_SPAN_OF(query->fingerprint));
    if (query->spec.fields.size < LARGE_SPEC_BYTES) {
        kc_hasher_add(&hasher, query->spec.fields);
        query->request = kc_hasher_finish(&hasher);
        query->hashed = true;
        return 0;
    }

    struct hashing *hashing = malloc(sizeof(*hashing));
    if (!hashing)
        return kc_fail_memory();
    *hashing = (struct hashing){.query = query,
                                .hasher = hasher,
                                .message = kc_blob_ref(query->message),
                                .spec = query->spec.fields};
    query->hashing = &hashing->work;
    kc_work_start(&hashing->work, &type, query->services->loop);
    return 0;
}

int kc_query_key(struct kc_query *query)
{
    int rc = query->hashed || query->hashing ? KC_STEP_WAIT : hash_request(query);
    if (!query->hashed)
        return rc;
    query->family = kc_transfer_acquire_family(&query->services->catalog, &query->request);
    return query->family ? KC_STEP_DONE : kc_fail_memory();
}
