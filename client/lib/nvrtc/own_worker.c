#include "client/lib/nvrtc/own_worker.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "client/lib/base/process.h"
#include "client/lib/core/lease.h"
#include "client/lib/files/include_search.h"
#include "client/lib/files/virtual_files.h"
#include "client/lib/gpu/gpu.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "common/cuda/nvrtc_archs.h"
#include "common/wire/prefetch.h"
#include "common/wire/worker_exit.h"

/* A kill comes from the OOM killer or an operator, not from the source, so it is retried. */
#define MAX_KILLS 3

/* Where no daemon sets the terms: the defaults of build.max_memory and build.timeout. */
#define MEMORY_BYTES ((uint64_t)4 << 30)
#define TIMEOUT_MS (10 * KC_MINUTE_MS)

struct worker {
    const struct kc_own_nvrtc *nvrtc;
    struct kc_lease *lease;
    struct kc_link link;
    pid_t pid;
    bool killed;
    uint64_t memory_bytes, timeout_ms;
    uint64_t ticked_ms, running_ms; /* which leaves out time for which the job was suspended */
    struct kc_buffer served; /* the stamps of the headers sent; a file's number is its index */
    struct kc_buffer searches;
};

struct search {
    struct kc_buffer paths;
    struct kc_span rest; /* the fields after the path that was used last */
    uint32_t passed;
    struct kc_include_search found;
};

static void forget_files(struct worker *worker)
{
    struct search *searches = (struct search *)worker->searches.data;
    for (size_t i = 0; i < worker->searches.size / sizeof(*searches); i++) {
        kc_buffer_deinit(&searches[i].paths);
        kc_include_search_deinit(&searches[i].found);
    }
    kc_buffer_deinit(&worker->searches);
    kc_buffer_deinit(&worker->served);
}

static void worker_deinit(struct worker *worker)
{
    if (worker->pid > 0) {
        kill(worker->pid, SIGKILL);
        kc_process_reap(worker->pid);
    }
    kc_link_deinit(&worker->link);
    forget_files(worker);
    kc_lease_free(worker->lease);
}

static int on_idle(void *context)
{
    struct worker *worker = context;
    uint64_t now_ms = kc_now_ms();
    worker->running_ms += KC_MIN(now_ms - worker->ticked_ms, KC_SECOND_MS);
    worker->ticked_ms = now_ms;
    if (worker->running_ms > worker->timeout_ms)
        return kc_fail(KC_ETIMEOUT, "the compile was stopped after %s (build.timeout)",
                       kc_format_ms(worker->timeout_ms).text);
    int rc = kc_lease_check(worker->lease);
    return rc < 0 ? rc : kc_deadline_check(&worker->lease->call->exchange.deadline);
}

static int spawn(struct worker *worker, const struct kc_nvrtc_install *install)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return kc_fail(KC_EIO, "cannot make a socket for a worker: %m");
    KC_CLEANUP(kc_closep) int theirs = fds[1];
    worker->link = (struct kc_link){.fd = fds[0], .idle = on_idle, .context = worker};
    kc_link_set_tick(&worker->link, KC_TICK_MS);

    char memory[24];
    snprintf(memory, sizeof(memory), "%llu", (unsigned long long)worker->memory_bytes);
    char *arguments[] = {KC_WORKER_PROGRAM, install->library.data, install->builtins.data, memory,
                         NULL};
    return kc_process_spawn(&worker->pid, arguments, (char *[]){NULL}, theirs, false);
}

static int receive(struct worker *worker, struct kc_message *out)
{
    int rc = kc_link_receive(&worker->link, out);
    if (rc == KC_EUNREACHABLE) {
        int status = kc_process_reap(worker->pid);
        worker->killed = kc_worker_was_killed(status);
        rc = kc_worker_exit_error(status, worker->memory_bytes);
        worker->pid = 0;
    }
    return rc == 0 && out->type == KC_MSG_ERROR ? kc_get_error(out->body) : rc;
}

static int send_message(struct worker *worker, enum kc_message_type type,
                        const struct kc_buffer *fields)
{
    int rc = kc_link_send_fields(&worker->link, type, fields);
    return rc == KC_EUNREACHABLE ? 0 : rc; /* the next receive finds the cause */
}

