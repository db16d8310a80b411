/* ~/.aws/config and ~/.aws/credentials. */
#include "common/base/error.h"
#include "daemon/aws/shared_file.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KC_CLEANUP(kc_shared_file_deinit) struct kc_shared_file file = {0};
    FILE *text = fmemopen((void *)data, size, "r");
    int rc = kc_shared_file_parse(&file, text, "config");
    fclose(text);
    assert(rc == 0 || kc_text_after(kc_error_message(), "config:"));

    const char *value = kc_shared_file_get(&file, "services", "a b", "s3.endpoint_url");
    assert(!value || (!strchr(value, '\n') && memmem(data, size, value, strlen(value))));
    assert(!kc_shared_file_get(&file, "", "default", "region") ||
           kc_shared_file_get(&file, "", "default", ""));
    return 0;
}
