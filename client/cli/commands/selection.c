/* kerncache gc, unpin and cancel: the commands that act on what their options select. */
#include <pwd.h>

#include "client/cli/commands/commands.h"
#include "client/lib/command/precompiled_folder.h"
#include "common/base/error.h"
#include "common/base/units.h"

static int put_user(struct kc_buffer *fields, enum kc_tag tag, const char *name)
{
    uint64_t uid;
    if (kc_parse_count(&uid, name) < 0 || uid >= UINT32_MAX) {
        const struct passwd *account = getpwnam(name);
        if (!account)
            return kc_fail(KC_EINVAL, "there is no user '%s'; a uid will do", name);
        uid = account->pw_uid;
    }
    kc_put_number(fields, tag, uid);
    return 0;
}

static int put_number(struct kc_buffer *fields, enum kc_tag tag, const char *text)
{
    uint64_t number;
    if (kc_parse_count(&number, text) < 0 || number == 0)
        return kc_fail(KC_EINVAL, "'%s' is no ID or PID, as kerncache ps shows them", text);
    kc_put_number(fields, tag, number);
    return 0;
}

/* An option's value in `struct option` is the tag of its field. */
static int put_option(struct kc_buffer *fields, enum kc_tag tag, const char *text)
{
    uint64_t number = tag == KC_TAG_FORCE;
    int rc = 0;
    if (tag == KC_TAG_KEY_PREFIX || tag == KC_TAG_BUILD_KIND)
        kc_put_text(fields, tag, text);
    else if (tag == KC_TAG_PID)
        rc = put_number(fields, tag, text);
    else if (tag == KC_TAG_PUBLISHER && strcmp(text, "unknown") == 0)
        kc_put_number(fields, tag, (uint64_t)KC_PUBLISHER_UNKNOWN);
    else if (tag == KC_TAG_PUBLISHER && strcmp(text, "daemon") == 0) /* as `ls` says, not uid 1 */
        kc_put_number(fields, tag, (uint64_t)KC_PUBLISHER_DAEMON);
    else if (tag == KC_TAG_PUBLISHER || tag == KC_TAG_HOLDER)
        rc = put_user(fields, tag, text);
    else if (!text || (rc = kc_cli_parse_period(&number, text)) == 0)
        kc_put_number(fields, tag, number);
    return rc;
}

static bool has(const struct kc_buffer *fields, enum kc_tag tag)
{
    return kc_get(kc_buffer_span(fields), tag).data != NULL;
}

static int parse_options(int argc, char **argv, const struct option *options,
                         struct kc_buffer *fields, bool *json)
{
    *json = false;
    int rc = 0;
    for (int tag; rc == 0 && (tag = kc_cli_next_option(argc, argv, "", options)) != -1;) {
        if (tag == KC_TAG_JSON)
            *json = true;
        else if (tag == KC_TAG_IDLE_MS && has(fields, tag))
            rc = kc_fail(KC_EINVAL, "%s takes one of --all and --older-than", argv[0]);
        else if (tag != KC_TAG_KEY_PREFIX && has(fields, tag))
            rc = kc_fail(KC_EINVAL, "only --key may be given more than once");
        else
            rc = put_option(fields, tag, optarg);
    }
    return rc < 0 ? rc : kc_buffer_check(fields);
}

/* Those of unpin follow the first, which is gc's alone. */
static const struct option entry_options[] = {
    {"force", no_argument, NULL, KC_TAG_FORCE},
    {"all", no_argument, NULL, KC_TAG_IDLE_MS},
    {"older-than", required_argument, NULL, KC_TAG_IDLE_MS},
    {"user", required_argument, NULL, KC_TAG_HOLDER},
    {"publisher", required_argument, NULL, KC_TAG_PUBLISHER},
    {"kind", required_argument, NULL, KC_TAG_BUILD_KIND},
    {"key", required_argument, NULL, KC_TAG_KEY_PREFIX},
    {"json", no_argument, NULL, KC_TAG_JSON},
    {0}};

static bool is_narrowed(const struct kc_buffer *fields)
{
    return has(fields, KC_TAG_HOLDER) || has(fields, KC_TAG_PUBLISHER) ||
           has(fields, KC_TAG_BUILD_KIND) || has(fields, KC_TAG_KEY_PREFIX);
}

