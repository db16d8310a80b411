/* kerncache ls, log and ps: tables of entries, builds and requests. */
#include "client/cli/commands/commands.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"

#define MOST_HOLDERS 3 /* that a row names */

struct listing {
    enum kc_message_type type;
    const char *member; /* of the report, with the rows */
    const char *heading;
    void (*print_row)(const json_t *row);

    /* The first columns, for an administrator of a shared daemon. NULL if there are none. */
    const char *users_heading;
    void (*print_users)(const json_t *row);
};

static int fetch_rows(const struct listing *listing, json_t *rows, bool *all_users)
{
    uint64_t cursor = 0;
    do {
        KC_BUFFER(fields);
        kc_put_number(&fields, KC_TAG_CURSOR, cursor);
        json_auto_t *page = NULL;
        int rc = kc_cli_ask(listing->type, &fields, &page);
        if (rc < 0 || (rc = kc_cli_check_store(page, KC_EIO)) < 0)
            return rc;
        *all_users = json_is_true(json_object_get(page, "all_users"));
        json_array_extend(rows, json_object_get(page, listing->member));
        cursor = kc_cli_number(page, "cursor");
    } while (cursor);
    return 0;
}

static int list(const struct listing *listing, int argc, char **argv)
{
    bool json, all_users = false;
    json_auto_t *rows = json_array();
    int rc = kc_cli_parse_json_flag(argc, argv, &json);
    if (rc == 0)
        rc = fetch_rows(listing, rows, &all_users);
    if (rc == 0 && json) {
        json_auto_t *report = json_pack("{sO}", listing->member, rows);
        kc_cli_print_json(report);
    } else if (rc == 0) {
        printf("%s%s\n", all_users ? listing->users_heading : "", listing->heading);
        for (size_t i = 0; i < json_array_size(rows); i++) {
            if (all_users && listing->print_users)
                listing->print_users(json_array_get(rows, i));
            listing->print_row(json_array_get(rows, i));
        }
    }
    return kc_cli_exit(rc);
}

static struct kc_quantity age_of(const json_t *row, const char *key)
{
    uint64_t now_ms = kc_wall_ms();
    return kc_format_ms(now_ms - KC_MIN(kc_cli_number(row, key), now_ms));
}

static struct kc_cli_text user_at(const json_t *row, const char *key)
{
    return json_is_integer(json_object_get(row, key)) ? kc_cli_user(kc_cli_number(row, key))
                                                      : kc_cli_text(row, key);
}

static void print_entry_users(const json_t *row)
{
    KC_BUFFER(publisher);
    kc_buffer_printf(&publisher, "%s%s", user_at(row, "publisher").text,
                     json_is_true(json_object_get(row, "revoked")) ? ",revoked" : "");
    KC_BUFFER(names);
    const json_t *holders = json_object_get(row, "holders");
    for (size_t i = 0; i < KC_MIN(json_array_size(holders), (size_t)MOST_HOLDERS); i++)
        kc_buffer_printf(
            &names, "%s%s", i ? "," : "",
            kc_cli_user((uint64_t)json_integer_value(json_array_get(holders, i))).text);
    if (json_array_size(holders) > MOST_HOLDERS)
        kc_buffer_printf(&names, ",+%zu", json_array_size(holders) - MOST_HOLDERS);
    printf("%-10s %-14s %-18s ",
           json_is_null(json_object_get(row, "owner")) ? "everyone" : user_at(row, "owner").text,
           kc_buffer_text(&publisher), kc_buffer_text(&names));
}

static void print_entry(const json_t *row)
{
    uint64_t now_ms = kc_wall_ms(), until_ms = kc_cli_number(row, "pinned_until_ms");
    printf("%-12.12s  %-8s %10s %8s %7llu %9s %9s  %s\n", kc_cli_text(row, "key").text,
           kc_cli_text(row, "arch").text, kc_format_bytes(kc_cli_number(row, "bytes")).text,
           kc_format_ms(kc_cli_number(row, "cost_ms")).text,
           (unsigned long long)kc_cli_number(row, "hits"), age_of(row, "used_ms").text,
           until_ms > now_ms ? kc_format_ms(until_ms - now_ms).text : "-",
           kc_cli_text(row, "name").text);
}

int kc_cli_ls(int argc, char **argv)
{
    static const struct listing listing = {
        KC_MSG_LIST,
        "entries",
        "KEY           ARCH           SIZE    BUILD    HITS      IDLE       PIN  NAME",
        print_entry,
        "OWNER      PUBLISHER      USERS              ",
        print_entry_users};
    return list(&listing, argc, argv);
}

static void print_build(const json_t *row)
{
    char when[32];
    time_t seconds = (time_t)(kc_cli_number(row, "built_ms") / 1000);
    struct tm local = {0};
    localtime_r(&seconds, &local);
    strftime(when, sizeof(when), "%F %T", &local);
    bool is_uncached = strcmp(kc_cli_text(row, "cause").text, "uncached") == 0;
    printf("%s %8s %8s  %s: %s%s\n", when, kc_format_ms(kc_cli_number(row, "queued_ms")).text,
           is_uncached ? "uncached" : kc_format_ms(kc_cli_number(row, "cost_ms")).text,
           kc_cli_text(row, "name").text, kc_cli_text(row, "reason").text,
           json_is_true(json_object_get(row, "failed")) ? " (failed)" : "");
}

static void print_build_user(const json_t *row)
{
    printf("%-12s ", user_at(row, "uid").text);
}

int kc_cli_log(int argc, char **argv)
{
    static const struct listing listing = {
        KC_MSG_HISTORY, "builds",        "WHEN                  QUEUED    BUILD  NAME AND REASON",
        print_build,    "USER         ", print_build_user};
    return list(&listing, argc, argv);
}

static void print_request(const json_t *row)
{
    uint64_t memory_bytes = kc_cli_number(row, "memory_bytes");
    printf("%8llu  %-12s %8llu %8s %10s  %-33s %s\n", (unsigned long long)kc_cli_number(row, "id"),
           kc_cli_user(kc_cli_number(row, "uid")).text,
           (unsigned long long)kc_cli_number(row, "pid"),
           kc_format_ms(kc_cli_number(row, "elapsed_ms")).text,
           memory_bytes ? kc_format_bytes(memory_bytes).text : "-", kc_cli_text(row, "status").text,
           kc_cli_text(row, "name").text);
}

int kc_cli_ps(int argc, char **argv)
{
    static const struct listing listing = {KC_MSG_PS,
                                           "requests",
                                           "      ID  USER              PID      FOR     MEMORY  "
                                           "STATUS                            NAME",
                                           print_request,
                                           NULL,
                                           NULL};
    return list(&listing, argc, argv);
}
