#include "daemon/nvrtc/toolchain.h"

#include <signal.h>
#include <sys/socket.h>

#include "common/base/error.h"
#include "common/cuda/nvrtc_archs.h"
#include "common/wire/worker_exit.h"
#include "daemon/base/log.h"

#define LOAD_TIMEOUT_MS (2 * KC_MINUTE_MS)
#define HEADER_TEXT_MS (10 * KC_SECOND_MS)
#define BROKEN_MS (5 * KC_SECOND_MS)
#define MOST_KILLED_LOADS 3

/* Outlives its toolchain until the process has been reaped. */
struct kc_zygote {
    uv_process_t process;
    struct kc_toolchain *toolchain;
    struct kc_channel *channel;
    bool ready;
    uint64_t pch_epoch;
    struct kc_map jobs; /* of the workers that it has not reaped, which outlive their compiles */
};

struct job {
    uint64_t number;
    struct kc_user *user;
};

struct kc_toolchain *kc_toolchain_new(uv_loop_t *loop, int program_fd,
                                      struct kc_toolchain_files *found)
{
    static uint64_t serial;
    struct kc_toolchain *toolchain = malloc(sizeof(*toolchain));
    if (!toolchain)
        return NULL;
    *toolchain = (struct kc_toolchain){
        .references = 1,
        .serial = ++serial,
        .found = *found,
        .fingerprint =
            kc_digest_join(&found->files[KC_LIBRARY].digest, &found->files[KC_BUILTINS].digest),
        .loop = loop,
        .program_fd = program_fd,
    };
    *found = (struct kc_toolchain_files){0};
    kc_list_init(&toolchain->waiters);
    kc_list_init(&toolchain->workers);
    return toolchain;
}

static void stop_zygote(struct kc_toolchain *toolchain)
{
    struct kc_zygote *zygote = KC_TAKE(toolchain->zygote);
    if (!zygote)
        return;
    zygote->toolchain = NULL;
    kc_channel_close(KC_TAKE(zygote->channel));
    uv_process_kill(&zygote->process, SIGKILL);
}

struct kc_toolchain *kc_toolchain_ref(struct kc_toolchain *toolchain)
{
    toolchain->references++;
    return toolchain;
}

void kc_toolchain_unref(struct kc_toolchain *toolchain)
{
    if (!toolchain || --toolchain->references > 0)
        return;
    stop_zygote(toolchain);
    kc_nvrtc_install_deinit(&toolchain->found.install);
    kc_buffer_deinit(&toolchain->ready);
    kc_map_free_values(&toolchain->headers);
    free(toolchain);
}

static void mark_broken(struct kc_toolchain *toolchain)
{
    kc_log(LOG_WARNING, "%s", kc_error_message());
    snprintf(toolchain->trouble, sizeof(toolchain->trouble), "%s", kc_error_message());
    toolchain->state = KC_TOOLCHAIN_BROKEN;
    toolchain->used_ms = uv_now(toolchain->loop);
}

/* Tells everyone who depended on the zygote that it is gone. */
static void lose_zygote(struct kc_toolchain *toolchain)
{
    kc_toolchain_ref(toolchain);
    stop_zygote(toolchain);
    struct kc_list lost;
    kc_list_init(&lost);
    kc_list_splice(&lost, &toolchain->workers);
    for (struct kc_worker *worker; (worker = KC_LIST_FIRST(&lost, struct kc_worker, link));) {
        kc_list_remove(&worker->link);
        worker->died(worker, SIGKILL);
    }
    kc_waiters_wake(&toolchain->waiters);
    kc_toolchain_unref(toolchain);
}

static bool loaded_what_was_hashed(const struct kc_toolchain *toolchain, struct kc_span ready)
{
    for (size_t i = 0; i < KC_TOOLCHAIN_FILES; i++) {
        struct kc_stamp stamp;
        if (kc_stamp_get(&stamp, NULL, kc_field_seek(&ready, KC_TAG_FILE)) < 0 ||
            !kc_stamp_equal(&stamp, &toolchain->found.files[i].stamp))
            return false;
    }
    return true;
}

static void on_ready(struct kc_toolchain *toolchain, struct kc_span ready)
{
    if (!loaded_what_was_hashed(toolchain, ready)) {
        toolchain->state = KC_TOOLCHAIN_RETIRED;
        lose_zygote(toolchain);
        return;
    }
    static uint64_t epoch;
    toolchain->zygote->ready = true;
    toolchain->killed_loads = 0;
    toolchain->zygote->pch_epoch = kc_get_number(ready, KC_TAG_PCH) ? ++epoch : 0;
    kc_buffer_truncate(&toolchain->ready, 0);
    kc_buffer_append(&toolchain->ready, ready);
    if (toolchain->state == KC_TOOLCHAIN_UNTRIED)
        toolchain->state = KC_TOOLCHAIN_USABLE;
    kc_waiters_wake(&toolchain->waiters);
}

