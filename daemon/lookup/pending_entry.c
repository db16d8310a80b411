#include "daemon/lookup/pending_entry.h"

#include "daemon/cache/transfer.h"

int kc_pending_entry_init(struct kc_pending_entry *pending, const struct kc_query *query,
                          int64_t owner, int64_t publisher)
{
    struct kc_record record = {
        .request = query->request, .owner = owner, .publisher = publisher, .kind = query->kind};
    kc_query_label_toolchain(query, record.toolchain);
    struct kc_entry *entry = kc_entry_new(&record);
    if (!entry)
        return kc_fail_memory();
    entry->builder.uid = query->peer->user->uid;
    entry->builder.pid = query->peer->pid;
    entry->builder.background = query->background;
    entry->builder.speculative = query->speculative;
    kc_family_add(query->family, entry);
    *pending = (struct kc_pending_entry){.family = kc_family_retain(query->family),
                                         .entry = entry,
                                         .started_ms = kc_query_now_ms(query)};
    return 0;
}

void kc_pending_entry_deinit(struct kc_pending_entry *pending)
{
    if (pending->entry->state == KC_ENTRY_BUILDING && !pending->entry->saving) {
        kc_family_remove(pending->entry, KC_ENTRY_GONE);
        kc_waiters_wake(&pending->family->waiters);
    }
    kc_numbering_deinit(&pending->numbering);
    kc_entry_unref(pending->entry);
    kc_family_release(pending->family);
}

int kc_pending_entry_add(struct kc_pending_entry *pending, const struct kc_file_info *info,
                         struct kc_finding *out)
{
    if (++pending->probes > KC_MAX_PROBES)
        return kc_fail(KC_ELIMIT, "the paths that the build looks at are past the limit of %d",
                       KC_MAX_PROBES);
    if (pending->entry->trace.size > KC_MAX_TRACE_BYTES)
        return kc_fail(KC_ELIMIT, "the paths that the build looks at are past the limit of %zu MiB",
                       KC_MAX_TRACE_BYTES >> 20);
    int rc = kc_numbering_find(&pending->numbering, info, out);
    if (rc < 0)
        return rc;
    kc_trace_append(&pending->entry->trace, &(struct kc_probe){*out, info->path});
    return kc_buffer_check(&pending->entry->trace);
}

int kc_pending_entry_finish(struct kc_pending_entry *pending, const struct kc_query *query,
                            struct kc_blob *message, struct kc_span artifact, uint64_t cost_ms)
{
    pending->entry->record.cost_ms = cost_ms;
    int rc = kc_spec_check_artifact(&query->spec, artifact);
    if (rc == 0)
        rc = kc_transfer_save(pending->family, pending->entry, message, artifact, query->peer->user,
                              query->spec.name, query->spec.arch.name);
    return rc < 0 ? kc_pending_entry_fail(pending, query, rc) : KC_STEP_DONE;
}

/* A failure reaches those who wait now, and is not kept. */
int kc_pending_entry_fail(struct kc_pending_entry *pending, const struct kc_query *query, int rc)
{
    struct kc_entry *entry = pending->entry;
    entry->failure = rc;
    entry->failure_text = strdup(kc_error_text(rc));
    entry->record.cost_ms = kc_query_now_ms(query) - pending->started_ms;
    kc_family_remove(entry, KC_ENTRY_FAILED);
    kc_waiters_wake(&pending->family->waiters);
    return kc_fail(rc, "%s", entry->failure_text ? entry->failure_text : "");
}