/* The entry is filed under the NVRTC that the lookup named, so that must be the one that ran. */
static int start(struct worker *worker)
{
    struct kc_lease *lease = worker->lease;
    const struct kc_call *call = lease->call;
    const struct kc_nvrtc_install *install = &worker->nvrtc->install;
    struct kc_message ready;
    int rc = kc_trace_note_fixed(&lease->trace, KC_FIXED_LIBRARY, install->library.data);
    if (rc == 0)
        rc = kc_trace_note_fixed(&lease->trace, KC_FIXED_BUILTINS, install->builtins.data);
    kc_buffer_truncate(&lease->trace.paths, 0); /* they are in the request, not the trace */
    if (rc == 0)
        rc = spawn(worker, install);
    if (rc == 0)
        rc = receive(worker, &ready);
    if (rc == 0)
        rc = kc_nvrtc_check_arch(ready.body, call->spec.arch.number);
    if (rc < 0)
        return rc;

    const struct kc_stamp *named[] = {&worker->nvrtc->library, &worker->nvrtc->builtins};
    for (size_t i = 0; i < KC_COUNT(named); i++) {
        struct kc_stamp loaded;
        if (kc_stamp_get(&loaded, NULL, kc_field_seek(&ready.body, KC_TAG_FILE)) < 0 ||
            !kc_stamp_equal(&loaded, named[i]))
            kc_lease_mark_uncacheable(lease,
                                      kc_fail(KC_ECANCELED, "NVRTC changed while it was loaded"));
    }
    KC_BUFFER(fields);
    kc_put(&fields, KC_TAG_SPEC, call->spec.fields);
    kc_put_number(&fields, KC_TAG_FOLDER_COUNT,
                  kc_fields_count(kc_buffer_span(&install->folders), KC_TAG_FOLDER));
    kc_put_number(&fields, KC_TAG_PREFETCH, true);
    return send_message(worker, KC_MSG_COMPILE, &fields);
}

static uint64_t number_of(struct worker *worker, const struct kc_stamp *stamp)
{
    const struct kc_stamp *served = (const struct kc_stamp *)worker->served.data;
    size_t count = worker->served.size / sizeof(*served);
    for (size_t i = 0; i < count; i++)
        if (served[i].inode == stamp->inode && served[i].device == stamp->device)
            return i;
    kc_buffer_append(&worker->served, KC_SPAN_OF(*stamp));
    return count;
}

static void put_header(struct worker *worker, struct kc_buffer *out, const struct kc_stamp *stamp,
                       const struct kc_buffer *text)
{
    kc_put_number(out, KC_TAG_STATE, stamp->state);
    kc_put_number(out, KC_TAG_NUMBER,
                  stamp->state == KC_FILE_REGULAR ? number_of(worker, stamp) : 0);
    kc_put(out, KC_TAG_TEXT, kc_buffer_span(text));
    out->failed |= worker->served.failed;
}

static int serve_header(struct worker *worker, const char *path)
{
    KC_BUFFER(real);
    KC_BUFFER(text);
    struct kc_stamp stamp;
    kc_folders_to_real(&worker->lease->call->folders, &real, path);
    int rc = real.failed ? kc_fail_memory()
                         : kc_trace_note_fixed(&worker->lease->trace, path, real.data);
    if (rc == 0)
        rc = kc_file_load(&stamp, real.data, &text);
    if (rc != 0)
        return rc;

    KC_BUFFER(header);
    put_header(worker, &header, &stamp, &text);
    return send_message(worker, KC_MSG_HEADER, &header);
}

static int serve_searches(struct worker *worker, struct kc_span question)
{
    KC_BUFFER(headers);
    KC_FIELDS_EACH (paths, question, KC_TAG_SEARCH) {
        struct search *search = kc_buffer_extend(&worker->searches, sizeof(*search));
        if (!search)
            return kc_fail_memory();
        *search = (struct search){0};
        kc_buffer_append(&search->paths, paths);
        search->rest = kc_buffer_span(&search->paths);
        kc_include_search_run(&search->found, &worker->lease->call->folders, search->rest);
        kc_put_number(&headers, KC_TAG_REACHED, search->found.reached);
        put_header(worker, &headers, &search->found.stamp, &search->found.text);
    }
    return send_message(worker, KC_MSG_HEADER, &headers);
}

