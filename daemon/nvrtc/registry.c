#include "daemon/nvrtc/registry.h"

#include <fcntl.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/worker_exit.h"
#include "daemon/base/log.h"

enum {
    MOST_TOOLCHAINS = 64,
    MOST_ADOPTED = 32
};

#define FRESH_MS (2 * KC_SECOND_MS)

#define EMPTY_PLACE "toolchains.paths: there is no NVRTC at %s that the daemon can read"

struct scan {
    struct kc_work work;
    struct kc_registry *registry; /* for the loop only */
    struct kc_memo *memo;
    const struct kc_watch *watch;
    uint64_t generation;
    struct kc_buffer places;  /* PATH fields */
    struct kc_buffer adopted; /* likewise */
    struct kc_buffer empty_places;
    size_t named_places; /* the first so many are from toolchains.paths */
    size_t sightings;    /* of readable installs, even those seen before */
    bool search_usual;
    bool adopting;
    struct kc_toolchain_files found[MOST_TOOLCHAINS];
    size_t count;
};

int kc_registry_init(struct kc_registry *registry, uv_loop_t *loop, const struct kc_config *config,
                     struct kc_memo *memo)
{
    *registry =
        (struct kc_registry){.loop = loop, .config = config, .memo = memo, .program_fd = -1};
    kc_list_init(&registry->toolchains);
    kc_list_init(&registry->scanning);
    kc_list_init(&registry->queued);
    kc_watch_init(&registry->watch);

    KC_BUFFER(program);
    int rc = kc_path_find_program(&program, KC_WORKER_PROGRAM);
    if (rc == 0 && (registry->program_fd = open(program.data, O_RDONLY | O_CLOEXEC)) < 0)
        rc = kc_fail(KC_EIO, "cannot open %s: %m", program.data);
    return rc;
}

static void retire_all(struct kc_list *toolchains)
{
    KC_LIST_EACH (toolchain, toolchains, struct kc_toolchain, link) {
        kc_list_remove(&toolchain->link);
        kc_toolchain_retire(toolchain);
        kc_toolchain_unref(toolchain);
    }
}

void kc_registry_stop(struct kc_registry *registry)
{
    if (registry->scan)
        kc_work_cancel(KC_TAKE(registry->scan));
    retire_all(&registry->toolchains);
}

void kc_registry_deinit(struct kc_registry *registry)
{
    kc_buffer_deinit(&registry->adopted);
    kc_buffer_deinit(&registry->empty_places);
    kc_closep(&registry->program_fd);
    kc_watch_deinit(&registry->watch);
}

static int examine_install(void *context, struct kc_nvrtc_install *install)
{
    struct scan *scan = context;
    if (scan->count == MOST_TOOLCHAINS)
        return 0;
    struct kc_toolchain_files *found = &scan->found[scan->count];
    const char *paths[] = {
        [KC_LIBRARY] = install->library.data, [KC_BUILTINS] = install->builtins.data};
    for (size_t i = 0; i < KC_TOOLCHAIN_FILES; i++)
        if (!scan->adopting && !kc_watch_path(scan->watch, paths[i]))
            scan->generation = 0;
    for (size_t i = 0; i < KC_TOOLCHAIN_FILES; i++)
        if (kc_local_file_examine(&found->files[i], scan->memo, paths[i], NULL) < 0 ||
            found->files[i].stamp.state != KC_FILE_REGULAR)
            return 0;
    scan->sightings++;
    for (size_t i = 0; i < scan->count; i++)
        if (kc_stamp_equal(&scan->found[i].files[KC_LIBRARY].stamp,
                           &found->files[KC_LIBRARY].stamp))
            return 0;

    found->adopted = scan->adopting;
    found->install = *install;
    *install = (struct kc_nvrtc_install){0};
    scan->count++;
    return 0;
}

static int run_scan(struct kc_work *work)
{
    struct scan *scan = KC_CONTAINER(work, struct scan, work);
    if (scan->search_usual)
        kc_nvrtc_put_usual_places(&scan->places);
    size_t number = 0;
    KC_FIELDS_EACH (place, kc_buffer_span(&scan->places), KC_TAG_PATH) {
        size_t before = scan->sightings;
        kc_nvrtc_install_each(place.data, examine_install, scan);
        if (number++ < scan->named_places && scan->sightings == before)
            kc_put(&scan->empty_places, KC_TAG_PATH, place);
    }
    scan->adopting = true;
    KC_FIELDS_EACH (library, kc_buffer_span(&scan->adopted), KC_TAG_PATH)
        kc_nvrtc_install_each(library.data, examine_install, scan);
    return 0;
}

