/* kerncache gc, verify and stop. */
#include "client/cli/commands/commands.h"
#include "common/base/error.h"
#include "common/base/units.h"

static int check_trouble(const json_t *report, int rc)
{
    if (!json_object_get(report, "trouble"))
        return 0;
    return kc_fail(rc, "the store failed: %s", kc_cli_text(report, "trouble").text);
}

int kc_cli_gc(int argc, char **argv)
{
    static const struct option options[] = {{"all", no_argument, NULL, 'a'},
                                            {"older-than", required_argument, NULL, 'o'},
                                            {"json", no_argument, NULL, 'j'},
                                            {0}};
    bool json = false;
    KC_BUFFER(fields);
    int rc = 0;
    for (int option; rc == 0 && (option = kc_cli_next_option(argc, argv, "", options)) != -1;) {
        uint64_t idle_ms = 0;
        if (option == 'j')
            json = true;
        else if (fields.size > 0)
            rc = kc_fail(KC_EINVAL, "gc takes one of --all and --older-than");
        else if (option == 'a' || (rc = kc_cli_parse_period(&idle_ms, optarg)) == 0)
            kc_put_number(&fields, KC_TAG_IDLE_MS, idle_ms);
    }
    json_auto_t *report = NULL;
    if (rc < 0 || (rc = kc_cli_check_no_operands(argc, argv)) < 0 ||
        (rc = kc_cli_ask(KC_MSG_GC, &fields, &report)) < 0)
        return kc_cli_exit(rc);

    if (json)
        kc_cli_print_json(report);
    else
        printf("entries removed: %llu, with %s\n",
               (unsigned long long)kc_cli_number(report, "removed"),
               kc_format_bytes(kc_cli_number(report, "freed_bytes")).text);
    return kc_cli_exit(check_trouble(report, KC_EIO));
}

int kc_cli_verify(int argc, char **argv)
{
    bool json;
    json_auto_t *report = NULL;
    int rc = kc_cli_parse_json_flag(argc, argv, &json);
    if (rc < 0 || (rc = kc_cli_ask(KC_MSG_VERIFY, NULL, &report)) < 0)
        return kc_cli_exit(rc);

    unsigned long long damaged = kc_cli_number(report, "damaged");
    if (json)
        kc_cli_print_json(report);
    else
        printf("entries checked: %llu, damaged: %llu\n",
               (unsigned long long)kc_cli_number(report, "checked"), damaged);
    rc = check_trouble(report, KC_EBUILD);
    if (rc == 0 && damaged > 0)
        rc = kc_fail(KC_EBUILD, "damaged entries were dropped, and will be built again");
    return kc_cli_exit(rc);
}

int kc_cli_stop(int argc, char **argv)
{
    bool json;
    json_auto_t *report = NULL;
    int rc = kc_cli_parse_json_flag(argc, argv, &json);
    if (rc == 0)
        rc = kc_cli_ask(KC_MSG_STOP, NULL, &report);
    if (rc == KC_ENOENT)
        report = json_pack("{sb}", "stopped", false);
    else if (rc < 0)
        return kc_cli_exit(rc);

    if (json)
        kc_cli_print_json(report);
    else
        puts(rc == 0 ? "stopped" : kc_error_message());
    return KC_EXIT_DONE;
}
