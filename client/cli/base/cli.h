/* What the subcommands share. */
#pragma once

#include <getopt.h>
#include <jansson.h>

#include "common/wire/wire.h"

enum kc_exit {
    KC_EXIT_DONE = 0,
    KC_EXIT_FAILED = 1, /* the source does not build, or a check failed */
    KC_EXIT_USAGE = 2,
    KC_EXIT_SERVICE = 3,
};

typedef int kc_cli_fn(int argc, char **argv);

struct kc_subcommand {
    const char *name;
    kc_cli_fn *run; /* returns an exit status */
    const char *summary;
    const char *arguments;
};

/* Runs it, and has kc_cli_next_option() show its usage. */
int kc_subcommand_run(const struct kc_subcommand *subcommand, int argc, char **argv);
void kc_subcommand_print_usage(const struct kc_subcommand *subcommand, FILE *stream);

/* Prints kc_error_message() on standard error if `rc` is an error, and gives the exit status. */
int kc_cli_exit(int rc);

/* As getopt_long(), but it exits on --help and on an option that it does not know. */
int kc_cli_next_option(int argc, char **argv, const char *letters, const struct option *options);

/* Parses the arguments of a subcommand that takes only --json. */
int kc_cli_parse_json_flag(int argc, char **argv, bool *json);

/* Fails if there are arguments left after the options. */
int kc_cli_check_no_operands(int argc, char **argv);

/* A time that needs its unit, because a bare 30 might mean days as well as seconds. */
int kc_cli_parse_period(uint64_t *ms, const char *text);

/* Runs a command in the daemon. `fields` may be NULL. The caller owns the report. */
int kc_cli_ask(enum kc_message_type type, const struct kc_buffer *fields, json_t **report);

/* Fails with `rc` if the report says that the store did. */
int kc_cli_check_store(const json_t *report, int rc);

void kc_cli_print_json(const json_t *value);

/* A string of text that need not be UTF-8. */
json_t *kc_cli_json_text(const char *text);

/* Members of a report: 0 and "" if they are missing. Text has its control characters replaced. */
uint64_t kc_cli_number(const json_t *object, const char *key);
struct kc_cli_text {
    char text[1024];
};
struct kc_cli_text kc_cli_text(const json_t *object, const char *key);

/* The name of a user, or else the number. */
struct kc_cli_text kc_cli_user(uint64_t uid);
