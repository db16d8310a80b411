#include "daemon/server/status.h"

#include "daemon/base/json.h"
#include "daemon/lookup/lookup.h"

static bool may_see(const struct kc_user *viewer, uid_t uid)
{
    return viewer->uid == uid || kc_user_is_admin(viewer);
}

static json_t *member_object(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

static void add_kind(json_t *object, const struct kc_kind_counters *counters)
{
    kc_json_add(object, "builds", counters->builds);
    kc_json_add(object, "hits", counters->hits);
    kc_json_add(object, "uncached", counters->uncached);
}

static void add_user(json_t *object, const struct kc_user *user)
{
    for (enum kc_kind kind = 0; kind < KC_KIND_COUNT; kind++) {
        add_kind(object, &user->counters.kinds[kind]);
        add_kind(member_object(member_object(object, "kinds"), kc_kind_name(kind)),
                 &user->counters.kinds[kind]);
    }
    kc_json_add(object, "failures", user->counters.failures);
    kc_json_add(object, "joined", user->counters.joined);
    kc_json_add(object, "fetched", user->counters.fetched);
    kc_json_add(object, "saved_ms", user->counters.saved_ms);
    kc_json_add(object, "queued_ms", user->counters.queued_ms);
    kc_json_add(object, "cpu_ms", user->counters.cpu_ms);
    kc_json_add(object, "pch_made", user->counters.pch_made);
    kc_json_add(object, "pch_used", user->counters.pch_used);
    kc_json_add(object, "connections", user->connections);
    kc_json_add(object, "queued_bytes", user->queued_bytes);
    kc_json_add(object, "running", user->running);
    for (enum kc_cause cause = 0; cause < KC_CAUSE_COUNT; cause++)
        kc_json_add(member_object(object, "misses"), kc_cause_name(cause),
                    user->counters.misses[cause]);
}

static json_t *list_toolchains(struct kc_services *services)
{
    json_t *toolchains = json_array();
    KC_LIST_EACH (toolchain, &services->registry.toolchains, struct kc_toolchain, link) {
        const struct kc_nvrtc_install *install = &toolchain->found.install;
        json_array_append_new(
            toolchains,
            json_pack("{so so ss}", "version",
                      json_sprintf("%u.%u", install->version / 1000, install->version % 1000 / 10),
                      "library", kc_json_text(install->library.data), "fingerprint",
                      kc_digest_hex(&toolchain->fingerprint).text));
    }
    return toolchains;
}

static void add_text(void *array, const char *text)
{
    json_array_append_new(array, kc_json_text(text));
}

static void add_warnings(json_t *stats, const struct kc_services *services)
{
    json_t *warnings = json_array(), *places = json_array();
    kc_config_each_warning(services->config, add_text, warnings);
    KC_FIELDS_EACH (place, kc_buffer_span(&services->registry.empty_places), KC_TAG_PATH)
        add_text(places, place.data);
    json_object_set_new(stats, "warnings", warnings);
    json_object_set_new(stats, "paths_without_toolchain", places);
}

static json_t *identify_key(const struct kc_keys *keys)
{
    struct kc_digest id = kc_digest_of(KC_SPAN_OF(keys->naming));
    return json_stringn(kc_digest_hex(&id).text, 12);
}

static json_t *describe_tier(const struct kc_tier *tier, bool is_silent)
{
    const char *outage = kc_dispatcher_trouble(tier->dispatcher);
    if (!outage && is_silent)
        outage = "it has not answered a probe";
    json_t *object =
        json_pack("{so so sb so}", "url", kc_json_text(tier->endpoint->address.shown), "key_id",
                  tier->endpoint->lacks_key ? json_string("") : identify_key(&tier->endpoint->keys),
                  "up", !outage, "trouble", kc_json_text(outage ? outage : tier->trouble));
    json_object_set_new(object, "answers",
                        json_boolean(!is_silent && !kc_dispatcher_outage(tier->dispatcher)));
    if (tier->endpoint->has_second_key)
        json_object_set_new(object, "second_key_id", identify_key(&tier->endpoint->second_keys));
    kc_json_add(object, "fetched", tier->counters.fetched);
    kc_json_add(object, "fetched_bytes", tier->counters.fetched_bytes);
    kc_json_add(object, "sent", tier->counters.sent);
    kc_json_add(object, "sent_bytes", tier->counters.sent_bytes);
    kc_json_add(object, "unsent_bytes", tier->unsent_bytes);
    kc_json_add(object, "failures", tier->counters.failures);
    return object;
}

json_t *kc_status_stats(struct kc_services *services, const struct kc_user *viewer,
                        bool tier_is_silent)
{
    json_t *stats = json_pack("{ss si sb sb so so so}", "version", KC_VERSION, "pid", getpid(),
                              "shared", services->config->shared, "admin", kc_user_is_admin(viewer),
                              "dir", kc_json_text(services->folder), "toolchains",
                              list_toolchains(services), "users", json_object());
    kc_json_add(stats, "uptime_ms", uv_now(services->loop) - services->started_ms);
    kc_json_add(stats, "jobs", services->scheduler.jobs);
    kc_json_add(stats, "queued", services->scheduler.queued);
    kc_json_add(stats, "pch_bytes", services->precompiler.cache.bytes);
    kc_json_add(stats, "max_size", services->config->store_max_size);
    kc_json_add(stats, "max_size_per_user", services->config->store_max_size_per_user);
    if (kc_user_is_admin(viewer))
        add_warnings(stats, services);
    if (services->tier)
        json_object_set_new(stats, "cluster", describe_tier(services->tier, tier_is_silent));
    KC_MAP_EACH (user, &services->users.by_uid, struct kc_user) {
        if (may_see(viewer, user->uid)) {
            add_user(stats, user);
            add_user(kc_json_user(stats, user->uid), user);
        }
    }
    return stats;
}

struct listing {
    const struct kc_user *viewer;
    json_t *rows;
};

static void list_activity(void *context, const struct kc_activity *activity)
{
    struct listing *listing = context;
    if (may_see(listing->viewer, activity->uid))
        json_array_append_new(
            listing->rows, json_pack("{sI sI si so ss sI sI}", "id", (json_int_t)activity->id,
                                     "uid", (json_int_t)activity->uid, "pid", activity->pid, "name",
                                     kc_json_text(activity->name), "status", activity->status,
                                     "elapsed_ms", (json_int_t)activity->elapsed_ms, "memory_bytes",
                                     (json_int_t)activity->memory_bytes));
}

json_t *kc_status_lookups(struct kc_services *services, const struct kc_user *viewer)
{
    struct listing listing = {viewer, json_array()};
    kc_lookups_each(services, list_activity, &listing);
    return json_pack("{so}", "requests", listing.rows);
}
