#include "daemon/lookup/pch_use.h"

#include "daemon/base/log.h"
#include "daemon/nvrtc/prelude.h"

void kc_pch_use_init(struct kc_pch_use *use, const struct kc_query *query)
{
    *use = (struct kc_pch_use){0};
    if (query->no_pch || query->services->config->build_pch_memory == 0 ||
        !kc_get_number(kc_buffer_span(&query->toolchain->ready), KC_TAG_PCH))
        return;
    if (kc_prelude_spec(&use->prelude, &query->spec))
        use->key = kc_pch_key(query->peer->user, query->toolchain, query->toolkit_folders,
                              kc_buffer_span(&use->prelude));
    else
        kc_buffer_deinit(&use->prelude);
}

void kc_pch_use_deinit(struct kc_pch_use *use)
{
    kc_buffer_deinit(&use->prelude);
    kc_matcher_deinit(&use->matcher);
    kc_precompile_cancel(KC_TAKE(use->precompile));
}

static int start_precompiling(struct kc_pch_use *use, struct kc_query *query)
{
    use->precompile =
        kc_precompile_new(&query->services->precompiler, query->peer->user, query->toolchain,
                          query->toolkit_folders, &use->key, &use->prelude);
    return KC_STEP_MISS;
}

static int adopt_trace(struct kc_pch_use *use, struct kc_pending_entry *pending,
                       struct kc_span trace)
{
    kc_buffer_append(&pending->entry->trace, trace);
    pending->probes = kc_fields_count(trace, KC_TAG_PROBE);
    pending->numbering = use->matcher.numbering;
    use->matcher.numbering = (struct kc_numbering){0};
    use->in_use = true;
    int rc = kc_buffer_check(&pending->entry->trace);
    return rc < 0 ? rc : KC_STEP_DONE;
}

int kc_pch_use_choose(struct kc_pch_use *use, struct kc_query *query,
                      struct kc_pending_entry *pending, struct kc_pch_job *out)
{
    struct kc_precompiler *precompiler = &query->services->precompiler;
    if (use->prelude.size == 0 || !kc_precompile_has_room(precompiler->config))
        return KC_STEP_MISS;
    struct kc_list *waiters = kc_precompiler_want(precompiler, &use->key, query->background);
    if (waiters)
        return kc_query_wait(query, waiters);

    const struct kc_pch *pch = kc_pch_cache_find(&precompiler->cache, &use->key, query->toolchain);
    if (!pch)
        return start_precompiling(use, query);
    if (use->serial != pch->serial)
        kc_matcher_deinit(&use->matcher);
    use->serial = pch->serial;

    /* It is this user's own, so the client may see all of its trace. */
    int rc = kc_matcher_step(&use->matcher, query, kc_buffer_span(&pch->trace), true);
    if (rc != KC_STEP_DONE)
        return rc == KC_STEP_MISS ? start_precompiling(use, query) : rc;
    if (pch->fd < 0)
        return KC_STEP_MISS;
    query->peer->user->unused_pchs = 0;
    *out = (struct kc_pch_job){.fd = pch->fd, .description = kc_blob_span(pch->description)};
    return adopt_trace(use, pending, kc_buffer_span(&pch->trace));
}

void kc_pch_use_fall_back(struct kc_pch_use *use, const struct kc_pending_entry *pending)
{
    kc_log(LOG_DEBUG, "compiling again without the precompiled header");
    use->in_use = false;
    use->unconfirmed = pending->entry->trace.size;
}

bool kc_pch_use_covers(const struct kc_pch_use *use, struct kc_span read)
{
    return use->unconfirmed > 0 || (use->in_use && kc_get_number(read, KC_TAG_PCH));
}

bool kc_pch_use_confirm(struct kc_pch_use *use, struct kc_pending_entry *pending,
                        const struct kc_file_info *info, struct kc_finding *out)
{
    struct kc_span rest = kc_buffer_span(&pending->entry->trace);
    struct kc_probe probe;
    bool found = false;
    if (use->in_use) {
        while (!found && kc_trace_next(&rest, &probe))
            found = kc_span_equal(probe.path, info->path);
    } else {
        rest = kc_span_skip(rest, rest.size - use->unconfirmed);
        found = kc_trace_next(&rest, &probe) && kc_span_equal(probe.path, info->path);
        use->unconfirmed = rest.size;
    }
    return found && kc_numbering_find(&pending->numbering, info, out) == 0 &&
           memcmp(out, &probe.finding, sizeof(*out)) == 0;
}
