/*
 * observes RECIPE FOLDER SCRATCH inherits|alone [OUTPUT]... -- COMMAND...
 * Claims a recipe and builds it with kc_observe(). Prints what came of it, as NAME=VALUE and a NUL.
 */
#include <stdio.h>

#include "client/lib/command/observe.h"
#include "common/wire/wire.h"
#include "kerncache.h"

static void print(const char *name, const char *value)
{
    printf("%s=%s%c", name, value, '\0');
}

static void check(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "%s\n", kc_error_message());
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    int end = 5;
    while (end < argc && strcmp(argv[end], "--") != 0)
        end++;
    if (end + 1 >= argc)
        return 2;
    argv[end] = NULL;
    struct kc_program program = {.argv = (const char **)argv + end + 1,
                                 .envp = (const char **)environ,
                                 .folder = argv[2],
                                 .scratch = argv[3],
                                 .outputs = (const char **)argv + 5,
                                 .inherits = strcmp(argv[4], "inherits") == 0};

    struct kc_request *request;
    struct kc_result *result;
    struct kc_lease *lease;
    check(kc_request_new_recipe(&request, "observed", argv[1], strlen(argv[1])));
    check(kc_request_add_folder(request, "source", program.folder));
    check(kc_claim(request, &result, &lease));
    if (result) {
        print("outcome", "hit");
        return 0;
    }

    struct kc_deadline deadline;
    struct kc_observation seen;
    kc_deadline_init(&deadline, NULL);
    check(kc_observe(&seen, &program, lease, &deadline));
    printf("status=%d%c", seen.wait_status, '\0');
    print("output", kc_buffer_text(&seen.output));
    print("errors", kc_buffer_text(&seen.errors));
    KC_FIELDS_EACH (path, kc_buffer_span(&seen.written), KC_TAG_PATH)
        print("written", path.data);
    KC_FIELDS_EACH (path, kc_buffer_span(&seen.programs), KC_TAG_PATH)
        print("programs", path.data);

    check(kc_lease_add_part(lease, "code", "", 0));
    check(kc_lease_publish(lease, "", &result));
    print("outcome", *kc_result_key(result) ? "built" : kc_error_message());
    return 0;
}
