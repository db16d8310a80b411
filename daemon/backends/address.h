/* The value of cluster.url, taken apart. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#define KC_ADDRESS_WORD_BYTES 1024

struct kc_address {
    char folder[PATH_MAX]; /* empty for a server */

    bool tls;
    char host[KC_ADDRESS_WORD_BYTES];
    unsigned port;
    unsigned database;
    char user[KC_ADDRESS_WORD_BYTES];
    char password[KC_ADDRESS_WORD_BYTES];

    char shown[PATH_MAX + 16]; /* the URL without its password */
};

/*
 * Each takes what follows a URL's scheme: [[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or /FOLDER.
 * A message never quotes the URL, which may hold a password.
 */
int kc_address_parse_server(struct kc_address *address, const char *rest);
int kc_address_parse_folder(struct kc_address *address, const char *rest);

void kc_address_set_folder(struct kc_address *address, const char folder[static PATH_MAX]);
