#include "daemon/lookup/worker_build.h"

#include "daemon/lookup/pch_use.h"
#include "daemon/nvrtc/compile.h"

#define STALL_MS KC_SECOND_MS

/* Above the numbers of a trace, and those that a worker gives to texts from memory. */
#define FIRST_PREFETCHED_NUMBER (3 * KC_MAX_PROBES)

struct build {
    struct kc_builder builder;
    struct kc_scheduler *scheduler;
    struct kc_slot slot;
    struct kc_pch_use pch;
    struct kc_compile compile;
    bool started;

    bool fetching;       /* the file that the worker wants is on its way */
    uint64_t asked_ms;   /* since when */
    uint64_t stalled_ms; /* for how long the client has kept the worker waiting, in all */

    struct kc_numbering prefetched; /* the files that the worker got before the trace did */
};

#define OF_BUILDER(pointer) KC_CONTAINER(pointer, struct build, builder)

static int start_worker(struct build *build, struct kc_query *query, const struct kc_pch_job *pch)
{
    kc_compile_deinit(&build->compile);
    kc_prefetched_deinit(&query->files.prefetched);
    build->started = true;
    build->fetching = false;
    build->stalled_ms = 0;
    return kc_compile_start(&build->compile, query->toolchain, query->peer->user,
                            query->spec.fields, query->toolkit_folders, pch, &query->waiter);
}

static void free_slot(struct build *build)
{
    kc_compile_deinit(&build->compile);
    kc_numbering_deinit(&build->prefetched);
    kc_pch_use_deinit(&build->pch);
    kc_scheduler_leave(build->scheduler, &build->slot);
}

/* The precompiled header's trace has proved wrong, and others may have followed it. */
static int start_over(struct kc_query *query)
{
    query->no_pch = true;
    return KC_STEP_MISS;
}

/* WAIT if the build goes on. The trace gets the digest of the very bytes that the worker gets. */
static int record(struct build *build, struct kc_query *query, struct kc_span read,
                  const struct kc_file_info *info, struct kc_finding *out)
{
    struct kc_pending_entry *pending = &build->builder.pending;
    if (kc_pch_use_covers(&build->pch, read))
        return kc_pch_use_confirm(&build->pch, pending, info, out) ? KC_STEP_WAIT
                                                                   : start_over(query);
    int rc = kc_pending_entry_add(pending, info, out);
    return rc < 0 ? kc_pending_entry_fail(pending, query, rc) : KC_STEP_WAIT;
}

static void tell_followers(struct build *build, const struct kc_probe *probe, struct kc_span text)
{
    struct kc_pending_entry *pending = &build->builder.pending;
    kc_precompile_feed(build->pch.precompile, probe, text);

    /* Waking the waiters at powers of two lets those whose first headers differ leave early. */
    if ((pending->probes & (pending->probes - 1)) == 0)
        kc_waiters_wake(&pending->family->waiters);
}

/* The worker knows a file by one number: the trace's, unless it got the file first. */
static int number_for_worker(struct build *build, const struct kc_file_info *info,
                             struct kc_finding *out)
{
    struct kc_numbering *traced = &build->builder.pending.numbering;
    if (kc_numbering_has(traced, info) && !kc_numbering_has(&build->prefetched, info))
        return kc_numbering_find(traced, info, out);
    int rc = kc_numbering_find(&build->prefetched, info, out);
    if (rc == 0)
        out->number += FIRST_PREFETCHED_NUMBER;
    return rc;
}

