#include "daemon/backends/address.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <strings.h>

#include "common/base/error.h"
#include "common/base/span.h"

enum {
    DEFAULT_PORT = 6379,
    LAST_PORT = 65535
};

static struct kc_span between(const char *start, const char *end)
{
    return KC_SPAN(start, (size_t)(end - start));
}

/* Undoes %XX. Any other % stands for itself, as people seldom escape one. */
static int decode(char *out, size_t room, struct kc_span text, const char *what)
{
    size_t size = 0;
    for (size_t i = 0; i < text.size; i++) {
        int byte = (unsigned char)text.data[i];
        if (byte == '%' && i + 2 < text.size) {
            int high = OPENSSL_hexchar2int((unsigned char)text.data[i + 1]);
            int low = OPENSSL_hexchar2int((unsigned char)text.data[i + 2]);
            if (high >= 0 && low >= 0) {
                byte = high * 16 + low;
                i += 2;
            }
        }
        if (byte == 0)
            return kc_fail(KC_EINVAL, "the %s holds a NUL", what);
        if (size + 1 == room)
            return kc_fail(KC_EINVAL, "the %s is longer than %zu bytes", what, size);
        out[size++] = (char)byte;
    }
    out[size] = '\0';
    return 0;
}

void kc_address_set_folder(struct kc_address *address, const char folder[static PATH_MAX])
{
    snprintf(address->folder, sizeof(address->folder), "%s", folder);
    snprintf(address->shown, sizeof(address->shown), "file://%s", folder);
}

int kc_address_parse_folder(struct kc_address *address, const char *rest)
{
    if (strncasecmp(rest, "localhost/", strlen("localhost/")) == 0)
        rest += strlen("localhost");
    if (rest[0] != '/')
        return kc_fail(KC_EINVAL, "a folder needs its whole path, as in file:///shared/kerncache");
    char folder[PATH_MAX];
    int rc = decode(folder, sizeof(folder), kc_span_text(rest), "folder");
    if (rc == 0)
        kc_address_set_folder(address, folder);
    return rc;
}

/* As in AWS's tools, a % is no escape. Empty parts are dropped. */
static int parse_prefix(struct kc_address *address, const char *rest)
{
    for (const char *byte = rest; *byte; byte++) /* some libcurls sign a "+" wrongly */
        if (iscntrl((unsigned char)*byte) || strchr("+?", *byte))
            return kc_fail(KC_EINVAL, "the prefix holds a +, a ? or a control character");
    for (size_t size = 0, part; *(rest += strspn(rest, "/")); rest += part, size += part + 1) {
        part = strcspn(rest, "/");
        if (part <= 2 && strspn(rest, ".") == part)
            return kc_fail(KC_EINVAL, "a part of the prefix is . or ..");
        if (kc_text_after(rest + part - KC_MIN(part, strlen(KC_TIER_ROOT)), KC_TIER_ROOT))
            return kc_fail(KC_EINVAL, "leave " KC_TIER_ROOT " out of the prefix, as it is added");
        if (size + part + 1 >= sizeof(address->prefix))
            return kc_fail(KC_EINVAL, "the prefix is longer than %zu bytes",
                           sizeof(address->prefix) - 2);
        sprintf(address->prefix + size, "%.*s/", (int)part, rest);
    }
    return 0;
}

int kc_address_parse_bucket(struct kc_address *address, const char *rest)
{
    size_t size = 0;
    while (isalnum((unsigned char)rest[size]) ||
           (size > 0 && rest[size] && strchr(".-_", rest[size])))
        size++;
    if (size == 0 || size >= sizeof(address->bucket) || (rest[size] && rest[size] != '/'))
        return kc_fail(KC_EINVAL, "a bucket's name has only letters, digits, dots and hyphens; its "
                                  "server goes in AWS_ENDPOINT_URL");
    snprintf(address->bucket, sizeof(address->bucket), "%.*s", (int)size, rest);
    int rc = parse_prefix(address, rest + size);
    snprintf(address->shown, sizeof(address->shown), "s3://%s/%s", address->bucket,
             address->prefix);
    address->shown[strlen(address->shown) - 1] = '\0';
    return rc;
}

static int parse_login(struct kc_address *address, const char *start, const char *end)
{
    const char *colon = memchr(start, ':', (size_t)(end - start));
    int rc =
        colon ? decode(address->user, sizeof(address->user), between(start, colon), "user") : 0;
    if (rc < 0)
        return rc;
    return decode(address->password, sizeof(address->password),
                  between(colon ? colon + 1 : start, end), "password");
}

/* Takes `lead` and a number off the text, if they are there. */
static void take_number(const char **text, char lead, unsigned *out)
{
    size_t digits = **text == lead ? strspn(*text + 1, "0123456789") : 0;
    if (digits > 0 && digits <= 5) {
        *out = (unsigned)strtoul(*text + 1, NULL, 10);
        *text += 1 + digits;
    }
}

int kc_address_parse_server(struct kc_address *address, const char *rest)
{
    address->port = DEFAULT_PORT;
    const char *at = strrchr(rest, '@');
    int rc = at ? parse_login(address, rest, at) : 0;
    if (rc < 0)
        return rc;

    const char *start = at ? at + 1 : rest;
    const char *bracket = *start == '[' ? strchr(start, ']') : NULL;
    const char *end = bracket ? bracket + 1 : start + strcspn(start, ":/?#[] ");
    struct kc_span host = bracket ? between(start + 1, bracket) : between(start, end);
    if (host.size == 0)
        return kc_fail(KC_EINVAL, "it names no host");
    rc = decode(address->host, sizeof(address->host), host, "host");
    if (rc < 0)
        return rc;

    take_number(&end, ':', &address->port);
    take_number(&end, '/', &address->database);
    if ((*end && strcmp(end, "/") != 0) || address->port == 0 || address->port > LAST_PORT)
        return kc_fail(KC_EINVAL, "only :PORT (1 to 65535) and /DATABASE may follow the host");
    snprintf(address->shown, sizeof(address->shown), bracket ? "%s://[%s]:%u" : "%s://%s:%u",
             address->tls ? "rediss" : "redis", address->host, address->port);
    return 0;
}
