/* The table of backends, by the scheme of cluster.url. */
#pragma once

#include "daemon/backends/backend.h"

int kc_backend_for_url(const struct kc_backend **out, struct kc_address *address, const char *url);
