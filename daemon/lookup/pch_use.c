/*
 * Starting a compile from a precompiled header. Its trace is matched like an entry's, and becomes
 * the start of the new one. Whatever goes wrong after that, a plain compile has the last word.
 */
#include "common/base/error.h"
#include "daemon/base/log.h"
#include "daemon/lookup/steps.h"
#include "daemon/nvrtc/precompile.h"
#include "daemon/nvrtc/prelude.h"

void kc_head_start_plan(struct kc_lookup *lookup)
{
    struct kc_head_start *start = &lookup->head_start;
    const struct kc_config *config = lookup->builds->config;
    if (lookup->plain || config->build_pch_memory == 0 ||
        !kc_get_number(kc_buffer_span(&lookup->toolchain->ready), KC_TAG_PCH))
        return;
    if (kc_prelude_spec(&start->prelude, &lookup->spec))
        start->key = kc_shelf_key(lookup->peer->user, lookup->toolchain, lookup->toolkit_folders,
                                  kc_buffer_span(&start->prelude));
    else
        kc_buffer_deinit(&start->prelude);
}

void kc_head_start_deinit(struct kc_head_start *start)
{
    struct kc_precompile *precompile = start->precompile;
    kc_buffer_deinit(&start->prelude);
    *start = (struct kc_head_start){0};
    kc_precompile_cancel(precompile);
}

static int start_worker(struct kc_lookup *lookup, const struct kc_pch_order *pch)
{
    lookup->head_start.in_use = pch != NULL;
    lookup->fetching = false;
    lookup->stalled_ms = 0;
    return kc_compile_start(&lookup->compile, lookup->toolchain, lookup->builds->config,
                            lookup->spec.fields, lookup->toolkit_folders, pch, &lookup->waiter);
}

static void forget_comparison(struct kc_lookup *lookup)
{
    kc_numbering_deinit(&lookup->numbering);
    lookup->cursor = 0;
}

static int start_plain(struct kc_lookup *lookup, bool precompiles)
{
    forget_comparison(lookup);
    struct kc_head_start *start = &lookup->head_start;
    if (precompiles)
        start->precompile =
            kc_precompile_new(lookup->builds, lookup->peer->user, lookup->toolchain,
                              lookup->toolkit_folders, &start->key, &start->prelude);
    int rc = start_worker(lookup, NULL);
    return rc < 0 ? rc : kc_lookup_go(lookup, KC_LOOKUP_COMPILING);
}

static int start_from(struct kc_lookup *lookup, const struct kc_pch *pch)
{
    struct kc_span trace = kc_buffer_span(&pch->trace);
    kc_buffer_append(&lookup->entry->trace, trace);
    lookup->probes = kc_fields_count(trace, KC_TAG_PROBE);
    lookup->peer->user->unused_pchs = 0;
    struct kc_pch_order order = {.fd = pch->fd, .description = kc_blob_span(pch->description)};
    int rc = kc_buffer_check(&lookup->entry->trace);
    if (rc == 0)
        rc = start_worker(lookup, &order);
    return rc < 0 ? rc : kc_lookup_go(lookup, KC_LOOKUP_COMPILING);
}

int kc_lookup_prepare(struct kc_lookup *lookup)
{
    struct kc_builds *builds = lookup->builds;
    struct kc_head_start *start = &lookup->head_start;
    if (start->prelude.size == 0 || !kc_precompile_has_room(builds->config))
        return start_plain(lookup, false);
    struct kc_list *waiters = kc_precompile_want(builds, &start->key, lookup->background);
    if (waiters)
        return kc_lookup_wait(lookup, waiters);

    const struct kc_pch *pch = kc_shelf_find(&builds->shelf, &start->key, lookup->toolchain);
    if (!pch)
        return start_plain(lookup, true);
    if (start->serial != pch->serial)
        forget_comparison(lookup);
    start->serial = pch->serial;

    /* It is this user's own, so the client may see all of its trace. */
    struct kc_comparison comparison;
    int rc = kc_lookup_compare(lookup, kc_buffer_span(&pch->trace), true, &comparison);
    if (rc < 0 || comparison.verdict == KC_TRACE_OPEN)
        return rc;
    if (comparison.verdict == KC_TRACE_DIFFERS)
        return start_plain(lookup, true);
    return pch->fd < 0 ? start_plain(lookup, false) : start_from(lookup, pch);
}

int kc_head_start_retreat(struct kc_lookup *lookup)
{
    kc_log(LOG_DEBUG, "compiling again without the precompiled header");
    kc_compile_deinit(&lookup->compile);
    lookup->head_start.unconfirmed = lookup->entry->trace.size;
    return start_worker(lookup, NULL);
}

bool kc_head_start_covers(const struct kc_lookup *lookup)
{
    return lookup->head_start.unconfirmed > 0 ||
           (lookup->head_start.in_use &&
            kc_get_number(kc_blob_span(lookup->compile.wanted), KC_TAG_PCH));
}

bool kc_head_start_confirm(struct kc_lookup *lookup, const struct kc_sighting *sighting,
                           struct kc_finding *out)
{
    struct kc_head_start *start = &lookup->head_start;
    struct kc_span rest = kc_buffer_span(&lookup->entry->trace);
    struct kc_probe probe;
    bool found = false;
    if (start->in_use) {
        while (!found && kc_trace_next(&rest, &probe))
            found = kc_span_equal(probe.path, sighting->path);
    } else {
        rest = kc_span_skip(rest, rest.size - start->unconfirmed);
        found = kc_trace_next(&rest, &probe) && kc_span_equal(probe.path, sighting->path);
        start->unconfirmed = rest.size;
    }
    return found && kc_numbering_find(&lookup->numbering, sighting, out) == 0 &&
           memcmp(out, &probe.finding, sizeof(*out)) == 0;
}
