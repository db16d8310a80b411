#include "client/cli/commands/commands.h"
#include "client/cli/commands/prometheus.h"
#include "client/lib/command/precompiled_folder.h"
#include "common/base/error.h"
#include "common/base/units.h"

static void print_count(const char *label, const json_t *stats, const char *key)
{
    printf("%-14s %llu\n", label, (unsigned long long)kc_cli_number(stats, key));
}

static void print_users(json_t *users)
{
    printf("\n%-16s %9s %9s %9s %10s %9s\n", "USER", "HITS", "BUILDS", "ENTRIES", "SPACE", "CPU");
    const char *uid;
    json_t *user;
    json_object_foreach (users, uid, user)
        printf("%-16s %9llu %9llu %9llu %10s %9s\n", kc_cli_user(strtoull(uid, NULL, 10)).text,
               (unsigned long long)kc_cli_number(user, "hits"),
               (unsigned long long)kc_cli_number(user, "builds"),
               (unsigned long long)kc_cli_number(user, "entries"),
               kc_format_bytes(kc_cli_number(user, "bytes")).text,
               kc_format_ms(kc_cli_number(user, "cpu_ms")).text);
}

static void print_kinds(json_t *kinds)
{
    printf("\n%-16s %9s %9s %9s\n", "KIND", "HITS", "BUILDS", "UNCACHED");
    const char *name;
    json_t *kind;
    json_object_foreach (kinds, name, kind)
        printf("%-16s %9llu %9llu %9llu\n", name, (unsigned long long)kc_cli_number(kind, "hits"),
               (unsigned long long)kc_cli_number(kind, "builds"),
               (unsigned long long)kc_cli_number(kind, "uncached"));
}

static void print_cluster(const json_t *cluster)
{
    printf("%-14s %s, %s, with key %s\n", "cluster tier", kc_cli_text(cluster, "url").text,
           json_is_true(json_object_get(cluster, "up"))        ? "up"
           : json_is_true(json_object_get(cluster, "answers")) ? "refuses writes"
                                                               : "out of reach",
           kc_cli_text(cluster, "key_id").text);
    if (json_object_get(cluster, "second_key_id"))
        printf("%-14s %s\n", "  second key", kc_cli_text(cluster, "second_key_id").text);
    print_count("  sent", cluster, "sent");
    if (*kc_cli_text(cluster, "trouble").text)
        printf("%-14s %s\n", "  last trouble", kc_cli_text(cluster, "trouble").text);
}

static void print_each(const char *label, const json_t *texts)
{
    for (size_t i = 0; i < json_array_size(texts); i++) {
        json_auto_t *row = json_pack("{sO}", "text", json_array_get(texts, i));
        printf("%-14s %s\n", label, kc_cli_text(row, "text").text);
    }
}

static void print_space(const json_t *stats)
{
    bool is_admin = json_is_true(json_object_get(stats, "admin"));
    uint64_t limit = kc_cli_number(stats, "max_size");
    uint64_t quota = is_admin ? 0 : kc_cli_number(stats, "max_size_per_user");
    printf("%-14s %s of %s, in %s\n", is_admin ? "space" : "your space",
           kc_format_bytes(kc_cli_number(stats, "bytes")).text,
           kc_format_bytes(quota ? KC_MIN(quota, limit) : limit).text,
           kc_cli_text(stats, "dir").text);
}

static void print_stats(json_t *stats)
{
    printf("%-14s %s, process %llu, up for %s\n", "daemon",
           json_is_true(json_object_get(stats, "shared")) ? "shared" : "private",
           (unsigned long long)kc_cli_number(stats, "pid"),
           kc_format_ms(kc_cli_number(stats, "uptime_ms")).text);
    print_count("hits", stats, "hits");
    print_count("joined", stats, "joined");
    if (json_object_get(stats, "cluster"))
        print_count("fetched", stats, "fetched");
    print_count("builds", stats, "builds");
    const char *cause;
    json_t *count;
    json_object_foreach (json_object_get(stats, "misses"), cause, count)
        if (json_integer_value(count) > 0)
            printf("  %-12s %lld\n", cause, json_integer_value(count));
    print_count("failures", stats, "failures");
    print_count("uncached", stats, "uncached");
    printf("%-14s %s\n", "time saved", kc_format_ms(kc_cli_number(stats, "saved_ms")).text);
    printf("%-14s %s\n", "CPU time", kc_format_ms(kc_cli_number(stats, "cpu_ms")).text);
    print_count("entries", stats, "entries");
    print_space(stats);
    if (kc_cli_number(stats, "precompiled_bytes") > 0)
        printf("%-14s %s of headers, beside that space\n", "precompiled",
               kc_format_bytes(kc_cli_number(stats, "precompiled_bytes")).text);
    if (json_object_get(stats, "trouble"))
        printf("%-14s %s\n", "store trouble", kc_cli_text(stats, "trouble").text);
    print_each("warning", json_object_get(stats, "warnings"));
    print_each("no NVRTC at", json_object_get(stats, "paths_without_toolchain"));
    if (json_object_get(stats, "cluster"))
        print_cluster(json_object_get(stats, "cluster"));
    if (json_object_get(stats, "kinds"))
        print_kinds(json_object_get(stats, "kinds"));
    if (json_object_size(json_object_get(stats, "users")) > 1)
        print_users(json_object_get(stats, "users"));
}

int kc_cli_stats(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, 'j'}, {"prometheus", no_argument, NULL, 'p'}, {0}};
    int format = 0;
    for (int option; (option = kc_cli_next_option(argc, argv, "", options)) != -1;) {
        if (format && format != option)
            return kc_cli_exit(kc_fail(KC_EINVAL, "stats takes one of --json and --prometheus"));
        format = option;
    }
    json_auto_t *stats = NULL;
    int rc = kc_cli_check_no_operands(argc, argv);
    if (rc < 0 || (rc = kc_cli_ask(KC_MSG_STATS, NULL, &stats)) < 0)
        return kc_cli_exit(rc);

    json_object_set_new(stats, "precompiled_bytes",
                        json_integer((json_int_t)kc_precompiled_bytes()));
    if (format == 'j')
        kc_cli_print_json(stats);
    else if (format == 'p')
        kc_prometheus_print(stats);
    else
        print_stats(stats);
    return KC_EXIT_DONE;
}