static int serve_header(struct build *build, struct kc_query *query)
{
    struct kc_client_files *files = &query->files;
    struct kc_span read = kc_blob_span(build->compile.wanted), path = kc_get(read, KC_TAG_PATH);
    const struct kc_file_info *info = kc_client_files_get(files, path);
    struct kc_span text = {0};
    if (info && info->local)
        text = kc_toolkit_cached_text(files->toolkit, path, &info->digest);
    if (!info || (!build->fetching && !text.data && info->stamp.state == KC_FILE_REGULAR)) {
        build->fetching = true;
        build->asked_ms = kc_query_now_ms(query);
        return kc_client_files_read(files, path, true);
    }
    if (build->fetching && !info->local)
        build->stalled_ms += kc_query_now_ms(query) - build->asked_ms;
    build->fetching = false;

    struct kc_probe probe = {.path = info->path};
    struct kc_finding finding;
    int rc = record(build, query, read, info, &probe.finding);
    if (rc != KC_STEP_WAIT || (rc = number_for_worker(build, info, &finding)) < 0)
        return rc;
    if (!text.data)
        text = finding.state == KC_FILE_REGULAR ? kc_buffer_span(&files->bytes) : KC_SPAN("", 0);
    kc_compile_serve(&build->compile, &finding, text);
    tell_followers(build, &probe, text);
    return KC_STEP_WAIT;
}

static int serve_searches(struct build *build, struct kc_query *query)
{
    if (!build->fetching) {
        build->fetching = true;
        build->asked_ms = kc_query_now_ms(query);
        return kc_client_files_prefetch(&query->files, build->compile.wanted);
    }
    build->stalled_ms += kc_query_now_ms(query) - build->asked_ms;
    build->fetching = false;

    const struct kc_prefetched *prefetched = &query->files.prefetched;
    size_t count = kc_fields_count(kc_blob_span(build->compile.wanted), KC_TAG_SEARCH);
    KC_BUFFER(headers);
    for (size_t i = prefetched->count - count; i < prefetched->count; i++) {
        const struct kc_prefetched_search *search = kc_prefetched_at(prefetched, i);
        struct kc_finding finding;
        int rc = number_for_worker(
            build, &(struct kc_file_info){.stamp = search->stamp, .digest = search->digest},
            &finding);
        if (rc < 0)
            return rc;
        kc_put_number(&headers, KC_TAG_REACHED, search->reached);
        kc_compile_put_header(&headers, &finding, kc_buffer_span(&search->text));
    }
    kc_compile_answer(&build->compile, &headers);
    return 0;
}

/* WAIT if the build goes on. */
static int record_used(struct build *build, struct kc_query *query)
{
    struct kc_client_files *files = &query->files;
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer used = kc_buffer_move(&build->compile.used);
    struct kc_span uses = kc_buffer_span(&used);
    for (struct kc_prefetch_use use; kc_prefetch_next_use(&uses, &use);) {
        struct kc_probe probe;
        const struct kc_prefetched_search *search =
            kc_prefetched_use(&files->prefetched, use, &probe.path);
        if (!search)
            return kc_fail(KC_ECRASH, "the compiler's worker sent a malformed message");
        struct kc_file_info absent = {.stamp.state = KC_FILE_ABSENT, .path = probe.path};
        bool is_last = search->passed == search->reached;
        int rc = is_last ? kc_client_files_add_prefetched(files, probe.path, search) : 0;
        if (rc < 0)
            return rc;
        const struct kc_file_info *info =
            is_last ? kc_client_files_get(files, probe.path) : &absent;
        if ((rc = record(build, query, KC_SPAN("", 0), info, &probe.finding)) != KC_STEP_WAIT)
            return rc;
        tell_followers(build, &probe,
                       probe.finding.state == KC_FILE_REGULAR ? kc_buffer_span(&search->text)
                                                              : KC_SPAN("", 0));
    }
    return kc_buffer_check(&used);
}

static int take_failure(struct build *build, struct kc_query *query)
{
    const struct kc_compile *compile = &build->compile;
    if (compile->failure == KC_EBUILD)
        kc_precompile_release(KC_TAKE(build->pch.precompile));
    if (build->pch.in_use && !compile->lost && compile->failure != KC_ETIMEOUT) {
        kc_pch_use_fall_back(&build->pch, &build->builder.pending);
        return start_worker(build, query, NULL);
    }
    int rc = kc_fail(compile->failure, "%s", compile->failure_text ? compile->failure_text : "");
    query->transient = compile->lost;

    /* A worker that was cut short may have used files that are not in the trace. */
    bool is_traced = query->files.prefetched.count == 0 || rc == KC_EBUILD || rc == KC_EINVAL;
    return compile->lost || !is_traced ? rc
                                       : kc_pending_entry_fail(&build->builder.pending, query, rc);
}

