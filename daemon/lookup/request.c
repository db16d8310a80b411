/* From a message to its request: the spec, and the compiler that is meant, by its content. */
#include "common/base/error.h"
#include "daemon/lookup/steps.h"

/* Part of every key. Raise it when a worker would build something else from the same spec. */
#define BUILD_RULES 1

#define LARGE_SPEC_BYTES (256 << 10) /* hashed off the loop */

static const char *const fixed_paths[] = {
    [KC_LIBRARY] = KC_FIXED_LIBRARY, [KC_BUILTINS] = KC_FIXED_BUILTINS};

static int survey(struct kc_lookup *lookup)
{
    lookup->surveyed = true;
    return kc_registry_survey(lookup->builds->registry, &lookup->waiter);
}

static int use_toolchain(struct kc_lookup *lookup, struct kc_toolchain *toolchain, bool its_headers)
{
    lookup->toolchain = kc_toolchain_ref(toolchain);
    lookup->fingerprint = toolchain->fingerprint;
    lookup->witness.toolkit = its_headers ? toolchain : NULL;
    return kc_lookup_go(lookup, KC_LOOKUP_KEYING);
}

static int choose_toolchain(struct kc_lookup *lookup)
{
    struct kc_registry *registry = lookup->builds->registry;
    if (!lookup->surveyed && !kc_registry_is_fresh(registry))
        return survey(lookup);

    struct kc_toolchain *toolchain;
    uint64_t driver = kc_get_number(kc_lookup_fields(lookup), KC_TAG_DRIVER);
    int rc = kc_registry_choose(registry, &lookup->spec, driver, &toolchain);
    if (rc < 0)
        return lookup->surveyed ? rc : survey(lookup);
    if (toolchain->state == KC_TOOLCHAIN_UNTRIED) {
        lookup->surveyed = false; /* loading it may show that it has changed */
        return kc_lookup_wait(lookup, &toolchain->waiters);
    }
    lookup->toolkit_folders =
        kc_fields_count(kc_buffer_span(&toolchain->found.install.folders), KC_TAG_FOLDER);
    return use_toolchain(lookup, toolchain, true);
}

/* A mount belongs to one namespace, so a client on the same one sees the daemon's very folders. */
static bool shares_headers(const struct kc_lookup *lookup, const struct kc_toolchain *toolchain,
                           const struct kc_stamp *library)
{
    if (!library->mount || library->mount != toolchain->found.files[KC_LIBRARY].stamp.mount)
        return false;
    struct kc_span own = kc_buffer_span(&toolchain->found.install.folders);
    KC_FIELDS_EACH (folder, kc_lookup_fields(lookup), KC_TAG_FOLDER)
        if (!kc_span_equal(folder, kc_field_seek(&own, KC_TAG_FOLDER)))
            return false;
    return own.size == 0 && !lookup->publishing;
}

static int identify_by_content(struct kc_lookup *lookup, const struct kc_span files[])
{
    struct kc_witness *witness = &lookup->witness;
    struct kc_digest digests[KC_TOOLCHAIN_FILES];
    for (size_t i = 0; i < KC_TOOLCHAIN_FILES; i++) {
        struct kc_span path = kc_span_text(fixed_paths[i]);
        const struct kc_sighting *sighting = kc_witness_recall(witness, path);
        if (!sighting || !sighting->complete) { /* another rank may have sent it meanwhile */
            int rc = kc_witness_note(witness, path, files[i]);
            if (rc < 0)
                return rc;
            sighting = kc_witness_recall(witness, path);
        }
        if (sighting->stamp.state != KC_FILE_REGULAR)
            return kc_fail(KC_ETOOLCHAIN, "cannot read %s", path.data);
        if (!sighting->complete)
            return lookup->surveyed ? kc_witness_read(witness, path, false) : survey(lookup);
        digests[i] = sighting->digest;
    }
    lookup->fingerprint = kc_digest_join(&digests[KC_LIBRARY], &digests[KC_BUILTINS]);
    return kc_lookup_go(lookup, KC_LOOKUP_KEYING);
}

