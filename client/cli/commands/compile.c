/* kerncache compile, and explain, which takes the same arguments. */
#include <strings.h>

#include "client/cli/commands/commands.h"
#include "client/cli/commands/explain.h"
#include "client/lib/base/output_file.h"
#include "client/lib/core/result.h"
#include "common/base/error.h"
#include "common/base/units.h"

static const char *const outcomes[] = {[KC_OUTCOME_COMPILED] = "compiled",
                                       [KC_OUTCOME_HIT] = "hit",
                                       [KC_OUTCOME_JOINED] = "joined",
                                       [KC_OUTCOME_FETCHED] = "fetched"};

struct invocation {
    struct kc_request *request;
    const char *operand;
    const char *output_path;
    bool json;
};

static void invocation_deinit(struct invocation *invocation)
{
    kc_request_free(invocation->request);
}

static int set_output(struct kc_request *request, const char *name)
{
    for (enum kc_output output = KC_OUTPUT_CUBIN; output <= KC_OUTPUT_LTOIR; output++)
        if (strcasecmp(name, kc_output_name(output)) == 0)
            return kc_request_set_output(request, output);
    return kc_fail(KC_EINVAL, "--emit takes cubin, ptx or ltoir, not '%s'", name);
}

static int apply_option(struct invocation *invocation, int option)
{
    switch (option) {
    case 'a':
        return kc_request_set_arch(invocation->request, optarg);
    case 'n':
        return kc_request_add_name(invocation->request, optarg);
    case 'N':
        return kc_request_set_nvrtc(invocation->request, optarg);
    case 'e':
        return set_output(invocation->request, optarg);
    case 't':
        return kc_parse_ms(&invocation->request->wait.timeout_ms, optarg);
    case 'o':
        invocation->output_path = optarg;
        return 0;
    default:
        invocation->json = true;
        return 0;
    }
}

static int parse(struct invocation *invocation, int argc, char **argv)
{
    static const struct option options[] = {
        {"arch", required_argument, NULL, 'a'},    {"name", required_argument, NULL, 'n'},
        {"nvrtc", required_argument, NULL, 'N'},   {"emit", required_argument, NULL, 'e'},
        {"timeout", required_argument, NULL, 't'}, {"output", required_argument, NULL, 'o'},
        {"json", no_argument, NULL, 'j'},          {0}};
    int own = 1;
    while (own < argc && strcmp(argv[own], "--") != 0)
        own++;

    /* A first pass finds the file, which the request needs before it can take options. */
    while (kc_cli_next_option(own, argv, "o:", options) != -1)
        ;
    if (own - optind != 1)
        return kc_fail(KC_EINVAL, "%s takes one FILE, and the compiler's options after --",
                       argv[0]);
    invocation->operand = argv[optind];
    int rc = kc_request_new_file(&invocation->request, invocation->operand);
    optind = 0;
    for (int option; rc == 0 && (option = kc_cli_next_option(own, argv, "o:", options)) != -1;)
        rc = apply_option(invocation, option);
    for (int i = own + 1; rc == 0 && i < argc; i++)
        rc = kc_request_add_option(invocation->request, argv[i]);
    return rc;
}

static int write_code(const char *path, const struct kc_result *result)
{
    size_t size;
    const void *code = kc_result_code(result, &size);
    KC_CLEANUP(kc_output_file_deinit) struct kc_output_file file;
    if (kc_output_file_open(&file, path) && fwrite(code, 1, size, file.stream) == size &&
        kc_output_file_commit(&file))
        return 0;
    return kc_fail(KC_EIO, "cannot write %s: %m", path);
}

static const char *outcome_of(const struct kc_result *result)
{
    return outcomes[KC_MIN((size_t)kc_result_outcome(result), KC_COUNT(outcomes) - 1)];
}

static void print_json(const struct kc_request *request, const struct kc_result *result)
{
    json_t *names = json_object();
    KC_FIELDS_EACH (expression, kc_buffer_span(&request->expressions), KC_TAG_EXPRESSION)
        json_object_set_new(names, expression.data,
                            json_string(kc_result_lowered_name(result, expression.data)));
    size_t size;
    kc_result_code(result, &size);
    json_auto_t *object =
        json_pack("{ss ss ss ss ss ss sI so so}", "outcome", outcome_of(result), "key",
                  kc_result_key(result), "digest", kc_result_digest(result), "arch",
                  kc_result_arch(result), "toolchain", kc_result_toolchain(result), "compiler",
                  kc_text_after(kc_result_toolchain(result), "nvcc") ? "nvcc" : "nvrtc", "size",
                  (json_int_t)size, "names", names, "log", kc_cli_json_text(kc_result_log(result)));
    kc_cli_print_json(object);
}

static void print_summary(const struct kc_request *request, const struct kc_result *result)
{
    size_t size;
    kc_result_code(result, &size);
    printf("%s: %s, %s for %s by %s\n", outcome_of(result), kc_format_bytes(size).text,
           kc_output_name(request->output), kc_result_arch(result),
           *kc_result_toolchain(result) ? kc_result_toolchain(result) : "nvrtc");
    KC_FIELDS_EACH (expression, kc_buffer_span(&request->expressions), KC_TAG_EXPRESSION)
        printf("  %s = %s\n", expression.data, kc_result_lowered_name(result, expression.data));
}

int kc_cli_compile(int argc, char **argv)
{
    KC_CLEANUP(invocation_deinit) struct invocation invocation = {0};
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    int rc = parse(&invocation, argc, argv);
    if (rc == 0)
        rc = kc_compile(invocation.request, &result);
    if (rc == 0 && !*kc_result_key(result))
        fprintf(stderr, "kerncache: built, but not cached: %s\n", kc_error_message());
    if (rc == 0 && invocation.output_path)
        rc = write_code(invocation.output_path, result);
    if (rc < 0)
        return kc_cli_exit(rc);

    if (invocation.json) {
        print_json(invocation.request, result);
    } else {
        fputs(kc_result_log(result), stderr);
        if (!invocation.output_path)
            print_summary(invocation.request, result);
    }
    return KC_EXIT_DONE;
}

int kc_cli_explain(int argc, char **argv)
{
    KC_CLEANUP(invocation_deinit) struct invocation invocation = {0};
    int rc = parse(&invocation, argc, argv);
    return rc < 0 ? kc_cli_exit(rc)
                  : kc_cli_explain_operand(invocation.request, invocation.operand, invocation.json);
}
