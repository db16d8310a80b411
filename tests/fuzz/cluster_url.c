/* The value of cluster.url. */
#include "daemon/backends/backends.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KC_CLEANUP(kc_freep) char *url = kc_fuzz_text(data, size);
    const struct kc_backend *backend;
    struct kc_address address;
    if (kc_backend_for_url(&backend, &address, url) < 0)
        return 0;
    if (*address.bucket) {
        assert(!*address.prefix || strchr(address.prefix, '\0')[-1] == '/');
        assert(!strstr(address.prefix, "//") && !strstr(address.prefix, KC_TIER_ROOT "/"));
        return 0;
    }
    assert(*address.folder ? address.folder[0] == '/' && !*address.host : *address.host);
    assert(*address.folder || (address.port > 0 && address.port < 65536));
    return 0;
}
