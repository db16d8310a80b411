/* The entry that a lookup builds. Others follow its trace as it grows. */
#include "common/base/error.h"
#include "daemon/cache/transfer.h"
#include "daemon/lookup/steps.h"

int kc_draft_begin(struct kc_lookup *lookup, int64_t owner)
{
    struct kc_record record = {.request = lookup->family->request, .owner = owner};
    kc_lookup_label_toolchain(lookup, record.toolchain);
    struct kc_entry *entry = kc_entry_new(&record);
    if (!entry)
        return kc_fail_memory();
    entry->builder.uid = lookup->peer->user->uid;
    entry->builder.pid = lookup->peer->pid;
    entry->builder.background = lookup->background;
    kc_family_add(lookup->family, entry);
    lookup->entry = entry;
    lookup->building = true;
    return 0;
}

int kc_draft_record(struct kc_lookup *lookup, const struct kc_sighting *sighting,
                    struct kc_finding *out)
{
    if (++lookup->probes > KC_MAX_PROBES)
        return kc_fail(KC_ELIMIT, "the paths that the build looks at are past the limit of %d",
                       KC_MAX_PROBES);
    if (lookup->entry->trace.size > KC_MAX_TRACE_BYTES)
        return kc_fail(KC_ELIMIT, "the paths that the build looks at are past the limit of %zu MiB",
                       KC_MAX_TRACE_BYTES >> 20);
    struct kc_probe probe = {.path = sighting->path};
    int rc = kc_numbering_find(&lookup->numbering, sighting, &probe.finding);
    if (rc < 0)
        return rc;
    kc_trace_append(&lookup->entry->trace, &probe);
    *out = probe.finding;
    return kc_buffer_check(&lookup->entry->trace);
}

static void free_slot(struct kc_lookup *lookup)
{
    kc_compile_deinit(&lookup->compile);
    kc_head_start_deinit(&lookup->head_start);
    kc_scheduler_leave(&lookup->builds->scheduler, &lookup->slot);
}

int kc_draft_finish(struct kc_lookup *lookup, struct kc_blob *artifact, uint64_t cost_ms)
{
    lookup->entry->record.cost_ms = cost_ms;
    int rc = kc_spec_check_artifact(&lookup->spec, kc_blob_span(artifact));
    if (rc == 0)
        rc = kc_transfer_save(lookup->family, lookup->entry, artifact, lookup->peer->user,
                              lookup->spec.name, lookup->spec.arch.name);
    if (rc < 0)
        return kc_draft_fail(lookup, rc, kc_error_message());
    kc_explanation_record(lookup, cost_ms, false);
    lookup->building = false;
    lookup->outcome = KC_OUTCOME_COMPILED;
    free_slot(lookup);
    return kc_lookup_go(lookup, KC_LOOKUP_DELIVERING);
}

/* A failure reaches those who wait now, and is not kept. */
int kc_draft_fail(struct kc_lookup *lookup, int rc, const char *text)
{
    struct kc_entry *entry = lookup->entry;
    entry->failure = rc;
    entry->failure_text = strdup(text);
    kc_explanation_record(lookup, uv_now(lookup->builds->loop) - lookup->state_ms, true);
    lookup->building = false;
    kc_family_remove(entry, KC_ENTRY_FAILED);
    kc_waiters_wake(&lookup->family->waiters);
    return kc_fail(rc, "%s", entry->failure_text ? entry->failure_text : "");
}

void kc_lookup_drop_entry(struct kc_lookup *lookup)
{
    if (!lookup->entry)
        return;
    if (lookup->building) {
        lookup->building = false;
        kc_family_remove(lookup->entry, KC_ENTRY_GONE);
        kc_waiters_wake(&lookup->family->waiters);
    }
    free_slot(lookup);
    kc_entry_unref(KC_TAKE(lookup->entry));
    kc_numbering_deinit(&lookup->numbering);
    lookup->witness.confirmed = false;
    lookup->cursor = lookup->probes = 0;
}
