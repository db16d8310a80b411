#include "client/cli/base/cli.h"

#include <pwd.h>

#include "client/lib/ipc/exchange.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "common/base/utf8.h"

static const struct kc_subcommand *running;

int kc_subcommand_run(const struct kc_subcommand *subcommand, int argc, char **argv)
{
    running = subcommand;
    return subcommand->run(argc, argv);
}

void kc_subcommand_print_usage(const struct kc_subcommand *subcommand, FILE *stream)
{
    fprintf(stream, "usage: kerncache %s %s\n\n%s\n", subcommand->name, subcommand->arguments,
            subcommand->summary);
}

int kc_cli_exit(int rc)
{
    if (rc == 0)
        return KC_EXIT_DONE;
    const char *message = kc_error_message();
    size_t size = strlen(message);
    bool is_log = size > 0 && message[size - 1] == '\n';
    fprintf(stderr,
            is_log && rc == KC_EBUILD ? "%s"
            : is_log                  ? "kerncache: %s"
                                      : "kerncache: %s\n",
            message);
    if (rc == KC_EBUILD)
        return KC_EXIT_FAILED;
    return rc == KC_EINVAL || rc == KC_EARCH ? KC_EXIT_USAGE : KC_EXIT_SERVICE;
}

int kc_cli_next_option(int argc, char **argv, const char *letters, const struct option *options)
{
    opterr = 0;
    int option = getopt_long(argc, argv, letters, options, NULL);
    if (option != '?')
        return option;
    const char *word = argv[optind - 1];
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
        kc_subcommand_print_usage(running, stdout);
        exit(KC_EXIT_DONE);
    }
    bool is_short = optopt && strncmp(word, "--", 2) != 0;
    if (is_short && strchr("DGIOUX", optopt))
        fprintf(stderr, "kerncache: a compiler's option, such as -%c, goes after --\n", optopt);
    else if (is_short)
        fprintf(stderr, "kerncache: the option -%c is not known, or lacks its value\n", optopt);
    else
        fprintf(stderr, "kerncache: the option %s is not known, or lacks its value\n", word);
    kc_subcommand_print_usage(running, stderr);
    exit(KC_EXIT_USAGE);
}

int kc_cli_check_no_operands(int argc, char **argv)
{
    if (optind < argc)
        return kc_fail(KC_EINVAL, "unexpected argument '%s'; see kerncache %s --help", argv[optind],
                       argv[0]);
    return 0;
}

int kc_cli_parse_json_flag(int argc, char **argv, bool *json)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    *json = false;
    while (kc_cli_next_option(argc, argv, "", options) != -1)
        *json = true;
    return kc_cli_check_no_operands(argc, argv);
}

int kc_cli_parse_period(uint64_t *ms, const char *text)
{
    char *unit;
    if (strtod(text, &unit) > 0 && !*unit)
        return kc_fail(KC_EINVAL, "'%s' needs a unit, as in %sh or %sd", text, text, text);
    return kc_parse_ms(ms, text);
}

int kc_cli_ask(enum kc_message_type type, const struct kc_buffer *fields, json_t **report)
{
    KC_BUFFER(text);
    int rc = fields ? kc_buffer_check(fields) : 0; /* half a selection would select too much */
    if (rc == 0)
        rc = kc_exchange_command(type, fields ? kc_buffer_span(fields) : KC_SPAN("", 0), &text);
    if (rc == 0 && !(*report = json_loads(kc_buffer_text(&text), 0, NULL)))
        rc = kc_fail(KC_EPROTOCOL, "the daemon's report is not JSON");
    return rc;
}

int kc_cli_check_store(const json_t *report, int rc)
{
    if (!json_object_get(report, "trouble"))
        return 0;
    return kc_fail(rc, "the store failed: %s", kc_cli_text(report, "trouble").text);
}

void kc_cli_print_json(const json_t *value)
{
    json_dumpf(value, stdout, 0);
    putchar('\n');
}

json_t *kc_cli_json_text(const char *text)
{
    KC_BUFFER(sanitized);
    kc_utf8_sanitize(&sanitized, text);
    return json_string(kc_buffer_text(&sanitized));
}

uint64_t kc_cli_number(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

/* Other users choose these texts, which must not reach an administrator's terminal as escapes. */
struct kc_cli_text kc_cli_text(const json_t *object, const char *key)
{
    struct kc_cli_text shown;
    const char *text = json_string_value(json_object_get(object, key));
    snprintf(shown.text, sizeof(shown.text), "%s", text ? text : "");
    for (unsigned char *at = (unsigned char *)shown.text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            at[0] = at[1] = '?';
        else if (*at < ' ' || *at == 0x7f)
            *at = '?';
    }
    return shown;
}

struct kc_cli_text kc_cli_user(uint64_t uid)
{
    struct kc_cli_text shown;
    const struct passwd *account = getpwuid((uid_t)uid);
    if (account)
        snprintf(shown.text, sizeof(shown.text), "%s", account->pw_name);
    else
        snprintf(shown.text, sizeof(shown.text), "%llu", (unsigned long long)uid);
    return shown;
}
