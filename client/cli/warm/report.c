#include "client/cli/warm/report.h"

#include "client/cli/base/cli.h"
#include "common/base/units.h"

static const char *outcome_of(const struct kc_task *task)
{
    if (kc_task_is_uncached(task))
        return "uncached";
    if (task->rc < 0)
        return task->rc == KC_ENOENT ? "missing" : "failed";
    return task->was_built ? "built" : "cached";
}

static void print_problem(FILE *stream, const struct kc_task *task, bool with_log)
{
    const char *problem = kc_buffer_text(&task->problem);
    bool is_log = strchr(problem, '\n');
    fprintf(stream, "%s: %s%s%s", outcome_of(task), kc_buffer_text(&task->place),
            task->place.size ? ": " : "", kc_buffer_text(&task->label));
    if (is_log && with_log)
        fprintf(stream, ":\n%s", problem);
    else if (!is_log)
        fprintf(stream, ": %s", problem);
    fputc('\n', stream);
}

void kc_report_problems(const struct kc_tasks *tasks, FILE *missing)
{
    const struct kc_task *end = tasks->items + tasks->count;
    for (const struct kc_task *task = tasks->items; task < end; task++)
        if (task->rc < 0 && !kc_task_has_failed(task))
            print_problem(missing, task, task->rc == KC_ENOENT);
    fflush(missing);

    /* The logs come first, so that the list is what stays on the screen. */
    bool is_listed = kc_tasks_count(tasks).failed > 1;
    for (const struct kc_task *task = tasks->items; task < end && is_listed; task++)
        if (kc_task_has_failed(task) && strchr(kc_buffer_text(&task->problem), '\n'))
            print_problem(stderr, task, true);
    for (const struct kc_task *task = tasks->items; task < end; task++)
        if (kc_task_has_failed(task))
            print_problem(stderr, task, !is_listed);
}

void kc_report_summary(const struct kc_tasks *tasks, uint64_t elapsed_ms)
{
    struct kc_task_counts counts = kc_tasks_count(tasks);
    printf("%zu of %zu warm: %zu built, %zu cached", counts.built + counts.cached, tasks->count,
           counts.built, counts.cached);
    if (counts.missing)
        printf(", %zu missing", counts.missing);
    if (counts.uncached)
        printf(", %zu uncached", counts.uncached);
    if (counts.failed)
        printf(", %zu failed", counts.failed);
    printf(" (%s)\n", kc_format_ms(elapsed_ms).text);
}

void kc_report_json(const struct kc_tasks *tasks)
{
    json_t *entries = json_array();
    for (size_t i = 0; i < tasks->count; i++) {
        const struct kc_task *task = &tasks->items[i];
        json_array_append_new(
            entries,
            json_pack("{so so ss so}", "name", kc_cli_json_text(kc_buffer_text(&task->label)),
                      "place", kc_cli_json_text(kc_buffer_text(&task->place)), "outcome",
                      outcome_of(task), task->rc < 0 ? "reason" : "key",
                      kc_cli_json_text(task->rc < 0 ? kc_buffer_text(&task->problem) : task->key)));
    }
    struct kc_task_counts counts = kc_tasks_count(tasks);
    json_auto_t *report = json_pack(
        "{sI sI sI sI sI so}", "built", (json_int_t)counts.built, "cached",
        (json_int_t)counts.cached, "missing", (json_int_t)counts.missing, "uncached",
        (json_int_t)counts.uncached, "failed", (json_int_t)counts.failed, "entries", entries);
    kc_cli_print_json(report);
}
