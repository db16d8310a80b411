/* kerncache export and import. The daemon writes and checks the bundle; this only transfers it. */
#include "client/cli/commands/commands.h"
#include "client/cli/warm/keep.h"
#include "client/cli/warm/report.h"
#include "client/cli/warm/runner.h"
#include "client/lib/base/output_file.h"
#include "client/lib/ipc/exchange.h"
#include "common/base/error.h"
#include "common/base/units.h"

#define CHUNK_BYTES ((size_t)1 << 20)
#define MAX_ATTEMPTS 5
#define KEY_DIGITS 64

KC_DEFINE_CLEANUP(FILE *, fclose)

struct job {
    const char *path; /* "-" for standard input or output */
    const char *manifest;
    bool json;

    struct kc_buffer fields;
    FILE *file;
    uint64_t bytes;
    json_t *report;
};

static void job_deinit(struct job *job)
{
    kc_buffer_deinit(&job->fields);
    fclosep(&job->file);
    json_decref(job->report);
}

static bool is_standard_stream(const struct job *job)
{
    return strcmp(job->path, "-") == 0;
}

static int put_key(struct job *job, const char *hex)
{
    if (strlen(hex) != KEY_DIGITS || strspn(hex, "0123456789abcdefABCDEF") != KEY_DIGITS)
        return kc_fail(KC_EINVAL, "'%.80s' is no whole key, as ls --json gives them", hex);
    kc_cli_put_key(&job->fields, hex);
    return 0;
}

static int parse_arguments(struct job *job, int argc, char **argv, const struct option *options)
{
    int manifests = 0;
    for (int option; (option = kc_cli_next_option(argc, argv, "", options)) != -1;) {
        if (option == 'j')
            job->json = true;
        else if (option == 'm')
            job->manifest = optarg;
        else if (put_key(job, optarg) < 0)
            return KC_EINVAL;
        manifests += option == 'm';
    }
    if (manifests + (job->fields.size > 0) > 1)
        return kc_fail(KC_EINVAL, "export takes one --manifest, or else keys");
    if (optind == argc)
        return kc_fail(KC_EINVAL, "no bundle is named; see kerncache %s --help", argv[0]);
    job->path = argv[optind++];
    return kc_cli_check_no_operands(argc, argv);
}

/* Takes the daemon's CHUNK or MORE, and gives the next one. */
typedef int step_fn(struct job *job, struct kc_exchange *exchange, struct kc_message *answer);

static int transfer_once(struct job *job, enum kc_message_type type, step_fn *step)
{
    KC_CLEANUP(kc_exchange_deinit) struct kc_exchange exchange;
    kc_exchange_init(&exchange, NULL);
    struct kc_message answer;
    int rc = kc_exchange_run(&exchange, type, kc_buffer_span(&job->fields), (struct kc_span){0},
                             &answer);
    while (rc == 0 && (answer.type == KC_MSG_CHUNK || answer.type == KC_MSG_MORE))
        rc = step(job, &exchange, &answer);
    if (rc < 0 || answer.type != KC_MSG_REPORT)
        return rc < 0 ? rc : kc_get_error(answer.body);
    job->report = json_loads(kc_get_text(answer.body, KC_TAG_JSON), 0, NULL);
    json_object_set_new(job->report, "bytes", json_integer((json_int_t)job->bytes));
    return 0;
}

/* It starts over if the daemon restarts, unless the bundle is a stream. */
static int transfer(struct job *job, enum kc_message_type type, step_fn *step)
{
    for (int attempt = 1;; attempt++) {
        job->bytes = 0;
        int rc = transfer_once(job, type, step);
        if (rc != KC_EUNREACHABLE || job->bytes == 0 || attempt == MAX_ATTEMPTS ||
            is_standard_stream(job) || fseek(job->file, 0, SEEK_SET) < 0 ||
            (type == KC_MSG_EXPORT && ftruncate(fileno(job->file), 0) < 0))
            return rc;
    }
}

static int cannot_write(const struct job *job)
{
    return kc_fail(KC_EIO, "cannot write %s: %m", job->path);
}

static int write_chunk(struct job *job, struct kc_exchange *exchange, struct kc_message *answer)
{
    if (fwrite(answer->body.data, 1, answer->body.size, job->file) != answer->body.size)
        return cannot_write(job);
    job->bytes += answer->body.size;
    return kc_exchange_continue(exchange, KC_MSG_MORE, (struct kc_span){0}, answer);
}

