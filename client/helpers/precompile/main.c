/*
 * kerncache-precompile urgent|idle FOLDER HEADER COMPILER [OPTION]... precompiles a header in the
 * background. It holds its standard input open until it ends.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "client/lib/command/execute.h"
#include "client/lib/command/precompiled_folder.h"
#include "client/lib/command/precompiler.h"
#include "client/lib/core/lease.h"
#include "client/lib/core/record.h"
#include "client/lib/core/result.h"
#include "common/base/descriptors.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define SETTLING_US 2100000 /* after which the daemon remembers a file's digest */
#define PUBLISHING_S 30     /* past the timeout, for one that has just been compiled */

struct build {
    const struct kc_header_command *header_command;
    struct kc_lease *lease;
    struct kc_scratch scratch;
    struct kc_buffer output;
};

static void build_deinit(struct build *build)
{
    kc_scratch_deinit(&build->scratch);
    kc_buffer_deinit(&build->output);
    kc_lease_free(build->lease);
}

/* It stops when `kerncache gc` removes its folder, and when the daemon hangs up. */
static int compile_wait_cb(void *context, const char *status, uint64_t waited_ms)
{
    const struct build *build = context;
    (void)status, (void)waited_ms;
    struct pollfd daemon = {build->lease->call->exchange.connection->link.fd, POLLRDHUP, 0};
    return access(build->scratch.working.data, F_OK) < 0 || poll(&daemon, 1, 0) > 0;
}

static int compile(struct build *build)
{
    const struct kc_header_command *header_command = build->header_command;
    KC_BUFFER(text);
    KC_BUFFER(input);
    KC_BUFFER(empty_folder);
    kc_buffer_printf(&text, "#include <%s>\n", header_command->header);
    kc_buffer_printf(&input, "%s/header.h", build->scratch.files.data);
    kc_buffer_printf(&build->output, "%s/output", build->scratch.files.data);
    kc_buffer_printf(&empty_folder, "-I%s/" KC_PRECOMPILED_EMPTY, header_command->folder.data);
    if (text.failed || input.failed || build->output.failed || empty_folder.failed)
        return kc_fail_memory();
    int rc = kc_scratch_write(&build->scratch, "header.h", kc_buffer_span(&text));
    if (rc < 0)
        return rc;

    struct kc_wait_options wait = {kc_precompile_timeout_ms(), compile_wait_cb, build};
    struct kc_deadline deadline;
    kc_deadline_init(&deadline, &wait);
    struct kc_execution execution = {
        .command = &header_command->command,
        .scratch = &build->scratch,
        .lease = build->lease,
        .deadline = &deadline,
        .first = KC_STRINGS(empty_folder.data),
        .last = KC_STRINGS("-x", "c++-header", input.data, "-o", build->output.data),
    };
    KC_CLEANUP(kc_command_result_deinit) struct kc_command_result result = {0};
    rc = kc_execute(&result, &execution);
    return rc == 0 && (result.run.wait_status != 0 || result.declined[0]) ? KC_EBUILD : rc;
}

/* The entry's code is the name of the file's folder. */
static int publish(struct build *build, const char *folder)
{
    KC_BUFFER(file);
    kc_buffer_printf(&file, "%s/%s.gch", folder, kc_path_base(build->header_command->header));
    if (file.failed || chmod(build->output.data, 0400) < 0 ||
        rename(build->output.data, file.data) < 0)
        return KC_EIO;
    usleep(SETTLING_US);
    if (access(file.data, F_OK) < 0)
        return KC_ECANCELED;
    kc_lease_note(build->lease, file.data);

    const char *name = kc_path_base(folder);
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    int rc = kc_lease_add_part(build->lease, "code", name, strlen(name));
    if (rc < 0 || (rc = kc_lease_publish(build->lease, "", &result)) < 0)
        return rc;
    return *kc_result_key(result) ? 0 : KC_EIO;
}

static int compile_and_publish(struct build *build)
{
    const char *parent = build->header_command->folder.data;
    int rc =
        kc_precompiled_make_room(parent) ? kc_scratch_init(&build->scratch, parent) : KC_ELIMIT;
    if (rc < 0 || (rc = compile(build)) < 0)
        return rc;
    KC_BUFFER(folder);
    kc_buffer_printf(&folder, "%s/" KC_PRECOMPILED_PREFIX "XXXXXX", parent);
    if (folder.failed || !mkdtemp(folder.data))
        return KC_EIO;
    if ((rc = publish(build, folder.data)) < 0)
        kc_remove_tree(folder.data);
    return rc;
}

static int precompile(const char *folder, const char *header, const char *const *command)
{
    KC_CLEANUP(kc_header_command_deinit)
    struct kc_header_command header_command = {.header = header};
    kc_buffer_append(&header_command.folder, kc_span_text(folder));
    kc_words_extend(&header_command.command.argv, command);

    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    KC_CLEANUP(build_deinit) struct build build = {.header_command = &header_command};
    int rc = kc_header_command_examine(&header_command, (const char *const *)environ);
    if (rc < 0 || (rc = kc_header_command_request(&request, &header_command, NULL)) < 0 ||
        (rc = kc_lease_claim(request, false, &result, &build.lease)) < 0)
        return rc;
    return build.lease ? compile_and_publish(&build) : 0;
}

static void write_setting(const char *path, const char *value)
{
    FILE *file = fopen(path, "we");
    if (file) {
        fputs(value, file);
        fclose(file);
    }
}

int main(int argc, char **argv)
{
    if (argc < 5) {
        fputs(KC_PRECOMPILE_PROGRAM " is for libkerncache to run\n", stderr);
        return 2;
    }
    kc_close_inherited(); /* whoever reads the job's pipes must not wait for this */
    unsetenv(KC_RECORD_VARIABLE);

    /* One at a time. The lock is on the folder itself, and goes with this process. */
    int lock_fd = open(argv[2], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock_fd < 0 || flock(lock_fd, LOCK_EX | LOCK_NB) < 0 || daemon(true, true) < 0)
        return 1;

    /* Its compiler dies with it, whatever ends it. */
    alarm((unsigned)KC_MIN(kc_precompile_timeout_ms() / 1000 + PUBLISHING_S, (uint64_t)INT32_MAX));
    write_setting("/proc/self/oom_score_adj", "1000");
    if (strcmp(argv[1], KC_PRECOMPILE_URGENT) != 0) {
        setpriority(PRIO_PROCESS, 0, 19);
        write_setting("/proc/self/autogroup", "19");
    }
    return precompile(argv[2], argv[3], (const char *const *)argv + 4) < 0;
}
