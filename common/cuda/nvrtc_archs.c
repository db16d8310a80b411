#include "common/cuda/nvrtc_archs.h"

#include "common/base/error.h"
#include "common/wire/wire.h"

int kc_nvrtc_check_arch(struct kc_span ready, unsigned arch)
{
    KC_FIELDS_EACH (number, ready, KC_TAG_ARCH)
        if (kc_value_number(number) == arch)
            return 0;

    KC_BUFFER(supported);
    KC_FIELDS_EACH (number, ready, KC_TAG_ARCH)
        kc_buffer_printf(&supported, " sm_%u", (unsigned)kc_value_number(number));
    unsigned version = (unsigned)kc_get_number(ready, KC_TAG_VERSION);
    return kc_fail(KC_ETOOLCHAIN, "NVRTC %u.%u does not support sm_%u, only%s", version / 1000,
                   version % 1000 / 10, arch, kc_buffer_text(&supported));
}