static int note_used(struct worker *worker, struct kc_span uses)
{
    static const struct kc_include_search absent = {.stamp.state = KC_FILE_ABSENT};
    struct search *searches = (struct search *)worker->searches.data;
    int rc = 0;
    for (struct kc_prefetch_use use; rc == 0 && kc_prefetch_next_use(&uses, &use);) {
        struct search *search =
            use.search < worker->searches.size / sizeof(*searches) ? &searches[use.search] : NULL;
        if (!search || use.path < search->passed || use.path >= search->found.reached)
            return kc_fail(KC_ECRASH, "the compiler's worker sent a malformed message");
        struct kc_span path = {0};
        for (; search->passed <= use.path; search->passed++)
            path = kc_field_seek(&search->rest, KC_TAG_PATH);
        const struct kc_include_search *found =
            search->passed == search->found.reached ? &search->found : &absent;
        rc = kc_trace_note_as_read(&worker->lease->trace, path, &found->stamp,
                                   kc_buffer_span(&found->text));
    }
    return rc;
}

static int compile(struct worker *worker)
{
    struct kc_message message;
    int rc = start(worker);
    while (rc == 0 && (rc = receive(worker, &message)) == 0) {
        if (message.type == KC_MSG_READ) {
            rc = serve_header(worker, kc_get_text(message.body, KC_TAG_PATH));
        } else if (message.type == KC_MSG_PREFETCH) {
            rc = serve_searches(worker, message.body);
        } else if (message.type == KC_MSG_USED) {
            rc = note_used(worker, message.body);
        } else {
            kc_buffer_append(&worker->lease->artifact, message.body);
            return 0;
        }
        if (rc == 0)
            rc = on_idle(worker);
    }
    return rc;
}

static int compile_despite_kills(struct worker *worker)
{
    for (unsigned kills = 1;; kills++) {
        int rc = compile(worker);
        if (!worker->killed || kills == MAX_KILLS)
            return rc;
        worker->killed = false;
        kc_link_deinit(&worker->link);
        forget_files(worker);
        kc_trace_clear(&worker->lease->trace);
    }
}

int kc_own_worker_build(struct kc_source *source, struct kc_span terms, struct kc_result **out)
{
    struct kc_call *call = &source->call;
    if (source->nvrtc.install.version == 0)
        return kc_fail(KC_EPROTOCOL, "the daemon gave a lease to a caller without an NVRTC");
    KC_CLEANUP(worker_deinit)
    struct worker worker = {
        .nvrtc = &source->nvrtc,
        .link.fd = -1,
        .ticked_ms = kc_now_ms(),
        .memory_bytes = terms.size > 0 ? kc_get_number(terms, KC_TAG_MEMORY_BYTES) : MEMORY_BYTES,
        .timeout_ms = terms.size > 0 ? kc_get_number(terms, KC_TAG_TIMEOUT_MS) : TIMEOUT_MS};
    kc_deadline_set_status(&call->exchange.deadline, "building");
    int rc = kc_lease_new(&worker.lease, call, terms);
    if (rc == 0)
        rc = compile_despite_kills(&worker);
    if (rc == 0)
        return kc_lease_hand_in(worker.lease, out);

    if (rc == KC_EBUILD || rc == KC_EINVAL) {
        KC_CLEANUP(kc_freep) char *log = strdup(kc_error_message());
        if (log) {
            kc_lease_hand_in_failure(worker.lease, rc, log);
            kc_error_set("%s", log);
        }
    }
    return kc_call_fail(call, rc);
}

int kc_own_worker_build_with_usual_nvrtc(struct kc_source *source, struct kc_result **out)
{
    struct kc_folders *folders = &source->call.folders;
    size_t size = folders->pairs.size;
    int rc = KC_ENOENT;
    while ((rc == KC_ENOENT || rc == KC_ETOOLCHAIN) &&
           kc_own_nvrtc_find_usual(&source->nvrtc, source->call.spec.output == KC_OUTPUT_CUBIN,
                                   kc_gpu_driver_version()) == 0) {
        kc_buffer_truncate(&folders->pairs, size);
        rc = kc_folders_add_toolkit(folders, kc_buffer_span(&source->nvrtc.install.folders));
        if (rc == 0)
            rc = kc_own_worker_build(source, KC_SPAN("", 0), out);
    }
    return rc;
}