static int ask_gc(struct kc_buffer *fields, json_t **report)
{
    if (is_narrowed(fields) && !has(fields, KC_TAG_IDLE_MS))
        kc_put_number(fields, KC_TAG_IDLE_MS, 0);
    if (has(fields, KC_TAG_FORCE) && !has(fields, KC_TAG_IDLE_MS))
        return kc_fail(KC_EINVAL, "--force needs --all, or another option that selects entries");
    bool is_plain = !is_narrowed(fields) && !has(fields, KC_TAG_FORCE);
    return kc_cli_ask(is_plain ? KC_MSG_GC : KC_MSG_REMOVE, fields, report);
}

/* They are the caller's own files, which the daemon never opens. */
static void remove_precompiled(const struct kc_buffer *fields, json_t *report)
{
    uint64_t idle_ms = kc_get_number(kc_buffer_span(fields), KC_TAG_IDLE_MS);
    uint64_t bytes = is_narrowed(fields) ? 0 : kc_precompiled_remove(idle_ms);
    json_object_set_new(report, "precompiled_bytes", json_integer((json_int_t)bytes));
}

static void print_gc(const json_t *report)
{
    printf("entries removed: %llu, with %s\n", (unsigned long long)kc_cli_number(report, "removed"),
           kc_format_bytes(kc_cli_number(report, "freed_bytes")).text);
    if (kc_cli_number(report, "precompiled_bytes") > 0)
        printf("precompiled headers removed: %s\n",
               kc_format_bytes(kc_cli_number(report, "precompiled_bytes")).text);
    if (kc_cli_number(report, "pinned") > 0)
        printf("entries held back by pins: %llu, with %s; --force removes them too\n",
               (unsigned long long)kc_cli_number(report, "pinned"),
               kc_format_bytes(kc_cli_number(report, "pinned_bytes")).text);
}

int kc_cli_gc(int argc, char **argv)
{
    bool json;
    KC_BUFFER(fields);
    json_auto_t *report = NULL;
    int rc = parse_options(argc, argv, entry_options, &fields, &json);
    if (rc < 0 || (rc = kc_cli_check_no_operands(argc, argv)) < 0 ||
        (rc = ask_gc(&fields, &report)) < 0)
        return kc_cli_exit(rc);

    remove_precompiled(&fields, report);
    if (json)
        kc_cli_print_json(report);
    else
        print_gc(report);
    return kc_cli_exit(kc_cli_check_store(report, KC_EIO));
}

int kc_cli_unpin(int argc, char **argv)
{
    bool json;
    KC_BUFFER(fields);
    json_auto_t *report = NULL;
    int rc = parse_options(argc, argv, entry_options + 1, &fields, &json);
    if (rc == 0 && fields.size == 0)
        rc = kc_fail(KC_EINVAL, "unpin needs --all, or another option that selects entries");
    if (rc < 0 || (rc = kc_cli_check_no_operands(argc, argv)) < 0 ||
        (rc = kc_cli_ask(KC_MSG_UNPIN, &fields, &report)) < 0)
        return kc_cli_exit(rc);

    if (json) {
        kc_cli_print_json(report);
        return KC_EXIT_DONE;
    }
    printf("entries unpinned: %llu\n", (unsigned long long)kc_cli_number(report, "unpinned"));
    if (kc_cli_number(report, "kept_in_tier") > 0)
        printf("left as they are in the cluster tier, where others may have pinned them: %llu\n",
               (unsigned long long)kc_cli_number(report, "kept_in_tier"));
    return KC_EXIT_DONE;
}

int kc_cli_cancel(int argc, char **argv)
{
    static const struct option options[] = {{"user", required_argument, NULL, KC_TAG_HOLDER},
                                            {"pid", required_argument, NULL, KC_TAG_PID},
                                            {"json", no_argument, NULL, KC_TAG_JSON},
                                            {0}};
    bool json;
    KC_BUFFER(fields);
    json_auto_t *report = NULL;
    int rc = parse_options(argc, argv, options, &fields, &json);
    for (int i = optind; rc == 0 && i < argc; i++)
        rc = put_number(&fields, KC_TAG_JOB, argv[i]);
    if (rc == 0 && fields.size == 0)
        rc = kc_fail(KC_EINVAL, "cancel needs an ID from kerncache ps, --pid or --user");
    if (rc < 0 || (rc = kc_cli_ask(KC_MSG_CANCEL, &fields, &report)) < 0)
        return kc_cli_exit(rc);

    unsigned long long canceled = kc_cli_number(report, "canceled");
    if (json)
        kc_cli_print_json(report);
    else
        printf("requests canceled: %llu\n", canceled);
    return kc_cli_exit(canceled ? 0 : kc_fail(KC_EBUILD, "kerncache ps lists no such request"));
}