static bool is_same(const struct kc_toolchain *toolchain, const struct kc_toolchain_files *found)
{
    for (size_t i = 0; i < KC_TOOLCHAIN_FILES; i++)
        if (!kc_stamp_equal(&toolchain->found.files[i].stamp, &found->files[i].stamp) ||
            !kc_digest_equal(&toolchain->found.files[i].digest, &found->files[i].digest))
            return false;
    return toolchain->state != KC_TOOLCHAIN_RETIRED && toolchain->found.adopted == found->adopted &&
           kc_span_equal(kc_buffer_span(&toolchain->found.install.folders),
                         kc_buffer_span(&found->install.folders));
}

static void insert_by_version(struct kc_list *toolchains, struct kc_toolchain *added)
{
    KC_LIST_EACH (toolchain, toolchains, struct kc_toolchain, link) {
        if (toolchain->found.install.version < added->found.install.version) {
            kc_list_append(&toolchain->link, &added->link);
            return;
        }
    }
    kc_list_append(toolchains, &added->link);
}

static void take_empty_places(struct kc_registry *registry, struct kc_buffer *places)
{
    if (kc_span_equal(kc_buffer_span(places), kc_buffer_span(&registry->empty_places)))
        return;
    KC_FIELDS_EACH (place, kc_buffer_span(places), KC_TAG_PATH)
        kc_log(LOG_WARNING, EMPTY_PLACE, place.data);
    kc_buffer_deinit(&registry->empty_places);
    registry->empty_places = kc_buffer_move(places);
}

static int start_scan(struct kc_registry *registry);

static void run_scan_cb(struct kc_work *work, int rc)
{
    (void)rc;
    struct scan *scan = KC_CONTAINER(work, struct scan, work);
    struct kc_registry *registry = scan->registry;
    struct kc_list previous;
    kc_list_init(&previous);
    kc_list_splice(&previous, &registry->toolchains);

    for (size_t i = 0; i < scan->count; i++) {
        struct kc_toolchain *toolchain = NULL;
        KC_LIST_EACH (known, &previous, struct kc_toolchain, link)
            if (is_same(known, &scan->found[i]))
                toolchain = known;
        if (toolchain) /* its files may have settled since */
            memcpy(toolchain->found.files, scan->found[i].files, sizeof(toolchain->found.files));
        else
            toolchain = kc_toolchain_new(registry->loop, registry->program_fd, &scan->found[i]);
        if (toolchain)
            insert_by_version(&registry->toolchains, toolchain);
    }
    registry->scanned_ms = uv_now(registry->loop);
    registry->scanned_generation = scan->generation;
    take_empty_places(registry, &scan->empty_places);
    retire_all(&previous);
    kc_waiters_wake(&registry->scanning);

    registry->scan = NULL;
    if (registry->scan_again && start_scan(registry) < 0)
        kc_waiters_wake(&registry->queued);
}

static void free_scan(struct kc_work *work)
{
    struct scan *scan = KC_CONTAINER(work, struct scan, work);
    for (size_t i = 0; i < scan->count; i++)
        kc_nvrtc_install_deinit(&scan->found[i].install);
    kc_buffer_deinit(&scan->places);
    kc_buffer_deinit(&scan->adopted);
    kc_buffer_deinit(&scan->empty_places);
    free(scan);
}

static void put_named_places(struct kc_buffer *places, const struct kc_config *config)
{
    for (const char *at = config->toolchain_paths; *(at += strspn(at, ":"));) {
        struct kc_span place = KC_SPAN(at, strcspn(at, ":"));
        kc_put(places, KC_TAG_PATH, place);
        at += place.size;
    }
}

void kc_registry_check_paths(struct kc_config *config)
{
    KC_BUFFER(places);
    put_named_places(&places, config);
    KC_FIELDS_EACH (place, kc_buffer_span(&places), KC_TAG_PATH) {
        KC_CLEANUP(kc_nvrtc_install_deinit) struct kc_nvrtc_install install = {0};
        if (kc_nvrtc_install_find(&install, place.data) < 0)
            kc_config_warn(config, EMPTY_PLACE, place.data);
    }
}

static int start_scan(struct kc_registry *registry)
{
    static const struct kc_work_type type = {run_scan, run_scan_cb, free_scan};
    struct scan *scan = calloc(1, sizeof(*scan));
    if (!scan)
        return kc_fail_memory();
    scan->registry = registry;
    scan->memo = registry->memo;
    scan->watch = &registry->watch;
    scan->generation = kc_watch_sync(&registry->watch);
    scan->search_usual = registry->config->toolchain_search;

    put_named_places(&scan->places, registry->config);
    scan->named_places = kc_fields_count(kc_buffer_span(&scan->places), KC_TAG_PATH);
    for (const char *const *name = kc_nvrtc_variables; scan->search_usual && *name; name++) {
        const char *place = getenv(*name);
        if (place)
            kc_put_text(&scan->places, KC_TAG_PATH, place);
    }
    kc_buffer_append(&scan->adopted, kc_buffer_span(&registry->adopted));

    kc_list_splice(&registry->scanning, &registry->queued);
    registry->scan_again = false;
    registry->scan = &scan->work;
    kc_work_start(&scan->work, &type, registry->loop);
    return 0;
}

