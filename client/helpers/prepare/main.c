/*
 * kerncache-prepare PLACE... returns at once. In the background it has the daemon started, and the
 * NVRTC at the first place that has one hashed and loaded, while the program that will need them is
 * still importing. Without such a place, that is the NVRTC of the environment or of the daemon.
 */
#include "client/lib/core/events.h"
#include "client/lib/core/record.h"
#include "client/lib/core/result.h"
#include "common/base/descriptors.h"
#include "common/cuda/nvrtc_install.h"

#define TIMEOUT_S 30

static const char *find_place(char **places)
{
    for (; *places; places++) {
        KC_CLEANUP(kc_nvrtc_install_deinit) struct kc_nvrtc_install install = {0};
        if (kc_nvrtc_install_find(&install, *places) == 0)
            return *places;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    kc_close_inherited();
    if (argc < 1 || fork() != 0)
        return EXIT_SUCCESS;
    alarm(TIMEOUT_S);
    unsetenv(KC_RECORD_VARIABLE);
    unsetenv(KC_SUMMARY_VARIABLE);

    /* Any architecture will do, as nothing is built. */
    const char *place = find_place(argv + 1);
    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    if (kc_request_new_verbatim(&request, "kerncache-prepare", "", 0) < 0 ||
        kc_request_set_arch(request, "sm_80") < 0 ||
        (place && kc_request_set_nvrtc(request, place) < 0))
        return EXIT_FAILURE;
    request->explain = request->prepares = true;
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    kc_compile(request, &result);
    return EXIT_SUCCESS;
}
