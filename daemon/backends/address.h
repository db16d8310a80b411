/* The value of cluster.url, taken apart. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "daemon/backends/cipher.h"

#define KC_ADDRESS_WORD_BYTES 1024

/* All of a tier is below this, so nothing else in its folder or bucket is ever removed. */
#define KC_TIER_ROOT "kerncache-tier-" KC_TIER_VERSION

struct kc_address {
    char folder[PATH_MAX]; /* empty for a server or a bucket */

    char bucket[256]; /* empty for a server or a folder */
    char prefix[512]; /* empty, or with a slash at its end */

    bool tls;
    char host[KC_ADDRESS_WORD_BYTES];
    unsigned port;
    unsigned database;
    char user[KC_ADDRESS_WORD_BYTES];
    char password[KC_ADDRESS_WORD_BYTES];

    char shown[PATH_MAX + 16]; /* the URL without its password */
};

/*
 * Each takes what follows a URL's scheme: [[USER]:PASSWORD@]HOST[:PORT][/DATABASE], /FOLDER, or
 * BUCKET[/PREFIX]. A message never quotes the URL, which may hold a password.
 */
int kc_address_parse_server(struct kc_address *address, const char *rest);
int kc_address_parse_folder(struct kc_address *address, const char *rest);
int kc_address_parse_bucket(struct kc_address *address, const char *rest);

void kc_address_set_folder(struct kc_address *address, const char folder[static PATH_MAX]);
