/* kerncache warm. */

#include "client/cli/commands/commands.h"
#include "client/cli/manifest/manifest.h"
#include "client/cli/warm/keep.h"
#include "client/cli/warm/report.h"
#include "client/cli/warm/runner.h"
#include "client/lib/core/record.h"
#include "client/lib/files/job_folders.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "common/fs/paths.h"

struct invocation {
    json_t *archs;
    json_t *kernel; /* what the command line says of every source file */
    struct kc_warming warming;
    uint64_t pin_ms;
    bool has_pin;
    bool check;
    bool json;
};

static void invocation_deinit(struct invocation *invocation)
{
    json_decref(invocation->archs);
    json_decref(invocation->kernel);
}

static int add_word(json_t *list, const char *word)
{
    return json_array_append_new(list, kc_json_from_word(kc_span_text(word))) < 0 ? kc_fail_memory()
                                                                                  : 0;
}

static int add_archs(json_t *archs, char *names)
{
    int rc = 0;
    for (const char *name; rc == 0 && (name = strsep(&names, ",; "));) {
        struct kc_arch arch;
        if ((*name || !names) && (rc = kc_arch_parse(&arch, name)) == 0)
            rc = add_word(archs, arch.name);
    }
    return rc;
}

static int apply_option(struct invocation *invocation, int option)
{
    uint64_t jobs;
    switch (option) {
    case 'a':
        return add_archs(invocation->archs, optarg);
    case 'n':
        return add_word(json_object_get(invocation->kernel, "names"), optarg);
    case 'N':
        invocation->warming.nvrtc = optarg;
        return 0;
    case 'p':
        invocation->has_pin = true;
        return kc_cli_parse_period(&invocation->pin_ms, optarg);
    case 'j':
        if (kc_parse_count(&jobs, optarg) < 0 || jobs == 0 || jobs > KC_MAX_WARM_JOBS)
            return kc_fail(KC_EINVAL, "--jobs takes 1 to %d, not '%s'", KC_MAX_WARM_JOBS, optarg);
        invocation->warming.jobs = (unsigned)jobs;
        return 0;
    case 'c':
        invocation->check = true;
        return 0;
    default:
        invocation->json = true;
        return 0;
    }
}

static int add_operands(struct kc_tasks *tasks, struct invocation *invocation, char **paths,
                        int count)
{
    json_t *kernel = invocation->kernel;
    bool has_source = false;
    int rc = count > 0 ? 0 : kc_fail(KC_EINVAL, "warm takes manifests or source files");
    for (int i = 0; i < count && rc == 0; i++) {
        if (kc_path_is_manifest(paths[i])) {
            rc = kc_tasks_add_manifest(tasks, paths[i], invocation->archs);
            continue;
        }
        has_source = true;
        rc = json_object_set_new(kernel, "file", kc_json_from_word(kc_span_text(paths[i]))) < 0
                 ? kc_fail_memory()
                 : kc_tasks_add_kernel(tasks, kernel, invocation->archs);
    }
    if (rc == 0 && !has_source &&
        json_array_size(json_object_get(kernel, "options")) +
            json_array_size(json_object_get(kernel, "names")))
        return kc_fail(KC_EINVAL, "--name and the options after -- are for source files; a "
                                  "manifest has its own");
    return rc;
}

static int parse(struct invocation *invocation, struct kc_tasks *tasks, int argc, char **argv)
{
    static const struct option options[] = {
        {"arch", required_argument, NULL, 'a'},  {"name", required_argument, NULL, 'n'},
        {"nvrtc", required_argument, NULL, 'N'}, {"pin", required_argument, NULL, 'p'},
        {"jobs", required_argument, NULL, 'j'},  {"check", no_argument, NULL, 'c'},
        {"json", no_argument, NULL, 'J'},        {0}};
    invocation->archs = json_array();
    invocation->kernel = json_pack("{s[] s[]}", "options", "names");
    int own = 1;
    while (own < argc && strcmp(argv[own], "--") != 0)
        own++;

    int rc = 0;
    for (int option; rc == 0 && (option = kc_cli_next_option(own, argv, "j:", options)) != -1;)
        rc = apply_option(invocation, option);
    for (int i = own + 1; rc == 0 && i < argc; i++)
        rc = add_word(json_object_get(invocation->kernel, "options"), argv[i]);
    return rc < 0 ? rc : add_operands(tasks, invocation, argv + optind, own - optind);
}

static size_t list_keys(struct kc_buffer *keys, const struct kc_tasks *tasks, bool fetched)
{
    for (const struct kc_task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        const char *key = task->key;
        if (task->rc == 0 && task->was_fetched == fetched)
            kc_buffer_append(keys, KC_SPAN_OF(key));
    }
    return keys->size / sizeof(char *);
}

/* The job may run on any node, so an entry that the cluster tier lacks is not warm. */
static int keep(struct kc_tasks *tasks, const struct invocation *invocation)
{
    KC_BUFFER(keys);
    size_t fetched = list_keys(&keys, tasks, true), count = list_keys(&keys, tasks, false);
    json_auto_t *problems = NULL;
    int rc = kc_buffer_check(&keys);
    if (rc == 0 && count > 0)
        rc = kc_cli_keep((const char *const *)keys.data, count, fetched, invocation->pin_ms,
                         invocation->check, &problems);
    if (rc == 0 && count > 0 && invocation->has_pin && invocation->pin_ms == 0 &&
        !invocation->check)
        rc = kc_cli_lift_pins((const char *const *)keys.data, count);
    for (struct kc_task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        const char *problem = json_string_value(json_object_get(problems, task->key));
        if (problem && task->rc == 0) {
            task->rc = KC_ENOENT;
            kc_buffer_append(&task->problem, kc_span_text(problem));
        }
    }
    return rc;
}

int kc_cli_warm(int argc, char **argv)
{
    KC_CLEANUP(invocation_deinit) struct invocation invocation = {0};
    KC_CLEANUP(kc_tasks_deinit) struct kc_tasks tasks = {0};
    uint64_t started_ms = kc_now_ms();
    unsetenv(KC_RECORD_VARIABLE); /* what it asks for is not what a job asks for */
    int rc = kc_job_begin();      /* so that the folders which it puts back count as a job's own */
    if (rc == 0)
        rc = parse(&invocation, &tasks, argc, argv);
    if (rc == 0)
        rc = (invocation.check ? kc_tasks_check : kc_tasks_build)(&tasks, invocation.warming);
    if (rc < 0)
        return kc_cli_exit(rc);
    rc = keep(&tasks, &invocation);

    if (invocation.json) {
        kc_report_json(&tasks);
    } else {
        kc_report_problems(&tasks, invocation.check ? stdout : stderr);
        kc_report_summary(&tasks, kc_now_ms() - started_ms);
    }
    if (rc == 0 && invocation.check && tasks.count == 0)
        rc = kc_fail(KC_EBUILD, "there is nothing to check: no build has been recorded");
    if (rc < 0)
        return kc_cli_exit(rc);
    struct kc_task_counts counts = kc_tasks_count(&tasks);
    size_t cold = counts.missing + counts.failed + (invocation.check ? counts.uncached : 0);
    return cold > 0 ? KC_EXIT_FAILED : KC_EXIT_DONE;
}
