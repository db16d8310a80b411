/* What S3, STS and a credential_process send: listings, errors, times and credentials. */
#include <ctype.h>

#include "daemon/aws/credential_process.h"
#include "daemon/aws/text.h"
#include "daemon/backends/s3_listing.h"
#include "tests/fuzz/fuzz.h"

/* A sweep removes these names, and puts them in URLs and XML as they are. */
static int check_object(void *context, const struct kc_s3_object *object)
{
    (void)context;
    assert(!object->name.text[strspn(object->name.text, "0123456789abcdef/-" KC_S3_LEASE)]);
    assert(object->pin_count <= KC_COUNT(object->pins_s) && object->used_ms > 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kc_span input = KC_SPAN(data, size);
    struct kc_s3_listing listing = {.visit = check_object};
    if (kc_s3_listing_add_page(&listing, input, 1) == 0 && listing.has_more)
        assert(*listing.last);

    KC_BUFFER(description);
    KC_HTTP_ANSWER(answer);
    kc_buffer_append(&answer.body, input);
    kc_http_describe(&description, &answer, (const char *[]){"secret", NULL});
    assert(description.size < 512 && !strstr(description.data, "secret"));
    for (size_t i = 0; i < description.size; i++)
        assert(isprint((unsigned char)description.data[i]));

    struct kc_aws_credentials credentials;
    if (kc_credential_process_parse(&credentials, input) == 0)
        assert(!strpbrk(credentials.key_id, "\r\n") && !strpbrk(credentials.token, "\r\n"));
    assert(kc_http_time_ms(input) % 1000 == 0 && kc_iso_time_ms(input) % 1000 == 0);
    return 0;
}
