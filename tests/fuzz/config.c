/* The configuration file, --set, and the sizes and times in them. */
#include "daemon/base/config.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "tests/fuzz/fuzz.h"

static void check_bounds(const struct kc_config *config)
{
    assert(config->build_jobs <= 1024 && config->build_timeout_ms > 0);
    assert(config->build_max_output <= KC_MAX_ARTIFACT_BYTES);
    assert(config->admins.count <= KC_COUNT(config->admins.uids));
    assert(strlen(config->warnings) < sizeof(config->warnings));
    assert(strlen(config->toolchain_paths) < sizeof(config->toolchain_paths));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kc_config config;
    kc_config_init(&config);
    FILE *file = fmemopen((void *)data, size, "r");
    if (kc_config_read(&config, file, "fuzz.conf") == 0)
        check_bounds(&config);
    else
        assert(kc_text_after(kc_error_message(), "fuzz.conf:"));
    fclose(file);

    KC_CLEANUP(kc_freep) char *text = kc_fuzz_text(data, size);
    kc_config_init(&config);
    if (kc_config_assign(&config, text) == 0)
        check_bounds(&config);

    uint64_t value;
    if (kc_parse_bytes(&value, text) == 0)
        assert(value < UINT64_C(1) << 53 && kc_format_bytes(value).text[0]);
    if (kc_parse_ms(&value, text) == 0)
        assert(value < UINT64_C(1) << 53 && kc_format_ms(value).text[0]);
    return 0;
}