static void on_died(struct kc_toolchain *toolchain, struct kc_span report)
{
    uint64_t number = kc_get_number(report, KC_TAG_JOB);
    KC_CLEANUP(kc_freep) struct job *job = kc_map_get(&toolchain->zygote->jobs, KC_SPAN_OF(number));
    if (job) {
        job->user->counters.cpu_ms += kc_get_number(report, KC_TAG_CPU_MS);
        kc_map_remove(&toolchain->zygote->jobs, KC_SPAN_OF(number));
    }
    if (kc_get_number(report, KC_TAG_CODE) == 0) /* its answer may still be on the way */
        return;
    KC_LIST_EACH (worker, &toolchain->workers, struct kc_worker, link) {
        if (worker->job == number) {
            kc_list_remove(&worker->link);
            worker->died(worker, (int)kc_get_number(report, KC_TAG_CODE));
            return;
        }
    }
}

static int zygote_message(void *context, enum kc_message_type type, struct kc_blob *body)
{
    struct kc_toolchain *toolchain = ((struct kc_zygote *)context)->toolchain;
    if (type == KC_MSG_READY) {
        on_ready(toolchain, kc_blob_span(body));
    } else if (type == KC_MSG_DIED) {
        on_died(toolchain, kc_blob_span(body));
    } else {
        kc_get_error(kc_blob_span(body));
        mark_broken(toolchain);
        lose_zygote(toolchain);
    }
    return 0;
}

/* zygote_exit_cb() follows, and has the cause. */
static void zygote_broken(void *context, int rc)
{
    (void)rc;
    struct kc_zygote *zygote = context;
    kc_channel_close(KC_TAKE(zygote->channel));
}

static void close_cb(uv_handle_t *handle)
{
    struct kc_zygote *zygote = KC_CONTAINER(handle, struct kc_zygote, process);
    kc_map_free_values(&zygote->jobs);
    free(zygote);
}

/* A limit kills every attempt, and those who wait for the load would start another for ever. */
static bool may_load_again(struct kc_toolchain *toolchain, int signal)
{
    return kc_worker_was_killed(signal) && (toolchain->state != KC_TOOLCHAIN_UNTRIED ||
                                            ++toolchain->killed_loads < MOST_KILLED_LOADS);
}

static void zygote_exit_cb(uv_process_t *process, int64_t status, int signal)
{
    struct kc_zygote *zygote = KC_CONTAINER(process, struct kc_zygote, process);
    struct kc_toolchain *toolchain = zygote->toolchain;
    uv_close((uv_handle_t *)process, close_cb);
    if (!toolchain)
        return;

    toolchain->zygote = NULL;
    kc_channel_close(KC_TAKE(zygote->channel));
    if (signal == 0 && status == 0) {
        toolchain->state = KC_TOOLCHAIN_RETIRED;
    } else if (!zygote->ready && !may_load_again(toolchain, signal)) {
        kc_worker_exit_error(signal ? signal : (int)status << 8, 0);
        kc_error_set("cannot load %s: %s", toolchain->found.install.library.data,
                     kc_error_message());
        mark_broken(toolchain);
    }
    lose_zygote(toolchain);
}

static int spawn(struct kc_toolchain *toolchain, struct kc_zygote *zygote, int socket_fd)
{
    /* By descriptor, so that an upgrade on disk cannot bring in another version's worker. */
    enum {
        PROGRAM_FD = 3
    };
    uv_stdio_container_t stdio[] = {
        [STDIN_FILENO] = {UV_INHERIT_FD, {.fd = socket_fd}},
        [PROGRAM_FD] = {UV_INHERIT_FD, {.fd = toolchain->program_fd}},
    };
    const struct kc_nvrtc_install *install = &toolchain->found.install;
    uv_process_options_t options = {
        .exit_cb = zygote_exit_cb,
        .file = "/proc/self/fd/3",
        .args = (char *[]){KC_WORKER_PROGRAM, install->library.data, install->builtins.data, NULL},
        .env = (char *[]){NULL},
        .cwd = "/",
        .flags = UV_PROCESS_DETACHED, /* out of reach of the terminal's signals */
        .stdio_count = KC_COUNT(stdio),
        .stdio = stdio,
    };
    int error = uv_spawn(toolchain->loop, &zygote->process, &options);
    if (error == 0)
        return 0;
    uv_close((uv_handle_t *)&zygote->process, close_cb);
    return kc_fail(KC_ETOOLCHAIN, "cannot start " KC_WORKER_PROGRAM ": %s", uv_strerror(error));
}

