#include "daemon/lookup/explanation.h"

#include "common/fs/paths.h"
#include "daemon/lookup/outline.h"
#include "daemon/lookup/reasons.h"

#define MAX_FOLDERS_BYTES (16 << 10)

struct kc_explanation {
    struct kc_store_job job;
    bool answered;
    bool is_reuse;
    struct kc_waiter *waiter; /* NULL if nobody owns it */
    struct kc_user *builder;  /* NULL if nothing was built */
    struct kc_blob *message;
    struct kc_spec spec;
    char toolchain[KC_TOOLCHAIN_LABEL_BYTES];
    struct kc_past_build build;
    struct kc_buffer reason; /* known from the start if a file differs */
    enum kc_cause cause;
};

#define OF_JOB(pointer) KC_CONTAINER(pointer, struct kc_explanation, job)

/* The history cannot map a fixed folder back to the real one, so it shows neither. */
static const char *without_fixed_folder(const char *reason)
{
    const char *name = kc_text_after(reason, KC_FIXED_ROOT);
    const char *slash = name ? strchr(name, '/') : NULL;
    return slash ? slash + 1 : reason;
}

static void explain(struct kc_store_job *job, struct kc_db *db)
{
    struct kc_explanation *explanation = OF_JOB(job);
    struct kc_past_build build = explanation->build, earlier;
    struct kc_span folders = kc_get(kc_blob_span(explanation->message), KC_TAG_REAL_FOLDERS);
    bool has_folders = folders.size > 0 && folders.size < MAX_FOLDERS_BYTES;
    if (explanation->is_reuse && kc_db_find_own_history(db, &build, &earlier) && !earlier.failed &&
        !earlier.removed_ms && (!has_folders || kc_get(earlier.outline, KC_TAG_REAL_FOLDERS).data))
        return;
    kc_db_reset(db);

    KC_BUFFER(outline);
    kc_outline_spec(&outline, &explanation->spec, explanation->toolchain);
    if (has_folders)
        kc_put(&outline, KC_TAG_REAL_FOLDERS, folders);
    build.outline = kc_buffer_span(&outline);
    build.source = kc_outline_source(build.outline);
    if (explanation->reason.size == 0) {
        bool has_namesake = kc_db_holds_namesake(db, &build);
        explanation->cause =
            kc_reason_for(&explanation->reason, &build,
                          kc_db_find_history(db, &build, &earlier) ? &earlier : NULL, has_namesake);
    }
    kc_db_reset(db);
    build.cause = explanation->is_reuse ? KC_HISTORY_REUSED : kc_cause_name(explanation->cause);
    build.reason = without_fixed_folder(kc_buffer_text(&explanation->reason));
    if (explanation->builder || explanation->is_reuse)
        kc_db_add_history(db, &build);
}

void kc_explanation_free(struct kc_explanation *explanation)
{
    if (!explanation)
        return;
    explanation->waiter = NULL;
    if (!explanation->answered)
        return;
    kc_buffer_deinit(&explanation->reason);
    kc_blob_unref(explanation->message);
    free(explanation);
}

static void explain_cb(struct kc_store_job *job)
{
    struct kc_explanation *explanation = OF_JOB(job);
    explanation->answered = true;
    if (explanation->builder)
        explanation->builder->counters.misses[explanation->cause]++;
    if (explanation->waiter)
        kc_waiter_wake(explanation->waiter);
    else
        kc_explanation_free(explanation);
}

static struct kc_explanation *explanation_new(const struct kc_query *query)
{
    struct kc_explanation *explanation = malloc(sizeof(*explanation));
    if (!explanation)
        return NULL;
    *explanation = (struct kc_explanation){.job = {.run = explain, .done = explain_cb},
                                           .message = kc_blob_ref(query->message),
                                           .spec = query->spec,
                                           .build = {.uid = query->peer->user->uid,
                                                     .name = kc_path_base(query->spec.name),
                                                     .request = query->request},
                                           .cause = KC_CAUSE_HEADER};
    kc_query_label_toolchain(query, explanation->toolchain);
    return explanation;
}

struct kc_explanation *kc_explanation_ask(struct kc_query *query)
{
    struct kc_explanation *explanation = explanation_new(query);
    if (explanation) {
        explanation->waiter = &query->waiter;
        kc_store_write(query->services->catalog.store, &explanation->job);
    }
    return explanation;
}

const char *kc_explanation_reason(const struct kc_explanation *explanation)
{
    const char *reason = kc_buffer_text(&explanation->reason);
    if (!explanation->answered)
        return NULL;
    return explanation->builder ? without_fixed_folder(reason) : reason;
}

void kc_explanation_record_reuse(const struct kc_query *query)
{
    struct kc_explanation *explanation = explanation_new(query);
    if (!explanation)
        return;
    explanation->is_reuse = true;
    kc_buffer_append(&explanation->reason, kc_span_text("it was built elsewhere"));
    kc_store_write(query->services->catalog.store, &explanation->job);
}

struct kc_explanation *kc_explanation_record(struct kc_query *query, struct kc_span mismatch,
                                             const struct kc_entry *entry)
{
    struct kc_span fields = kc_query_fields(query);
    if (kc_artifact_is_refusal(kc_get(fields, KC_TAG_ARTIFACT)))
        return NULL;
    struct kc_user *user = query->peer->user;
    bool failed = entry->state == KC_ENTRY_FAILED;
    user->counters.kinds[query->kind].builds++;
    user->counters.failures += failed;
    user->counters.queued_ms += entry->builder.queued_ms;
    struct kc_explanation *explanation = explanation_new(query);
    if (!explanation)
        return NULL;
    kc_buffer_append(&explanation->reason, mismatch);
    if (kc_span_equal(mismatch, kc_span_text(KC_REASON_COMPILER)))
        explanation->cause = KC_CAUSE_TOOLCHAIN;
    /* A value's key is opaque, and may be stored any number of times. */
    if (kc_kind_is_value(query->kind)) {
        explanation->cause = KC_CAUSE_NEW;
        kc_buffer_append(&explanation->reason, kc_span_text("the program had none that fitted"));
    }
    explanation->builder = user;
    explanation->build.cost_ms = entry->record.cost_ms;
    explanation->build.queued_ms = entry->builder.queued_ms;
    explanation->build.failed = failed;
    explanation->waiter = kc_get(fields, KC_TAG_REASON).data ? &query->waiter : NULL;
    kc_store_write(query->services->catalog.store, &explanation->job);
    return explanation->waiter ? explanation : NULL;
}