static int identify_own_nvrtc(struct kc_lookup *lookup)
{
    struct kc_span fields = kc_lookup_fields(lookup), files[KC_TOOLCHAIN_FILES];
    struct kc_stamp stamps[KC_TOOLCHAIN_FILES];
    const char *paths[KC_TOOLCHAIN_FILES];
    lookup->toolkit_folders = kc_fields_count(fields, KC_TAG_FOLDER);
    if (lookup->toolkit_folders > KC_MAX_TOOLKIT_FOLDERS)
        return kc_fail(KC_ELIMIT, "a toolkit has at most %d folders", KC_MAX_TOOLKIT_FOLDERS);
    for (size_t i = 0; i < KC_TOOLCHAIN_FILES; i++) {
        files[i] = kc_field_seek(&fields, KC_TAG_FILE);
        int rc = kc_stamp_get(&stamps[i], &paths[i], files[i]);
        if (rc < 0)
            return rc;
    }

    struct kc_registry *registry = lookup->builds->registry;
    struct kc_toolchain *toolchain = kc_registry_recognize(registry, stamps);
    if (toolchain)
        return use_toolchain(lookup, toolchain,
                             shares_headers(lookup, toolchain, &stamps[KC_LIBRARY]));

    /* A private daemon is its user, so it may load what that user names. */
    const struct kc_config *config = lookup->builds->config;
    bool adopted = !config->shared && lookup->peer->user->uid == config->own_uid &&
                   kc_registry_adopt(registry, paths[KC_LIBRARY]);
    if (!lookup->surveyed && (adopted || registry->surveyed_ms == 0))
        return survey(lookup);
    return identify_by_content(lookup, files);
}

int kc_lookup_identify(struct kc_lookup *lookup)
{
    if (lookup->spec.kind != KC_SPEC_NVRTC)
        return kc_lookup_go(lookup, KC_LOOKUP_KEYING);
    lookup->has_own_nvrtc = kc_get(kc_lookup_fields(lookup), KC_TAG_FILE).data != NULL;
    return lookup->has_own_nvrtc || lookup->publishing ? identify_own_nvrtc(lookup)
                                                       : choose_toolchain(lookup);
}

void kc_lookup_label_toolchain(const struct kc_lookup *lookup, char out[KC_TOOLCHAIN_LABEL_BYTES])
{
    unsigned version = lookup->toolchain
                           ? lookup->toolchain->found.install.version
                           : (uint16_t)kc_get_number(kc_lookup_fields(lookup), KC_TAG_VERSION);
    *out = '\0';
    if (lookup->spec.kind == KC_SPEC_NVRTC)
        snprintf(out, KC_TOOLCHAIN_LABEL_BYTES, "nvrtc-%u.%u-%.12s", version / 1000,
                 version % 1000 / 10, kc_digest_hex(&lookup->fingerprint).text);
}

static int use_key(struct kc_lookup *lookup, const struct kc_digest *request)
{
    if (lookup->family && !kc_digest_equal(&lookup->family->request, request)) {
        kc_lookup_drop_entry(lookup); /* the lease was for something else */
        kc_family_release(KC_TAKE(lookup->family));
    }
    if (!lookup->family && !(lookup->family = kc_family_acquire(lookup->builds->catalog, request)))
        return kc_fail_memory();
    return kc_lookup_go(lookup, lookup->publishing ? KC_LOOKUP_PUBLISHING : KC_LOOKUP_SEARCHING);
}

struct hashing {
    struct kc_errand errand;
    struct kc_hasher hasher;
    struct kc_blob *message;
    struct kc_span spec;
    struct kc_digest request;
};

#define OF_ERRAND(pointer) KC_CONTAINER(pointer, struct hashing, errand)

static int hash_spec(struct kc_errand *errand)
{
    struct hashing *hashing = OF_ERRAND(errand);
    kc_hasher_add(&hashing->hasher, hashing->spec);
    hashing->request = kc_hasher_finish(&hashing->hasher);
    return 0;
}

static void hash_spec_cb(struct kc_errand *errand, void *owner, int rc)
{
    (void)rc;
    struct kc_lookup *lookup = owner;
    lookup->hashing = NULL;
    use_key(lookup, &OF_ERRAND(errand)->request); /* without memory, the step tries again */
    kc_lookup_resume(lookup);
}

static void free_hashing(struct kc_errand *errand)
{
    kc_blob_unref(OF_ERRAND(errand)->message);
    free(OF_ERRAND(errand));
}

int kc_lookup_key(struct kc_lookup *lookup)
{
    static const struct kc_errand_type type = {hash_spec, hash_spec_cb, free_hashing};
    if (lookup->hashing)
        return 0;
    struct hashing here = {.spec = lookup->spec.fields};
    uint32_t numbers[] = {BUILD_RULES, (uint32_t)lookup->toolkit_folders};
    kc_hasher_init(&here.hasher);
    kc_hasher_add(&here.hasher, KC_SPAN_OF(numbers));
    kc_hasher_add(&here.hasher, KC_SPAN_OF(lookup->fingerprint));
    if (here.spec.size < LARGE_SPEC_BYTES) {
        hash_spec(&here.errand);
        return use_key(lookup, &here.request);
    }

    struct hashing *hashing = malloc(sizeof(*hashing));
    if (!hashing)
        return kc_fail_memory();
    *hashing = here;
    hashing->message = kc_blob_ref(lookup->message);
    lookup->hashing = &hashing->errand;
    kc_errand_start(&hashing->errand, &type, lookup->builds->loop, lookup);
    return 0;
}
