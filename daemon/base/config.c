#include "daemon/base/config.h"

#include <stdarg.h>
#include <strings.h>

#include "common/base/error.h"
#include "common/base/span.h"
#include "common/base/units.h"
#include "daemon/base/ini.h"

static int parse_bytes(void *out, const char *text)
{
    return kc_parse_bytes(out, text);
}

static int parse_floor(void *out, const char *text)
{
    if (strcasecmp(text, "auto") != 0)
        return kc_parse_bytes(out, text);
    *(uint64_t *)out = KC_MIN_FREE_AUTO;
    return 0;
}

static int parse_ms(void *out, const char *text)
{
    return kc_parse_ms(out, text);
}

static int parse_count(void *out, const char *text)
{
    return kc_parse_count(out, text);
}

static int parse_switch(void *out, const char *text)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < KC_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *(bool *)out = i % 2;
            return 0;
        }
    }
    return kc_fail(KC_EINVAL, "'%s' is neither yes nor no", text);
}

static int parse_text(void *out, const char *text)
{
    if (snprintf(out, PATH_MAX, "%s", text) >= PATH_MAX)
        return kc_fail(KC_EINVAL, "the value is longer than %d bytes", PATH_MAX - 1);
    return 0;
}

static int parse_users(void *out, const char *text)
{
    struct kc_uids *uids = out;
    if ((size_t)snprintf(uids->names, sizeof(uids->names), "%s", text) >= sizeof(uids->names))
        return kc_fail(KC_EINVAL, "the value is longer than %zu bytes", sizeof(uids->names) - 1);
    return kc_uids_resolve(uids);
}

#define FIELD(name) offsetof(struct kc_config, name)

static const struct setting {
    const char *key;
    int (*parse)(void *out, const char *text);
    size_t offset;
    const char *initial;
    const char *least, *most; /* of a number */
} settings[] = {
    {"server.admins", parse_users, FIELD(admins), "", NULL, NULL},
    {"server.trusted_publishers", parse_users, FIELD(trusted_publishers), "", NULL, NULL},
    {"server.idle_timeout", parse_ms, FIELD(idle_timeout_ms), "0", NULL, NULL},
    {"server.client_timeout", parse_ms, FIELD(client_timeout_ms), "10s", "500ms", NULL},
    {"server.drain_timeout", parse_ms, FIELD(drain_timeout_ms), "30s", NULL, NULL},
    {"server.disk_timeout", parse_ms, FIELD(disk_timeout_ms), "2m", "100ms", NULL},
    {"server.max_connections_per_user", parse_count, FIELD(max_connections_per_user), "4096", "1",
     NULL},
    {"server.max_queued_per_user", parse_bytes, FIELD(max_queued_per_user), "2G", "64K", NULL},
    {"store.max_size", parse_bytes, FIELD(store_max_size), "10G", NULL, NULL},
    {"store.max_size_per_user", parse_bytes, FIELD(store_max_size_per_user), "0", NULL, NULL},
    {"store.min_free", parse_floor, FIELD(store_min_free), "auto", NULL, NULL},
    {"store.memory", parse_bytes, FIELD(store_memory), "64M", NULL, NULL},
    {"store.max_pin", parse_ms, FIELD(store_max_pin_ms), "14d", NULL, "3650d"},
    {"store.repair_pin", parse_ms, FIELD(store_repair_pin_ms), "3650d", NULL, "3650d"},
    {"store.assume_local", parse_switch, FIELD(store_assume_local), "no", NULL, NULL},
    {"build.jobs", parse_count, FIELD(build_jobs), "0", NULL, "1024"},
    {"build.timeout", parse_ms, FIELD(build_timeout_ms), "10m", "1ms", NULL},
    {"build.max_memory", parse_bytes, FIELD(build_max_memory), "4G", "1M", NULL},
    {"build.max_output", parse_bytes, FIELD(build_max_output), "256M", "1K", "512M"},
    {"build.pch_memory", parse_bytes, FIELD(build_pch_memory), "1G", NULL, NULL},
    {"build.pch_min_text", parse_bytes, FIELD(build_pch_min_text), "256K", NULL, "1M"},
    {"build.lease_timeout", parse_ms, FIELD(lease_timeout_ms), "4h", "1ms", NULL},
    {"toolchains.paths", parse_text, FIELD(toolchain_paths), "", NULL, NULL},
    {"toolchains.search", parse_switch, FIELD(toolchain_search), "yes", NULL, NULL},
    {"cluster.url", parse_text, FIELD(cluster_url), "", NULL, NULL},
    {"cluster.key_file", parse_text, FIELD(cluster_key_file), "", NULL, NULL},
    {"cluster.second_key_file", parse_text, FIELD(cluster_second_key_file), "", NULL, NULL},
    {"cluster.password_file", parse_text, FIELD(cluster_password_file), "", NULL, NULL},
    {"cluster.ca_file", parse_text, FIELD(cluster_ca_file), "", NULL, NULL},
    {"cluster.cert_file", parse_text, FIELD(cluster_cert_file), "", NULL, NULL},
    {"cluster.timeout", parse_ms, FIELD(cluster_timeout_ms), "3s", "10ms", "10m"},
    {"cluster.lease", parse_ms, FIELD(cluster_lease_ms), "10s", "500ms", "10m"},
    {"cluster.max_wait", parse_ms, FIELD(cluster_max_wait_ms), "30m", NULL, "1d"},
    {"cluster.retention", parse_ms, FIELD(cluster_retention_ms), "30d", "1s", "3650d"},
    {"cluster.max_size", parse_bytes, FIELD(cluster_max_size), "10G", "64K", NULL},
};

