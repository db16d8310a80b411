/* Asking the history why a lookup missed: for EXPLAIN, and to record it with each build. */
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "daemon/lookup/reasons.h"
#include "daemon/lookup/steps.h"

struct kc_explanation {
    struct kc_store_job job;
    struct kc_lookup *lookup; /* that waits for it, or NULL */
    struct kc_user *builder;  /* NULL if nothing was built */
    struct kc_blob *message;
    struct kc_spec spec;
    char toolchain[KC_TOOLCHAIN_LABEL_BYTES];
    struct kc_past_build build;
    struct kc_buffer reason; /* known from the start if a file differs */
    enum kc_cause cause;
};

#define OF_JOB(pointer) KC_CONTAINER(pointer, struct kc_explanation, job)

/* The real folder is not known later, and the fixed one says nothing. */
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
    KC_BUFFER(outline);
    kc_outline_spec(&outline, &explanation->spec, explanation->toolchain);
    build.outline = kc_buffer_span(&outline);
    build.source = kc_digest_of(explanation->spec.source);
    if (explanation->reason.size == 0)
        explanation->cause =
            kc_reason_for(&explanation->reason, &build,
                          kc_db_find_history(db, &build, &earlier) ? &earlier : NULL);
    kc_db_settle(db);
    build.cause = kc_cause_name(explanation->cause);
    build.reason = without_fixed_folder(kc_buffer_text(&explanation->reason));
    if (explanation->builder)
        kc_db_add_history(db, &build);
}

static void explain_cb(struct kc_store_job *job)
{
    struct kc_explanation *explanation = OF_JOB(job);
    struct kc_lookup *lookup = explanation->lookup;
    if (explanation->builder)
        explanation->builder->counters.misses[explanation->cause]++;
    if (lookup) {
        lookup->explanation = NULL;
        kc_buffer_append(&lookup->mismatch, kc_buffer_span(&explanation->reason));
        kc_lookup_resume(lookup);
    }
    kc_buffer_deinit(&explanation->reason);
    kc_blob_unref(explanation->message);
    free(explanation);
}

static struct kc_explanation *explanation_new(const struct kc_lookup *lookup)
{
    struct kc_explanation *explanation = malloc(sizeof(*explanation));
    if (!explanation)
        return NULL;
    *explanation = (struct kc_explanation){.job = {.run = explain, .done = explain_cb},
                                           .message = kc_blob_ref(lookup->message),
                                           .spec = lookup->spec,
                                           .build = {.uid = lookup->peer->user->uid,
                                                     .name = kc_path_base(lookup->spec.name),
                                                     .request = lookup->family->request},
                                           .cause = KC_CAUSE_HEADER};
    kc_lookup_label_toolchain(lookup, explanation->toolchain);
    kc_buffer_append(&explanation->reason, kc_buffer_span(&lookup->mismatch));
    return explanation;
}

int kc_explanation_give(struct kc_lookup *lookup)
{
    if (lookup->mismatch.size > 0)
        return kc_fail(KC_ENOENT, "%s", lookup->mismatch.data);
    if (lookup->explanation)
        return 0;
    if (lookup->mismatch.failed || !(lookup->explanation = explanation_new(lookup)))
        return kc_fail_memory();
    lookup->explanation->lookup = lookup;
    kc_store_write(lookup->builds->catalog->store, &lookup->explanation->job);
    return 0;
}

void kc_explanation_record(const struct kc_lookup *lookup, uint64_t cost_ms, bool failed)
{
    struct kc_user *user = lookup->peer->user;
    user->counters.builds++;
    user->counters.failures += failed;
    struct kc_explanation *explanation = explanation_new(lookup);
    if (!explanation)
        return;
    explanation->builder = user;
    explanation->build.cost_ms = cost_ms;
    explanation->build.failed = failed;
    kc_store_write(lookup->builds->catalog->store, &explanation->job);
}

void kc_explanation_disown(struct kc_explanation *explanation)
{
    if (explanation)
        explanation->lookup = NULL;
}
