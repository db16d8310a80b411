#include "daemon/nvrtc/precompile.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "common/base/error.h"
#include "daemon/base/log.h"
#include "daemon/nvrtc/compile.h"
#include "daemon/nvrtc/prelude.h"

#define SPARE_FACTOR 4
#define MOST_TEXT_BYTES ((size_t)32 << 20)

struct kc_precompile {
    struct kc_precompiler *precompiler;
    struct kc_user *user;
    struct kc_toolchain *toolchain;
    uint64_t toolkit_folders;
    struct kc_buffer spec;
    struct kc_digest key;
    bool fed;    /* the compile still holds it, and passes files on */
    bool wanted; /* by a second build */
    bool over;   /* it has ended, and waits only to be released */

    /* The compile's answers, a TEXT field for each probe, and how much of them is passed on. */
    struct kc_buffer trace, texts;
    size_t trace_cursor, texts_cursor;
    size_t text_bytes; /* of the files alone, however many paths were absent */

    struct kc_waiter waiter;
    struct kc_slot slot;
    struct kc_compile compile;
    int fd;
    struct kc_list waiters;
};

static void end(struct kc_precompile *precompile)
{
    struct kc_precompiler *precompiler = precompile->precompiler;
    if (precompiler->current == precompile)
        precompiler->current = NULL;
    precompile->over = true;
    kc_compile_deinit(&precompile->compile);
    kc_pch_cache_close(&precompiler->cache, kc_take_fd(&precompile->fd));
    kc_buffer_deinit(&precompile->spec);
    kc_buffer_deinit(&precompile->trace);
    kc_buffer_deinit(&precompile->texts);
    kc_toolchain_unref(KC_TAKE(precompile->toolchain));

    /* Those who are woken may release it, so it is not touched after. */
    struct kc_list waiters;
    kc_list_init(&waiters);
    kc_list_splice(&waiters, &precompile->waiters);
    bool fed = precompile->fed;
    kc_scheduler_leave(precompiler->scheduler, &precompile->slot);
    if (!fed)
        free(precompile);
    kc_waiters_wake(&waiters);
}

/* A failure is kept too, so that the same files are not tried at every miss. */
static void finish(struct kc_precompile *precompile, const char *trouble)
{
    enum {
        SEALS = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK
    };
    if (!trouble && fcntl(precompile->fd, F_ADD_SEALS, SEALS) < 0)
        trouble = "its file cannot be made read-only";
    if (trouble)
        kc_log(LOG_DEBUG, "no precompiled header for user %u: %s", precompile->user->uid, trouble);
    precompile->user->counters.pch_made += !trouble;
    precompile->user->unused_pchs++;
    kc_pch_cache_put(&precompile->precompiler->cache, &precompile->key, precompile->toolchain,
                     trouble ? -1 : kc_take_fd(&precompile->fd), precompile->compile.artifact,
                     KC_SPAN(precompile->trace.data, precompile->trace_cursor));
    end(precompile);
}

