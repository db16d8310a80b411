#include "daemon/base/json.h"

#include <stdatomic.h>

#include "common/base/utf8.h"

static atomic_uint failures;

static void *allocate(size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        failures++;
    return memory;
}

__attribute__((constructor)) static void count_failures(void)
{
    json_set_alloc_funcs(allocate, free);
}

unsigned kc_json_failures(void)
{
    return failures;
}

json_t *kc_json_text(const char *text)
{
    KC_BUFFER(mended);
    kc_utf8_sanitize(&mended, text);
    failures += mended.failed;
    return json_string(kc_buffer_text(&mended));
}

void kc_json_add(json_t *object, const char *key, uint64_t amount)
{
    uint64_t sum = (uint64_t)json_integer_value(json_object_get(object, key)) + amount;
    json_object_set_new(object, key, json_integer((json_int_t)sum));
}

json_t *kc_json_user(json_t *stats, int64_t uid)
{
    json_t *users = json_object_get(stats, "users");
    char key[24];
    snprintf(key, sizeof(key), "%lld", (long long)uid);
    if (!json_object_get(users, key))
        json_object_set_new(users, key, json_object());
    return json_object_get(users, key);
}