static int take_artifact(struct build *build, struct kc_query *query)
{
    kc_precompile_release(KC_TAKE(build->pch.precompile));
    if (build->pch.unconfirmed > 0)
        return start_over(query);
    query->peer->user->counters.pch_used += build->pch.in_use;

    /* What a slow client added is no part of the cost to build again. */
    uint64_t cost_ms = kc_query_now_ms(query) - build->compile.started_ms;
    cost_ms -= KC_MIN(build->stalled_ms, cost_ms);
    struct kc_blob *artifact = build->compile.artifact;
    int rc = kc_pending_entry_finish(&build->builder.pending, query, artifact,
                                     kc_blob_span(artifact), cost_ms);
    if (rc == KC_STEP_DONE)
        free_slot(build);
    return rc;
}

static int prepare(struct build *build, struct kc_query *query)
{
    struct kc_pending_entry *pending = &build->builder.pending;
    if (pending->entry->builder.queued) {
        pending->entry->builder.queued = false;
        pending->entry->builder.queued_ms = kc_query_now_ms(query) - pending->started_ms;
        pending->started_ms = build->asked_ms = kc_query_now_ms(query);
        build->builder.status = "building";
    }
    struct kc_pch_job pch;
    int rc = kc_pch_use_choose(&build->pch, query, pending, &pch);
    return rc <= KC_STEP_WAIT ? rc : start_worker(build, query, rc == KC_STEP_DONE ? &pch : NULL);
}

static int step(struct kc_builder *builder, struct kc_query *query)
{
    struct build *build = OF_BUILDER(builder);
    if (build->slot.state == KC_SLOT_QUEUED)
        return KC_STEP_WAIT;
    if (!build->started)
        return prepare(build, query);

    /* The client searches while the paths that were used so far are recorded. */
    struct kc_compile *compile = &build->compile;
    bool prefetches =
        !compile->failure && kc_get(kc_blob_span(compile->wanted), KC_TAG_SEARCH).data;
    int rc = prefetches ? serve_searches(build, query) : 0;
    if (rc < 0 || (rc = record_used(build, query)) != KC_STEP_WAIT || prefetches)
        return rc;
    if (compile->failure)
        return take_failure(build, query);
    if (compile->artifact)
        return take_artifact(build, query);
    return compile->wanted ? serve_header(build, query) : KC_STEP_WAIT;
}

/* A worker that waits long for its client loses its slot, and other users stop following it. */
static void tick(struct kc_builder *builder, const struct kc_query *query)
{
    struct build *build = OF_BUILDER(builder);
    kc_compile_tick(&build->compile);
    uint64_t stalled_ms = build->stalled_ms;
    if (query->files.question)
        stalled_ms += kc_query_now_ms(query) - build->asked_ms;
    if (stalled_ms > STALL_MS) {
        builder->pending.entry->builder.stalled = true;
        kc_precompile_cancel(KC_TAKE(build->pch.precompile));
        kc_scheduler_stall(build->scheduler, &build->slot);
    }
}

static void free_build(struct kc_builder *builder)
{
    free_slot(OF_BUILDER(builder));
    free(OF_BUILDER(builder));
}

int kc_worker_build_start(struct kc_builder **out, struct kc_query *query)
{
    static const struct kc_builder_type type = {step, tick, free_build};
    KC_CLEANUP(kc_freep) struct build *build = malloc(sizeof(*build));
    if (!build)
        return kc_fail_memory();
    *build = (struct build){.builder = {.type = &type, .status = "queued"},
                            .scheduler = &query->services->scheduler};
    int rc =
        kc_pending_entry_init(&build->builder.pending, query, KC_EVERYONE, KC_PUBLISHER_DAEMON);
    if (rc < 0)
        return rc;
    build->builder.pending.entry->builder.queued = true;
    kc_pch_use_init(&build->pch, query);
    kc_scheduler_enqueue(build->scheduler, &build->slot, query->peer->user, query->background,
                         &query->waiter);
    if (build->slot.state == KC_SLOT_QUEUED)
        kc_precompiler_yield(&query->services->precompiler, &build->pch.key);
    *out = &KC_TAKE(build)->builder;
    return 0;
}