void kc_config_warn(struct kc_config *config, const char *format, ...)
{
    char warning[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning, sizeof(warning), format, arguments);
    va_end(arguments);
    size_t size = strlen(config->warnings);
    snprintf(config->warnings + size, sizeof(config->warnings) - size, "%s\n", warning);
}

void kc_config_each_warning(const struct kc_config *config,
                            void (*visit)(void *context, const char *warning), void *context)
{
    KC_BUFFER(lines);
    kc_buffer_printf(&lines, "%s", config->warnings);
    for (const struct setting *setting = settings; setting < settings + KC_COUNT(settings);
         setting++) {
        const struct kc_uids *uids = (const void *)((const char *)config + setting->offset);
        if (setting->parse == parse_users && *uids->left_out)
            kc_buffer_printf(&lines, "\n%s: left out, as unknown or past the limit of %zu users:%s",
                             setting->key, KC_COUNT(uids->uids), uids->left_out);
    }
    for (char *rest = lines.data, *line; (line = strsep(&rest, "\n"));)
        if (*line)
            visit(context, line);
}

/* The tier's threads read its settings without a lock. */
static bool is_fixed(const struct setting *setting)
{
    return kc_text_after(setting->key, "cluster.") && setting->offset != FIELD(cluster_max_wait_ms);
}

void kc_config_keep_fixed(struct kc_config *next, const struct kc_config *running)
{
    for (const struct setting *setting = settings; setting < settings + KC_COUNT(settings);
         setting++) {
        char *wanted = (char *)next + setting->offset;
        const char *present = (const char *)running + setting->offset;
        size_t size = setting->parse == parse_text ? strlen(present) + 1 : sizeof(uint64_t);
        if (is_fixed(setting) && memcmp(wanted, present, size) != 0) {
            kc_config_warn(next, "%s has changed, which needs a restart", setting->key);
            memcpy(wanted, present, size);
        }
    }
}

static void warn_of_number(struct kc_config *config, const struct setting *setting,
                           const char *text, uint64_t value)
{
    if (value == 0 && setting->offset == FIELD(store_max_size))
        kc_config_warn(config, "%s: 0 is not \"no limit\": nothing will be stored", setting->key);
    else if (value > 0 && !text[strspn(text, "0123456789. ")])
        kc_config_warn(config, "%s: '%s' has no unit, so it counts %s", setting->key, text,
                       setting->parse == parse_ms ? "seconds" : "bytes");
}

static int apply(struct kc_config *config, const struct setting *setting, const char *text)
{
    void *field = (char *)config + setting->offset;
    int rc = setting->parse(field, text);
    uint64_t bound;
    if (rc == 0 && setting->least && setting->parse(&bound, setting->least) == 0 &&
        *(uint64_t *)field < bound)
        rc = kc_fail(KC_EINVAL, "'%s' is less than %s", text, setting->least);
    if (rc == 0 && setting->most && setting->parse(&bound, setting->most) == 0 &&
        *(uint64_t *)field > bound)
        rc = kc_fail(KC_EINVAL, "'%s' is more than %s", text, setting->most);
    if (rc == 0 && (setting->parse == parse_bytes || setting->parse == parse_floor ||
                    setting->parse == parse_ms))
        warn_of_number(config, setting, text, *(uint64_t *)field);
    if (rc == 0 && strstr(setting->key, "_file") && *text && *text != '/')
        kc_config_warn(config, "%s: '%s' is relative, so it depends on where the daemon starts",
                       setting->key, text);
    return rc < 0 ? kc_fail(rc, "%s: %s", setting->key, kc_error_message()) : 0;
}

static int set(struct kc_config *config, const char *key, const char *text)
{
    for (size_t i = 0; i < KC_COUNT(settings); i++)
        if (strcasecmp(key, settings[i].key) == 0)
            return apply(config, &settings[i], text);
    return kc_fail(KC_EINVAL, "%s: there is no such setting", key);
}

void kc_config_init(struct kc_config *config)
{
    *config = (struct kc_config){.own_uid = geteuid()};
    for (size_t i = 0; i < KC_COUNT(settings); i++)
        apply(config, &settings[i], settings[i].initial);
}

int kc_config_assign(struct kc_config *config, const char *assignment)
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return kc_fail(KC_EINVAL, "'%s' is not SECTION.KEY=VALUE", assignment);
    KC_CLEANUP(kc_freep) char *key = strndup(assignment, (size_t)(equals - assignment));
    return key ? set(config, key, equals + 1) : kc_fail_memory();
}

static int read_setting(void *config, const struct kc_ini_line *line)
{
    const char *section = line->section, *name = line->name, *value = line->value;
    if (!name)
        return 0;
    char key[256];
    snprintf(key, sizeof(key), "%s%s%s", section, *section ? "." : "", name);

    size_t size = strlen(value);
    bool quoted = size >= 2 && strchr("\"'", value[0]) && value[size - 1] == value[0];
    KC_CLEANUP(kc_freep) char *text = quoted ? strndup(value + 1, size - 2) : strdup(value);
    return text ? set(config, key, text) : kc_fail_memory();
}

int kc_config_read(struct kc_config *config, FILE *file, const char *path)
{
    return kc_ini_read(file, path, read_setting, config);
}
