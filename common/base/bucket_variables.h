/* The variables that say how to reach a bucket. They never change what is built or served. */
#pragma once

#include <strings.h>

#include "common/base/cleanup.h"
#include "common/base/span.h"

/* Takes "NAME=VALUE". */
static inline bool kc_is_bucket_variable(const char *entry)
{
    static const char *const proxies[] = {"http_proxy=", "https_proxy=", "no_proxy="};
    for (size_t i = 0; i < KC_COUNT(proxies); i++)
        if (strncasecmp(entry, proxies[i], strlen(proxies[i])) == 0)
            return true;
    return kc_text_after(entry, "AWS_");
}
