#include "daemon/backends/backends.h"

#include <strings.h>

#include "common/base/error.h"
#include "daemon/backends/folder.h"
#include "daemon/backends/s3.h"
#include "daemon/backends/valkey.h"

static const struct {
    const char *scheme;
    const struct kc_backend *backend;
    bool tls;
} backends[] = {
    {"redis://", &kc_valkey_backend, false},  {"rediss://", &kc_valkey_backend, true},
    {"valkey://", &kc_valkey_backend, false}, {"valkeys://", &kc_valkey_backend, true},
    {"file://", &kc_folder_backend, false},   {"s3://", &kc_s3_backend, false},
};

int kc_backend_for_url(const struct kc_backend **out, struct kc_address *address, const char *url)
{
    for (size_t i = 0; i < KC_COUNT(backends); i++) {
        size_t size = strlen(backends[i].scheme);
        if (strncasecmp(url, backends[i].scheme, size) != 0)
            continue;
        *out = backends[i].backend;
        *address = (struct kc_address){.tls = backends[i].tls};
        return backends[i].backend->parse_address(address, url + size);
    }
    return kc_fail(KC_EINVAL, "it must start with redis://, rediss://, file:// or s3://");
}