static int write_bundle(struct job *job)
{
    KC_CLEANUP(kc_output_file_deinit) struct kc_output_file file = {0};
    if (!is_standard_stream(job))
        kc_output_file_open(&file, job->path);
    else if (isatty(STDOUT_FILENO))
        return kc_fail(KC_EINVAL, "a bundle is not for a terminal; name a file");
    else
        file.stream = fdopen(dup(STDOUT_FILENO), "w");
    job->file = file.stream;
    int rc = job->file ? transfer(job, KC_MSG_EXPORT, write_chunk) : cannot_write(job);
    job->file = NULL;
    return rc < 0 || kc_output_file_commit(&file) ? rc : cannot_write(job);
}

/* It builds nothing: what is missing goes to standard error, and is KC_EBUILD. */
static int put_manifest_keys(const char *manifest, struct kc_buffer *fields)
{
    KC_CLEANUP(kc_tasks_deinit) struct kc_tasks tasks = {0};
    int rc = kc_tasks_add_manifest(&tasks, manifest, NULL);
    if (rc == 0)
        rc = kc_tasks_check(&tasks, (struct kc_warming){0});
    if (rc < 0)
        return rc;
    kc_report_problems(&tasks, stderr);
    for (const struct kc_task *task = tasks.items; task < tasks.items + tasks.count; task++) {
        if (task->rc == 0)
            kc_cli_put_key(fields, task->key);
        else if (!kc_task_may_fail(task))
            return kc_fail(KC_EBUILD, "%s is not warm; run kerncache warm first", manifest);
    }
    return kc_buffer_check(fields);
}

static int choose_entries(struct job *job)
{
    if (job->manifest)
        return put_manifest_keys(job->manifest, &job->fields);
    if (job->fields.size == 0)
        kc_put_number(&job->fields, KC_TAG_EVERYTHING, true);
    return kc_buffer_check(&job->fields);
}

int kc_cli_export(int argc, char **argv)
{
    static const struct option options[] = {{"manifest", required_argument, NULL, 'm'},
                                            {"key", required_argument, NULL, 'k'},
                                            {"json", no_argument, NULL, 'j'},
                                            {0}};
    KC_CLEANUP(job_deinit) struct job job = {0};
    int rc = parse_arguments(&job, argc, argv, options);
    if (rc == 0)
        rc = choose_entries(&job);
    if (rc == 0)
        rc = write_bundle(&job);
    if (rc < 0 || is_standard_stream(&job))
        return kc_cli_exit(rc);

    if (job.json)
        kc_cli_print_json(job.report);
    else
        printf("entries exported: %llu, in %s\n",
               (unsigned long long)kc_cli_number(job.report, "entries"),
               kc_format_bytes(job.bytes).text);
    return KC_EXIT_DONE;
}

static int read_chunk(struct job *job, struct kc_exchange *exchange, struct kc_message *answer)
{
    static char chunk[CHUNK_BYTES];
    size_t size = fread(chunk, 1, sizeof(chunk), job->file);
    if (ferror(job->file))
        return kc_fail(KC_EINVAL, "cannot read it: %m");
    job->bytes += size;
    return kc_exchange_continue(exchange, KC_MSG_CHUNK, KC_SPAN(chunk, size), answer);
}

int kc_cli_import(int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    KC_CLEANUP(job_deinit) struct job job = {0};
    int rc = parse_arguments(&job, argc, argv, options);
    if (rc < 0)
        return kc_cli_exit(rc);
    job.file = is_standard_stream(&job) ? stdin : fopen(job.path, "re");
    rc = job.file ? transfer(&job, KC_MSG_IMPORT, read_chunk)
                  : kc_fail(KC_EINVAL, "cannot read it: %m");
    if (rc < 0) /* a bad bundle is a check that failed, not wrong usage */
        return kc_cli_exit(kc_fail(rc == KC_EINVAL ? KC_EBUILD : rc, "%s was not imported: %s",
                                   job.path, kc_error_message()));

    if (job.json)
        kc_cli_print_json(job.report);
    else
        printf("entries imported: %llu, new: %llu, for %s\n",
               (unsigned long long)kc_cli_number(job.report, "entries"),
               (unsigned long long)kc_cli_number(job.report, "added"),
               json_is_true(json_object_get(job.report, "shared")) ? "all users" : "you alone");
    return KC_EXIT_DONE;
}