int kc_registry_scan(struct kc_registry *registry, struct kc_waiter *waiter)
{
    if (waiter)
        kc_list_append(&registry->queued, &waiter->link);
    registry->scan_again = true;
    return registry->scan ? 0 : start_scan(registry);
}

bool kc_registry_is_fresh(struct kc_registry *registry)
{
    return uv_now(registry->loop) - registry->scanned_ms < FRESH_MS &&
           registry->scanned_generation == kc_watch_sync(&registry->watch);
}

bool kc_registry_adopt(struct kc_registry *registry, const char *library)
{
    KC_FIELDS_EACH (path, kc_buffer_span(&registry->adopted), KC_TAG_PATH)
        if (strcmp(path.data, library) == 0)
            return false;

    struct kc_buffer adopted = {0};
    size_t count = 1;
    kc_put_text(&adopted, KC_TAG_PATH, library);
    KC_FIELDS_EACH (path, kc_buffer_span(&registry->adopted), KC_TAG_PATH)
        if (count++ < MOST_ADOPTED)
            kc_put(&adopted, KC_TAG_PATH, path);
    kc_buffer_deinit(&registry->adopted);
    registry->adopted = adopted;
    return true;
}

static bool is_stamp_of(const struct kc_local_file *file, struct kc_stamp stamp)
{
    stamp.mount = file->stamp.mount;
    return stamp.settled && file->stamp.settled && kc_stamp_equal(&stamp, &file->stamp);
}

struct kc_toolchain *kc_registry_recognize(struct kc_registry *registry,
                                           const struct kc_stamp stamps[KC_TOOLCHAIN_FILES])
{
    KC_LIST_EACH (toolchain, &registry->toolchains, struct kc_toolchain, link)
        if (toolchain->state != KC_TOOLCHAIN_RETIRED &&
            is_stamp_of(&toolchain->found.files[KC_LIBRARY], stamps[KC_LIBRARY]) &&
            is_stamp_of(&toolchain->found.files[KC_BUILTINS], stamps[KC_BUILTINS]))
            return toolchain;
    return NULL;
}

struct kc_toolchain *kc_registry_find(struct kc_registry *registry,
                                      const struct kc_digest *fingerprint)
{
    KC_LIST_EACH (toolchain, &registry->toolchains, struct kc_toolchain, link)
        if (toolchain->state != KC_TOOLCHAIN_RETIRED &&
            kc_digest_equal(&toolchain->fingerprint, fingerprint))
            return toolchain;
    return NULL;
}

static int check_driver(unsigned version, enum kc_output output, uint64_t driver)
{
    if (kc_nvrtc_suits_driver(version, output == KC_OUTPUT_CUBIN, driver))
        return 0;
    return kc_fail(KC_ETOOLCHAIN, "NVRTC %u.%u is too new for the driver, which has CUDA %u.%u",
                   version / 1000, version % 1000 / 10, (unsigned)(driver / 1000),
                   (unsigned)(driver % 1000 / 10));
}

int kc_registry_choose(struct kc_registry *registry, const struct kc_spec *spec, uint64_t driver,
                       struct kc_toolchain **out)
{
    KC_BUFFER(reasons);
    KC_LIST_EACH (toolchain, &registry->toolchains, struct kc_toolchain, link) {
        if (toolchain->state == KC_TOOLCHAIN_RETIRED || toolchain->found.adopted)
            continue;
        int rc = check_driver(toolchain->found.install.version, spec->output, driver);
        if (rc == 0 && toolchain->state == KC_TOOLCHAIN_UNTRIED)
            kc_toolchain_try(toolchain);
        if (rc == 0 && toolchain->state == KC_TOOLCHAIN_BROKEN)
            rc = kc_fail(KC_ETOOLCHAIN, "%s", toolchain->trouble);
        if (rc == 0 && toolchain->state == KC_TOOLCHAIN_USABLE)
            rc = kc_toolchain_check_arch(toolchain, spec->arch.number);
        if (rc == 0) {
            *out = toolchain;
            return 0;
        }
        kc_buffer_printf(&reasons, "\n  %s: %s", toolchain->found.install.library.data,
                         kc_error_message());
    }
    if (reasons.size == 0)
        return kc_fail(KC_ETOOLCHAIN,
                       "no NVRTC was found; set CUDA_HOME or KERNCACHE_NVRTC, or install NVIDIA's "
                       "wheel nvidia-cuda-nvrtc into the active environment");
    return kc_fail(KC_ETOOLCHAIN, "no toolchain can build for %s:%s", spec->arch.name,
                   kc_buffer_text(&reasons));
}

void kc_registry_tick(struct kc_registry *registry)
{
    KC_LIST_EACH (toolchain, &registry->toolchains, struct kc_toolchain, link)
        kc_toolchain_tick(toolchain);
}
