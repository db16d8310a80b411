#include "client/helpers/stages/stages.h"

#include <poll.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "client/helpers/stages/idle.h"
#include "client/helpers/stages/preprocessed.h"

#define SHELL_SIGNAL_BASE 128

/* Debug info would name the temporary folder, which is new in each run. */
#define PREFIX_MAP " \"-fdebug-prefix-map=$TMPDIR=/tmp\""

struct schedule {
    const struct kc_stage_options *options;
    struct kc_plan plan;
    struct kc_words environment; /* the stages' */
    struct kc_idle idle;
    unsigned running;
    size_t end; /* the stages from here on follow a failed one, so nvcc would not have run them */
};

static bool start(struct kc_stage *stage, const char *program, const char *const *argv,
                  const char *const *environment, bool has_terminal)
{
    KC_CLEANUP(kc_closep) int output_fd = -1;
    KC_CLEANUP(kc_closep) int errors_fd = -1;
    posix_spawn_file_actions_t actions;
    if (kc_stream_open(&stage->streams[0], &output_fd, false) < 0 ||
        kc_stream_open(&stage->streams[1], &errors_fd, has_terminal) < 0 ||
        posix_spawn_file_actions_init(&actions) != 0)
        return false;
    bool has_started = posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO) == 0 &&
                       posix_spawn_file_actions_adddup2(&actions, errors_fd, STDERR_FILENO) == 0 &&
                       posix_spawnp(&stage->pid, program, &actions, NULL, (char **)argv,
                                    (char **)environment) == 0;
    posix_spawn_file_actions_destroy(&actions);
    return has_started;
}

/* Takes what these stages print, for at most that long. Returns one that has ended, or NULL. */
static struct kc_stage *await(struct kc_stage *stages, size_t count, int timeout_ms)
{
    struct pollfd fds[2 * KC_MAX_STAGES];
    for (size_t i = 0; i < 2 * count; i++)
        fds[i] = (struct pollfd){stages[i / 2].streams[i % 2].fd, POLLIN, 0};
    poll(fds, 2 * count, timeout_ms);
    for (size_t i = 0; i < 2 * count; i++) {
        struct kc_stage *stage = &stages[i / 2];
        if (!fds[i].revents)
            continue;
        kc_stream_read(&stage->streams[i % 2]);
        if (stage->streams[0].fd < 0 && stage->streams[1].fd < 0) {
            stage->has_ended = true;
            if (waitpid(stage->pid, &stage->wait_status, 0) < 0)
                stage->wait_status = W_EXITCODE(EXIT_FAILURE, 0);
            return stage;
        }
    }
    return NULL;
}

static bool make_plan(struct schedule *schedule, char **nvcc)
{
    KC_WORDS(argv);
    kc_words_extend(&argv, KC_STRINGS(nvcc[0], "--dryrun"));
    kc_words_extend(&argv, (const char **)nvcc + 1);
    struct kc_stage dry_run = {0};
    if (argv.failed || !start(&dry_run, nvcc[0], kc_words_list(&argv), (const char **)environ,
                              isatty(STDERR_FILENO)))
        return false;
    while (!await(&dry_run, 1, -1))
        continue;
    struct kc_plan *plan = &schedule->plan;
    const struct kc_stream *printed = &dry_run.streams[1];
    if (dry_run.wait_status != 0 || dry_run.streams[0].bytes.size > 0 || printed->is_cut_short ||
        !kc_plan_parse(plan, kc_buffer_span(&printed->bytes), dry_run.pid,
                       (uint32_t)schedule->options->seed))
        return false;
    struct kc_buffer *last = &plan->stages[plan->count - 1].command;
    kc_buffer_append(last, kc_span_text(PREFIX_MAP));
    schedule->end = plan->count;

    /* The shell takes the last of a name. Ours stay as they are, in case nvcc runs after all. */
    kc_words_extend(&schedule->environment, (const char **)environ);
    kc_words_extend(&schedule->environment, kc_words_list(&plan->variables));
    return !last->failed && !schedule->environment.failed;
}

static struct kc_stage *find_next(struct schedule *schedule, bool preprocesses)
{
    for (size_t i = 0; i < schedule->end; i++) {
        struct kc_stage *stage = &schedule->plan.stages[i];
        if (!stage->pid && (stage->kind == KC_STAGE_PREPROCESS) == preprocesses &&
            kc_plan_is_ready(&schedule->plan, stage))
            return stage;
    }
    return NULL;
}

static bool is_waiting(const struct schedule *schedule)
{
    for (size_t i = 0; i < schedule->end; i++)
        if (schedule->plan.stages[i].pid && !schedule->plan.stages[i].has_ended)
            return true;
    return false;
}

/* Runs the preprocessors, or else all the others. False if one cannot be started. */
static bool run_stages(struct schedule *schedule, bool preprocesses)
{
    const struct kc_stage_options *options = schedule->options;
    struct kc_plan *plan = &schedule->plan;
    for (struct kc_stage *next;
         (next = find_next(schedule, preprocesses)) || is_waiting(schedule);) {
        bool has_memory = next && schedule->running < options->most;
        if (has_memory &&
            (schedule->running < options->threads || kc_idle_take_core(&schedule->idle))) {
            if (!start(next, "/bin/sh", KC_STRINGS("sh", "-c", next->command.data),
                       kc_words_list(&schedule->environment),
                       isatty(STDERR_FILENO) && !plan->is_threaded))
                return false;
            schedule->running++;
            continue;
        }
        const struct kc_stage *ended =
            await(plan->stages, plan->count, has_memory ? KC_IDLE_TICK_MS : -1);
        schedule->running -= ended != NULL;
        if (ended && ended->wait_status != 0)
            schedule->end = KC_MIN(schedule->end, (size_t)(ended - plan->stages) + 1);
    }
    return true;
}

static void print(const struct kc_stream *stream, FILE *file)
{
    fwrite(kc_buffer_text(&stream->bytes), 1, stream->bytes.size, file);
    if (stream->is_cut_short)
        fputc('\n', file); /* which takes it past the limit for our own reader too */
    fflush(file);
}

int kc_stages_run(char **nvcc, const struct kc_stage_options *options)
{
    static struct schedule schedule;
    schedule.options = options;
    const struct kc_plan *plan = &schedule.plan;
    if (!make_plan(&schedule, nvcc) || !run_stages(&schedule, true) || schedule.end < plan->count ||
        !kc_preprocessed_finish(plan, options) || !run_stages(&schedule, false))
        return KC_STAGES_DECLINED;

    int status = plan->stages[schedule.end - 1].wait_status;
    status = WIFSIGNALED(status) ? SHELL_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    /* How many of its threads get to report a mistake is for nvcc to say. */
    if (status != 0 && status < SHELL_SIGNAL_BASE && plan->is_threaded)
        return KC_STAGES_DECLINED;
    fputs(kc_buffer_text(&plan->warnings), stderr);
    for (size_t i = 0; i < schedule.end; i++) {
        print(&plan->stages[i].streams[0], stdout);
        print(&plan->stages[i].streams[1], stderr);
    }
    return status;
}