static int start_worker(struct kc_precompile *precompile)
{
    precompile->fd = memfd_create("kerncache-pch", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const struct kc_config *config = precompile->precompiler->config;
    if (precompile->fd < 0 || config->build_pch_memory == 0 || !kc_precompile_has_room(config))
        return KC_EIO; /* the configuration may have been reloaded */
    return kc_compile_start(
        &precompile->compile, precompile->toolchain, precompile->user,
        kc_buffer_span(&precompile->spec), precompile->toolkit_folders,
        &(struct kc_pch_job){.fd = precompile->fd, .room_bytes = config->build_pch_memory},
        &precompile->waiter);
}

/* Both workers read the same lines first, so they ask the same questions in the same order. */
static void serve_header(struct kc_precompile *precompile)
{
    struct kc_span trace =
        kc_span_skip(kc_buffer_span(&precompile->trace), precompile->trace_cursor);
    struct kc_span texts =
        kc_span_skip(kc_buffer_span(&precompile->texts), precompile->texts_cursor);
    struct kc_probe probe;
    if (!kc_trace_next(&trace, &probe)) {
        if (!precompile->fed)
            end(precompile);
        return;
    }
    struct kc_span text = kc_field_seek(&texts, KC_TAG_TEXT);
    precompile->trace_cursor = precompile->trace.size - trace.size;
    precompile->texts_cursor = precompile->texts.size - texts.size;

    if (!kc_span_equal(probe.path, kc_get(kc_blob_span(precompile->compile.wanted), KC_TAG_PATH)))
        finish(precompile, "by themselves, the includes read other files");
    else if (kc_prelude_is_unsafe_with(text))
        finish(precompile, "a header uses __BASE_FILE__ or #pragma pack");
    else
        kc_compile_serve(&precompile->compile, &probe.finding, text);
}

static void step(struct kc_waiter *waiter)
{
    struct kc_precompile *precompile = KC_CONTAINER(waiter, struct kc_precompile, waiter);
    const struct kc_compile *compile = &precompile->compile;
    if (precompile->slot.state != KC_SLOT_RUNNING)
        return;
    if (compile->lost || (precompile->fd < 0 && start_worker(precompile) < 0))
        end(precompile);
    else if (compile->failure)
        finish(precompile, "the includes draw a diagnostic, or exceed a limit");
    else if (compile->artifact)
        finish(precompile, NULL);
    else if (compile->wanted)
        serve_header(precompile);
}

static void enqueue(struct kc_precompile *precompile)
{
    kc_scheduler_enqueue(precompile->precompiler->scheduler, &precompile->slot, precompile->user,
                         true, &precompile->waiter);
}

struct kc_precompile *kc_precompile_new(struct kc_precompiler *precompiler, struct kc_user *user,
                                        struct kc_toolchain *toolchain, uint64_t toolkit_folders,
                                        const struct kc_digest *key, struct kc_buffer *prelude_spec)
{
    struct kc_precompile *precompile = malloc(sizeof(*precompile));
    if (!precompile)
        return NULL;
    *precompile = (struct kc_precompile){
        .precompiler = precompiler,
        .user = user,
        .toolchain = kc_toolchain_ref(toolchain),
        .toolkit_folders = toolkit_folders,
        .key = *key,
        .fed = true,
        .waiter.wake = step,
        .fd = -1,
    };
    precompile->spec = kc_buffer_move(prelude_spec);
    kc_list_init(&precompile->waiters);
    return precompile;
}

void kc_precompile_feed(struct kc_precompile *precompile, const struct kc_probe *probe,
                        struct kc_span text)
{
    if (!precompile || precompile->over)
        return;
    bool fits = precompile->trace.size + precompile->texts.size + text.size <= MOST_TEXT_BYTES;
    if (fits) {
        kc_trace_append(&precompile->trace, probe);
        kc_put(&precompile->texts, KC_TAG_TEXT, text);
        precompile->text_bytes += text.size;
    }
    struct kc_precompiler *precompiler = precompile->precompiler;
    bool is_due =
        precompile->spec.size + precompile->text_bytes >= precompiler->config->build_pch_min_text;
    bool is_refused =
        is_due && precompiler->current != precompile &&
        (precompiler->current ||
         !kc_pch_cache_admits(&precompiler->cache, precompile->user, &precompile->key));
    if (!fits || is_refused || precompile->trace.failed || precompile->texts.failed) {
        end(precompile);
    } else if (precompiler->current == precompile) {
        step(&precompile->waiter);
    } else if (is_due) {
        precompiler->current = precompile;
        /* Beside the compile only with cores to spare, or it would slow that down. */
        if (precompiler->scheduler->running * SPARE_FACTOR <= precompiler->scheduler->jobs)
            enqueue(precompile);
    }
}

void kc_precompile_release(struct kc_precompile *precompile)
{
    if (!precompile)
        return;
    precompile->fed = false;
    if (precompile->precompiler->current != precompile)
        end(precompile);
    else if (precompile->slot.state == KC_SLOT_NONE)
        enqueue(precompile);
    else
        step(&precompile->waiter);
}

void kc_precompile_cancel(struct kc_precompile *precompile)
{
    if (!precompile)
        return;
    precompile->fed = false;
    end(precompile);
}

struct kc_list *kc_precompiler_want(struct kc_precompiler *precompiler, const struct kc_digest *key,
                                    bool background)
{
    struct kc_precompile *precompile = precompiler->current;
    if (!precompile || !kc_digest_equal(&precompile->key, key))
        return NULL;
    if (precompile->slot.state == KC_SLOT_NONE)
        return NULL;
    if (!precompile->wanted)
        kc_scheduler_promote(&precompile->slot, background);
    precompile->wanted = true;
    bool is_half_made = precompile->texts_cursor > precompile->texts.size / 2;
    return is_half_made && !precompile->fed ? &precompile->waiters : NULL;
}

void kc_precompiler_yield(struct kc_precompiler *precompiler, const struct kc_digest *key)
{
    struct kc_precompile *precompile = precompiler->current;
    if (precompile && precompile->slot.state == KC_SLOT_RUNNING && !precompile->wanted &&
        !kc_digest_equal(&precompile->key, key))
        end(precompile);
}

void kc_precompiler_tick(struct kc_precompiler *precompiler)
{
    kc_pch_cache_trim(&precompiler->cache);
    if (!precompiler->current)
        return;
    kc_compile_tick(&precompiler->current->compile);
    step(&precompiler->current->waiter);
}

void kc_precompiler_stop(struct kc_precompiler *precompiler)
{
    if (precompiler->current)
        end(precompiler->current);
    kc_pch_cache_deinit(&precompiler->cache);
}
