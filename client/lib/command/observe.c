#include "client/lib/command/observe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "client/helpers/observe/protocol.h"
#include "client/lib/base/audit_list.h"
#include "client/lib/base/process.h"
#include "client/lib/core/lease.h"
#include "common/base/descriptors.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define TERMINATION_MS 1000

struct observer {
    const struct kc_program *program;
    struct kc_lease *lease;
    pid_t pid;
    int fd;
    struct kc_stream output, errors;
    bool ended;
    uint64_t peak_bytes;
    struct kc_observation observation;
};

void kc_observation_deinit(struct kc_observation *observation)
{
    kc_buffer_deinit(&observation->output);
    kc_buffer_deinit(&observation->errors);
    kc_buffer_deinit(&observation->written);
    kc_buffer_deinit(&observation->programs);
}

static void observer_deinit(struct observer *observer)
{
    /* Only the observer can find the processes that are outside its group. */
    if (observer->pid > 0 && !observer->ended) {
        kill(observer->pid, SIGTERM);
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = observer->fd}, 1, TERMINATION_MS));
        kill(-observer->pid, SIGKILL);
    }
    kc_closep(&observer->fd);
    kc_stream_deinit(&observer->output);
    kc_stream_deinit(&observer->errors);
    if (observer->pid > 0)
        kc_process_reap(observer->pid);
    kc_observation_deinit(&observer->observation);
}

static void add_words(struct kc_buffer *words, const char *const *list)
{
    for (; list && *list; list++)
        kc_buffer_append(words, KC_SPAN_OF(*list));
}

static int spawn(struct observer *observer, struct kc_observe_setup *setup)
{
    const struct kc_program *program = observer->program;
    KC_BUFFER(folder);
    KC_BUFFER(scratch);
    int rc = kc_path_absolute(&folder, program->folder);
    if (rc < 0 || (rc = kc_path_absolute(&scratch, program->scratch)) < 0)
        return rc;

    KC_BUFFER(words);
    add_words(&words, (const char *[]){KC_OBSERVE_PROGRAM, folder.data, scratch.data, NULL});
    add_words(&words, program->outputs);
    setup->command_index = (int)(words.size / sizeof(char *));
    add_words(&words, program->argv);
    kc_buffer_append(&words, KC_SPAN_OF((char *){NULL}));
    KC_WORDS(environment);
    kc_audit_list_remove(&environment, program->envp);
    if (words.failed || environment.failed)
        return kc_fail_memory();

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return kc_fail(KC_EIO, "cannot make a socket: %m");
    observer->fd = ends[0];
    rc = kc_process_spawn(&observer->pid, (char **)words.data, (char **)kc_words_list(&environment),
                          ends[1], false);
    close(ends[1]);
    return rc;
}

/* nohup and a shell's `&` ignore these on behalf of a whole process group. */
static void find_ignored_signals(sigset_t *out)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT};
    struct sigaction action;
    for (size_t i = 0; i < KC_COUNT(signals); i++)
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(out, signals[i]);
}

static int start(struct observer *observer)
{
    const struct kc_program *program = observer->program;
    struct kc_observe_setup setup = {
        .traces = observer->lease != NULL,
        .lists_writes = !program->log_only,
        .inherits = program->inherits,
        .needs_trace = program->needs_trace,
        .has_input = program->inherits && fcntl(STDIN_FILENO, F_GETFD) == 0,
        .process_group = getpgrp(),
    };
    if (program->stages)
        setup.stages = *program->stages;
    if (program->inherits)
        find_ignored_signals(&setup.ignored_signals);

    KC_CLEANUP(kc_closep) int output_fd = -1;
    KC_CLEANUP(kc_closep) int errors_fd = -1;
    int rc = kc_stream_open(&observer->errors, &errors_fd, program->has_terminal);
    if (rc == 0 && !program->log_only)
        rc = kc_stream_open(&observer->output, &output_fd, false);
    if (rc < 0 || (rc = spawn(observer, &setup)) < 0)
        return rc;

    struct iovec packet = {&setup, sizeof(setup)};
    bool sent = kc_send_fds(observer->fd, &packet, 1, program->log_only ? errors_fd : output_fd,
                            errors_fd) &&
                (!setup.has_input || kc_send_fds(observer->fd, &packet, 1, STDIN_FILENO, -1));
    /* An observer that has died already is reported as one that dies later. */
    return sent || errno == EPIPE ? 0 : kc_fail(KC_EIO, "cannot start %s: %m", program->argv[0]);
}