static int start_zygote(struct kc_toolchain *toolchain)
{
    static const struct kc_channel_handlers handlers = {zygote_message, zygote_broken};
    toolchain->used_ms = uv_now(toolchain->loop);
    if (toolchain->zygote)
        return 0;

    int fds[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) < 0)
        return kc_fail(KC_ETOOLCHAIN, "cannot start " KC_WORKER_PROGRAM ": %m");
    KC_CLEANUP(kc_closep) int ours = fds[0];
    KC_CLEANUP(kc_closep) int theirs = fds[1];
    struct kc_zygote *zygote = calloc(1, sizeof(*zygote));
    int rc = zygote ? spawn(toolchain, zygote, theirs) : kc_fail_memory();
    if (rc < 0)
        return rc;

    zygote->toolchain = toolchain;
    toolchain->zygote = zygote;
    rc = kc_channel_new(&zygote->channel, toolchain->loop, kc_take_fd(&ours), NULL, &handlers,
                        zygote);
    if (rc < 0)
        stop_zygote(toolchain);
    return rc;
}

void kc_toolchain_try(struct kc_toolchain *toolchain)
{
    if (start_zygote(toolchain) < 0)
        mark_broken(toolchain);
}

void kc_toolchain_retire(struct kc_toolchain *toolchain)
{
    toolchain->state = KC_TOOLCHAIN_RETIRED;
    kc_waiters_wake(&toolchain->waiters);
}

int kc_toolchain_check_arch(const struct kc_toolchain *toolchain, unsigned arch)
{
    return kc_nvrtc_check_arch(kc_buffer_span(&toolchain->ready), arch);
}

uint64_t kc_toolchain_pch_epoch(const struct kc_toolchain *toolchain)
{
    return toolchain->zygote ? toolchain->zygote->pch_epoch : 0;
}

static int add_job(struct kc_zygote *zygote, struct kc_worker *worker)
{
    static uint64_t jobs;
    struct job *job = malloc(sizeof(*job));
    if (job)
        *job = (struct job){worker->job = ++jobs, worker->user};
    if (job && kc_map_put(&zygote->jobs, KC_SPAN_OF(job->number), job) == 0)
        return 0;
    free(job);
    return kc_fail_memory();
}

int kc_toolchain_start_worker(struct kc_toolchain *toolchain, struct kc_worker *worker,
                              uint64_t memory_bytes, const struct kc_pch_job *pch, int *socket_fd)
{
    int rc = start_zygote(toolchain);
    if (rc < 0 || (rc = add_job(toolchain->zygote, worker)) < 0)
        return rc;
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return kc_fail(KC_EIO, "cannot make a socket for a worker: %m");

    KC_BUFFER(message);
    kc_put_number(&message, KC_TAG_JOB, worker->job);
    kc_put_number(&message, KC_TAG_MEMORY_BYTES, memory_bytes - (pch ? KC_PCH_HEAP_BYTES : 0));
    kc_put_number(&message, KC_TAG_PCH_ROOM, pch ? pch->room_bytes : 0);
    struct kc_zygote *zygote = toolchain->zygote;
    /* If the message cannot be sent, killing the zygote fails this worker with the others. */
    if (zygote->channel &&
        kc_channel_send_fds(zygote->channel, KC_MSG_FORK, &message, fds[1], pch ? pch->fd : -1) < 0)
        uv_process_kill(&zygote->process, SIGKILL);
    close(fds[1]);
    kc_list_append(&toolchain->workers, &worker->link);
    *socket_fd = fds[0];
    return 0;
}

void kc_toolchain_forget_headers(struct kc_toolchain *toolchain)
{
    kc_map_free_values(&toolchain->headers);
    toolchain->header_text_bytes = 0;
}

void kc_toolchain_tick(struct kc_toolchain *toolchain)
{
    uint64_t idle_ms = uv_now(toolchain->loop) - toolchain->used_ms;
    struct kc_zygote *zygote = toolchain->zygote;
    if (toolchain->header_text_bytes > 0 && kc_list_empty(&toolchain->workers) &&
        idle_ms > HEADER_TEXT_MS)
        kc_toolchain_forget_headers(toolchain);
    if (toolchain->state == KC_TOOLCHAIN_BROKEN && idle_ms > BROKEN_MS) {
        toolchain->state = KC_TOOLCHAIN_UNTRIED;
    } else if (zygote && !zygote->ready && idle_ms > LOAD_TIMEOUT_MS) {
        kc_error_set("loading %s took too long", toolchain->found.install.library.data);
        mark_broken(toolchain);
        lose_zygote(toolchain);
    } else if (zygote && kc_list_empty(&toolchain->workers) && idle_ms > KC_ZYGOTE_IDLE_MS) {
        stop_zygote(toolchain);
    }
}
