#include "client/lib/nvrtc/own_nvrtc.h"

#include "client/lib/base/process.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

/* A newly installed NVRTC is found this soon. A change to the one in use is seen at once. */
#define FRESH_MS (2 * KC_SECOND_MS)

#ifdef KC_IN_WHEEL
static const bool in_wheel = true;
#else
static const bool in_wheel = false;
#endif

/* Searching takes many times as long as a hit, so the process remembers its latest search. */
static struct {
    struct kc_buffer places;
    struct kc_own_nvrtc found;
    uint64_t found_ms;
} latest;

static int take_stamps(struct kc_own_nvrtc *nvrtc)
{
    if (nvrtc->install.version == 0)
        return 0;
    int rc = kc_stamp_path(&nvrtc->library, nvrtc->install.library.data);
    return rc < 0 ? rc : kc_stamp_path(&nvrtc->builtins, nvrtc->install.builtins.data);
}

static bool reuse_search(struct kc_own_nvrtc *out, struct kc_span places)
{
    kc_process_lock();
    bool known = latest.found_ms &&
                 kc_clock_ms(CLOCK_MONOTONIC_COARSE) - latest.found_ms < FRESH_MS &&
                 kc_span_equal(places, kc_buffer_span(&latest.places)) &&
                 kc_nvrtc_install_copy(&out->install, &latest.found.install) == 0;
    if (known)
        *out = (struct kc_own_nvrtc){out->install, latest.found.library, latest.found.builtins,
                                     KC_NVRTC_UNCONFIRMED};
    kc_process_unlock();
    return known;
}

static void remember_search(const struct kc_own_nvrtc *nvrtc, struct kc_buffer *places)
{
    struct kc_own_nvrtc copy = *nvrtc;
    if (kc_nvrtc_install_copy(&copy.install, &nvrtc->install) < 0)
        return;
    kc_process_lock();
    kc_buffer_deinit(&latest.places);
    kc_nvrtc_install_deinit(&latest.found.install);
    latest.places = kc_buffer_move(places);
    latest.found = copy;
    latest.found_ms = kc_clock_ms(CLOCK_MONOTONIC_COARSE);
    kc_process_unlock();
}

/* Where a wheel's extras put NVRTC. No variable tells of an environment that is not activated. */
static void put_site_packages(struct kc_buffer *places)
{
    KC_BUFFER(folder);
    kc_buffer_printf(&folder, "%s", kc_path_own_folder());
    /* This code lies in the package's folder, or in its bin or lib. */
    bool in_package = strcmp(kc_path_base(kc_buffer_text(&folder)), "kerncache") == 0;
    for (int depth = in_package ? 1 : 2; depth > 0; depth--)
        kc_buffer_truncate(&folder, kc_path_folder_size(kc_buffer_text(&folder)));
    kc_put(places, KC_TAG_PATH, kc_buffer_span(&folder));
}

int kc_own_nvrtc_find(struct kc_own_nvrtc *out, const char *named)
{
    if (!*named && !(named = secure_getenv("KERNCACHE_NVRTC")))
        named = "";
    KC_BUFFER(places);
    if (*named)
        kc_put_text(&places, KC_TAG_NAME, named);
    for (const char *const *name = kc_nvrtc_variables; !*named && *name; name++) {
        const char *place = secure_getenv(*name);
        if (place && *place)
            kc_put_text(&places, KC_TAG_PATH, place);
    }
    if (!*named && in_wheel)
        put_site_packages(&places);
    *out = (struct kc_own_nvrtc){0};
    if (places.size == 0 || reuse_search(out, kc_buffer_span(&places)))
        return kc_buffer_check(&places);

    int rc = *named ? kc_nvrtc_install_find(&out->install, named) : 0;
    if (rc < 0)
        return rc == KC_ENOENT ? KC_ETOOLCHAIN : rc;
    KC_FIELDS_EACH (place, kc_buffer_span(&places), KC_TAG_PATH)
        if ((rc = kc_nvrtc_install_find(&out->install, place.data)) != KC_ENOENT)
            break;
    if (rc == 0 || rc == KC_ENOENT)
        rc = take_stamps(out);
    /* Only settled stamps are kept: the daemon would hash the files anew for any other. */
    if (rc == 0 && (out->install.version == 0 || (out->library.settled && out->builtins.settled)))
        remember_search(out, &places);
    return rc;
}

struct choice {
    unsigned below, driver;
    bool makes_cubin;
    struct kc_own_nvrtc best;
};

static int consider(void *context, struct kc_nvrtc_install *install)
{
    struct choice *choice = context;
    if (install->version <= choice->best.install.version ||
        (choice->below && install->version >= choice->below) ||
        !kc_nvrtc_suits_driver(install->version, choice->makes_cubin, choice->driver))
        return 0;
    kc_nvrtc_install_deinit(&choice->best.install);
    choice->best.install = *install;
    *install = (struct kc_nvrtc_install){0};
    return 0;
}

int kc_own_nvrtc_find_usual(struct kc_own_nvrtc *nvrtc, bool makes_cubin, unsigned driver)
{
    struct choice choice = {nvrtc->install.version, driver, .makes_cubin = makes_cubin};
    KC_BUFFER(places);
    kc_nvrtc_put_usual_places(&places);
    KC_FIELDS_EACH (place, kc_buffer_span(&places), KC_TAG_PATH)
        kc_nvrtc_install_each(place.data, consider, &choice);
    if (choice.best.install.version == 0)
        return KC_ENOENT;
    kc_nvrtc_install_deinit(&nvrtc->install);
    *nvrtc = choice.best;
    return take_stamps(nvrtc);
}

int kc_own_nvrtc_confirm(struct kc_own_nvrtc *nvrtc)
{
    if (nvrtc->state == KC_NVRTC_CURRENT)
        return 0;
    struct kc_own_nvrtc now = *nvrtc;
    if (take_stamps(&now) == 0 && kc_stamp_equal(&now.library, &nvrtc->library) &&
        kc_stamp_equal(&now.builtins, &nvrtc->builtins)) {
        nvrtc->state = KC_NVRTC_CURRENT;
        return 0;
    }
    nvrtc->state = KC_NVRTC_OUTDATED;
    kc_process_lock();
    latest.found_ms = 0;
    kc_process_unlock();
    return kc_fail(KC_ECANCELED, "%s has changed", nvrtc->install.library.data);
}

void kc_own_nvrtc_put(const struct kc_own_nvrtc *nvrtc, struct kc_buffer *fields)
{
    kc_stamp_put(fields, &nvrtc->library, nvrtc->install.library.data);
    kc_stamp_put(fields, &nvrtc->builtins, nvrtc->install.builtins.data);
    kc_put_number(fields, KC_TAG_VERSION, nvrtc->install.version);
    kc_buffer_append(fields, kc_buffer_span(&nvrtc->install.folders));
}
