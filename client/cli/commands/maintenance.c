/* kerncache verify, tier and stop. */
#include "client/cli/commands/commands.h"
#include "common/base/error.h"
#include "common/base/units.h"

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
    rc = kc_cli_check_store(report, KC_EBUILD);
    if (rc == 0 && damaged > 0)
        rc = kc_fail(KC_EBUILD, "damaged entries were dropped, and will be built again");
    return kc_cli_exit(rc);
}

int kc_cli_tier(int argc, char **argv)
{
    static const struct option options[] = {
        {"purge", no_argument, NULL, 'p'}, {"json", no_argument, NULL, 'j'}, {0}};
    bool json = false, purging = false;
    for (int option; (option = kc_cli_next_option(argc, argv, "", options)) != -1;)
        *(option == 'j' ? &json : &purging) = true;
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_EVERYTHING, purging);
    json_auto_t *report = NULL;
    int rc = kc_cli_check_no_operands(argc, argv);
    if (rc < 0 || (rc = kc_cli_ask(KC_MSG_TIER, &fields, &report)) < 0)
        return kc_cli_exit(rc);

    if (json) {
        kc_cli_print_json(report);
        return KC_EXIT_DONE;
    }
    printf("objects%s: %llu, with %s", purging ? " removed" : "",
           (unsigned long long)kc_cli_number(report, "objects"),
           kc_format_bytes(kc_cli_number(report, "bytes")).text);
    if (!purging && json_object_get(report, "max_size"))
        printf(" of %s", kc_format_bytes(kc_cli_number(report, "max_size")).text);
    printf(", in %s\n", kc_cli_text(report, "url").text);
    return KC_EXIT_DONE;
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