static int receive_packet(struct observer *observer)
{
    const char *name = observer->program->argv[0];
    char packet[KC_OBSERVE_PACKET_BYTES + 1];
    ssize_t size = recv(observer->fd, packet, sizeof(packet) - 1, MSG_DONTWAIT);
    if (size <= 0)
        return kc_fail(KC_ECRASH, KC_OBSERVE_PROGRAM " died while it ran %s", name);

    packet[size] = '\0';
    const char *text = packet + 1;
    switch ((enum kc_observe_packet)packet[0]) {
    case KC_OBSERVE_INPUT:
        if (observer->program->note)
            observer->program->note(observer->program->context, text);
        else
            kc_lease_note(observer->lease, text); /* whose failure costs only the caching */
        break;
    case KC_OBSERVE_SYNC:
        send(observer->fd, "", 1, MSG_NOSIGNAL);
        break;
    case KC_OBSERVE_CHANGED:
        kc_lease_mark_uncacheable(observer->lease,
                                  kc_fail(KC_ECANCELED, "%s changed during the build", text));
        break;
    case KC_OBSERVE_UNCACHEABLE:
        kc_lease_mark_uncacheable(observer->lease,
                                  kc_fail(KC_EDENIED, "%s could not be observed: %s", name, text));
        break;
    case KC_OBSERVE_REFUSED:
        return kc_fail(KC_EDENIED, "%s could not be observed: %s", name, text);
    case KC_OBSERVE_WRITTEN:
        kc_put_text(&observer->observation.written, KC_TAG_PATH, text);
        break;
    case KC_OBSERVE_EXECUTED:
        kc_put_text(&observer->observation.programs, KC_TAG_PATH, text);
        break;
    case KC_OBSERVE_DATE:
        observer->observation.used_date = true;
        break;
    case KC_OBSERVE_STAGED:
        observer->observation.was_staged = true;
        break;
    case KC_OBSERVE_PEAK:
        observer->peak_bytes = strtoull(text, NULL, 10);
        /* The heartbeat's sum is divided among the shares, which the stages may not have used. */
        if (observer->observation.was_staged && observer->lease->heartbeat.shares > 1)
            observer->peak_bytes *= observer->program->stages->threads;
        break;
    case KC_OBSERVE_ENDED:
        observer->observation.wait_status = atoi(text);
        observer->ended = true;
        break;
    }
    return 0;
}

static int wait_one_tick(struct observer *observer)
{
    struct pollfd fds[] = {{observer->fd, POLLIN, 0},
                           {observer->output.fd, POLLIN, 0},
                           {observer->errors.fd, POLLIN, 0}};
    if (poll(fds, KC_COUNT(fds), KC_TICK_MS) < 0)
        return errno == EINTR ? 0 : kc_fail(KC_EIO, "cannot wait for a command: %m");
    if (fds[1].revents)
        kc_stream_read(&observer->output);
    if (fds[2].revents)
        kc_stream_read(&observer->errors);
    return fds[0].revents ? receive_packet(observer) : 0;
}

static int finish(struct observer *observer)
{
    struct kc_observation *observation = &observer->observation;
    kc_stream_drain(&observer->output);
    kc_stream_drain(&observer->errors);
    observation->output = kc_buffer_move(&observer->output.bytes);
    observation->errors = kc_buffer_move(&observer->errors.bytes);
    observation->is_cut_short = observer->output.is_cut_short || observer->errors.is_cut_short;
    if (observation->is_cut_short)
        kc_buffer_printf(&observation->errors, "\n(the rest is left out)\n");
    if (observation->is_cut_short && !observer->program->log_only)
        kc_lease_mark_uncacheable(observer->lease,
                                  kc_fail(KC_ELIMIT, "what %s printed is past the limit of %zu MiB",
                                          observer->program->argv[0], KC_MAX_STREAM_BYTES >> 20));

    bool failed = observation->output.failed || observation->errors.failed ||
                  observation->written.failed || observation->programs.failed;
    return failed ? kc_fail_memory() : 0;
}

int kc_observe(struct kc_observation *out, const struct kc_program *program, struct kc_lease *lease,
               struct kc_deadline *deadline)
{
    KC_CLEANUP(observer_deinit)
    struct observer observer = {
        .program = program, .lease = lease, .fd = -1, .output.fd = -1, .errors.fd = -1};
    struct kc_lease *held = lease ? lease : program->untraced_lease;
    int rc = start(&observer);
    if (held)
        kc_heartbeat_begin_command(&held->heartbeat, observer.pid);
    while (rc == 0 && !observer.ended && (rc = kc_deadline_check(deadline)) == 0 &&
           (rc = kc_lease_check(held)) == 0)
        rc = wait_one_tick(&observer);
    if (held)
        kc_heartbeat_end_command(&held->heartbeat, observer.peak_bytes,
                                 rc == 0 && observer.observation.wait_status == 0);
    if (rc < 0 || (rc = finish(&observer)) < 0)
        return rc;

    *out = observer.observation;
    observer.observation = (struct kc_observation){0};
    return 0;
}

int kc_check_exit(int wait_status, const char *program, struct kc_buffer *log)
{
    size_t size = 0;
    for (size_t i = 0; i < log->size; i++)
        if (log->data[i])
            log->data[size++] = log->data[i];
    kc_buffer_truncate(log, size);

    if (WIFSIGNALED(wait_status))
        return kc_fail(KC_ECRASH, "%s%s was ended by a signal: %s", kc_buffer_text(log), program,
                       strsignal(WTERMSIG(wait_status)));
    if (wait_status != 0 && size > 0)
        return kc_fail(KC_EBUILD, "%s", log->data);
    if (wait_status != 0)
        return kc_fail(KC_EBUILD, "%s ended with status %d", program, WEXITSTATUS(wait_status));
    return 0;
}
