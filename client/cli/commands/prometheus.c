#include "client/cli/commands/prometheus.h"

#include "client/cli/base/cli.h"

struct metric {
    const char *key; /* in the stats; milliseconds become seconds */
    const char *name;
    const char *help;
};

static const struct metric daemon_metrics[] = {
    {"uptime_ms", "uptime_seconds", "Time since the daemon started."},
    {"jobs", "build_slots", "Compiles that may run at once."},
    {"queued", "builds_queued", "Compiles that wait for a slot."},
    {"entries", "store_entries", "Entries in the store."},
    {"bytes", "store_bytes", "Space in use, as store.max_size counts it."},
    {"free_bytes", "store_disk_free_bytes", "Free space on the store's disk."},
    {"pch_bytes", "pch_bytes", "Memory that precompiled headers take."},
    {"max_size", "store_limit_bytes", "The setting store.max_size."},
};

static const struct metric user_metrics[] = {
    {"hits", "hits_total", "Requests served from the cache."},
    {"joined", "joined_total", "Requests served by waiting for another's build."},
    {"fetched", "fetched_total", "Requests served from the cluster tier."},
    {"builds", "builds_total", "Builds, failed ones included."},
    {"failures", "build_failures_total", "Builds that failed."},
    {"uncached", "uncached_total", "Builds that went past the cache."},
    {"saved_ms", "saved_seconds_total", "Build time that the cache spared."},
    {"queued_ms", "queued_seconds_total", "Time that builds waited for a slot."},
    {"cpu_ms", "cpu_seconds_total", "CPU time of the daemon's compiles."},
    {"pch_made", "pch_made_total", "Precompiled headers made."},
    {"pch_used", "pch_used_total", "Builds that started from a precompiled header."},
    {"running", "builds_running", "Compiles that hold a slot."},
    {"connections", "connections", "Open connections."},
    {"queued_bytes", "queued_bytes", "Memory that the daemon holds for requests."},
    {"entries", "user_entries", "Entries that the user has asked for, shared ones included."},
    {"bytes", "user_bytes", "Space that those entries take."},
};

static const struct metric kind_metrics[] = {
    {"hits", "kind_hits_total", "Requests served from the cache, by kind."},
    {"builds", "kind_builds_total", "Builds, by kind."},
    {"uncached", "kind_uncached_total", "Builds that went past the cache, by kind."},
};

static const struct metric cluster_metrics[] = {
    {"fetched_bytes", "cluster_fetched_bytes_total", "Bytes fetched from the cluster tier."},
    {"sent", "cluster_sent_total", "Entries sent to the cluster tier."},
    {"sent_bytes", "cluster_sent_bytes_total", "Bytes sent to the cluster tier."},
    {"unsent_bytes", "cluster_unsent_bytes", "Bytes that wait to be sent to the cluster tier."},
    {"failures", "cluster_failures_total", "Calls on the cluster tier that failed."},
};

static bool ends_with(const char *text, const char *end)
{
    const char *last = strrchr(text, end[0]);
    return last && strcmp(last, end) == 0;
}

static void print_heading(const char *name, const char *help)
{
    printf("# HELP kerncache_%s %s\n", name, help);
    printf("# TYPE kerncache_%s %s\n", name, ends_with(name, "_total") ? "counter" : "gauge");
}

static void print_label(const char *name, const char *value)
{
    json_auto_t *sanitized = kc_cli_json_text(value);
    printf("%s=\"", name);
    for (const char *at = sanitized ? json_string_value(sanitized) : ""; *at; at++) {
        if (strchr("\\\"\n", *at))
            putchar('\\');
        putchar(*at == '\n' ? 'n' : *at);
    }
    putchar('"');
}

/* Leaves the braces open, for more labels. */
static void begin_user_sample(const char *name, const char *uid)
{
    printf("kerncache_%s{", name);
    print_label("uid", uid);
    putchar(',');
    print_label("user", kc_cli_user(strtoull(uid, NULL, 10)).text);
}

static void print_value(const json_t *object, const char *key)
{
    unsigned long long value = kc_cli_number(object, key);
    if (ends_with(key, "_ms"))
        printf(" %llu.%03llu\n", value / 1000, value % 1000);
    else
        printf(" %llu\n", value);
}

static void print_metrics(const struct metric *metrics, size_t count, const json_t *object)
{
    for (const struct metric *metric = metrics; metric < metrics + count; metric++) {
        print_heading(metric->name, metric->help);
        printf("kerncache_%s", metric->name);
        print_value(object, metric->key);
    }
}

static void print_user_metric(const struct metric *metric, json_t *users)
{
    print_heading(metric->name, metric->help);
    const char *uid;
    json_t *user;
    json_object_foreach (users, uid, user) {
        begin_user_sample(metric->name, uid);
        putchar('}');
        print_value(user, metric->key);
    }
}

static void print_kind_metric(const struct metric *metric, json_t *users)
{
    print_heading(metric->name, metric->help);
    const char *uid, *name;
    json_t *user, *kind;
    json_object_foreach (users, uid, user) {
        json_object_foreach (json_object_get(user, "kinds"), name, kind) {
            begin_user_sample(metric->name, uid);
            putchar(',');
            print_label("kind", name);
            putchar('}');
            print_value(kind, metric->key);
        }
    }
}

static void print_misses(json_t *users)
{
    print_heading("misses_total", "Builds by what made them necessary.");
    const char *uid, *reason;
    json_t *user, *count;
    json_object_foreach (users, uid, user) {
        json_object_foreach (json_object_get(user, "misses"), reason, count) {
            begin_user_sample("misses_total", uid);
            putchar(',');
            print_label("reason", reason);
            printf("} %lld\n", json_integer_value(count));
        }
    }
}

static void print_cluster(const json_t *cluster)
{
    print_heading("cluster_up", "1 if the cluster tier took a write and gave it back just now.");
    printf("kerncache_cluster_up %d\n", json_is_true(json_object_get(cluster, "up")));
    print_metrics(cluster_metrics, KC_COUNT(cluster_metrics), cluster);
}

void kc_prometheus_print(json_t *stats)
{
    print_heading("info", "The daemon's release.");
    fputs("kerncache_info{", stdout);
    print_label("version", kc_cli_text(stats, "version").text);
    puts("} 1");

    print_heading("store_failing", "1 while the store cannot be read or written.");
    printf("kerncache_store_failing %d\n", json_object_get(stats, "trouble") != NULL);
    print_metrics(daemon_metrics, KC_COUNT(daemon_metrics), stats);

    json_t *users = json_object_get(stats, "users");
    for (size_t i = 0; i < KC_COUNT(user_metrics); i++)
        print_user_metric(&user_metrics[i], users);
    for (size_t i = 0; i < KC_COUNT(kind_metrics); i++)
        print_kind_metric(&kind_metrics[i], users);
    print_misses(users);
    if (json_object_get(stats, "cluster"))
        print_cluster(json_object_get(stats, "cluster"));
}
