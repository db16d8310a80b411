#include "client/lib/api/recheck_source.h"

#include <stdio.h>

#include "client/lib/core/result.h"
#include "client/lib/nvrtc/own_worker.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

/* Only the daemon hashes files, so it is asked whether this NVRTC leads to the same entry. */
static bool leads_to_hit(struct kc_source *source)
{
    struct kc_call *call = &source->call;
    const struct kc_nvrtc_install *install = &source->nvrtc.install;
    struct kc_span hit = kc_buffer_span(&call->recheck.hit);
    char label[32];
    snprintf(label, sizeof(label), "nvrtc-%u.%u-", install->version / 1000,
             install->version % 1000 / 10);
    if (!kc_text_after(kc_get_text(hit, KC_TAG_TOOLCHAIN), label))
        return false;

    KC_BUFFER(tail);
    kc_put_number(&tail, KC_TAG_EXPLAIN, true);
    kc_own_nvrtc_put(&source->nvrtc, &tail);
    kc_folders_add(&call->folders, kc_path_base(KC_FIXED_LIBRARY),
                   kc_buffer_span(&install->library));
    kc_folders_add(&call->folders, kc_path_base(KC_FIXED_BUILTINS),
                   kc_buffer_span(&install->builtins));
    struct kc_message answer;
    bool is_same = kc_exchange_run(&call->exchange, KC_MSG_LOOKUP, kc_buffer_span(&call->message),
                                   kc_buffer_span(&tail), &answer) == 0 &&
                   kc_span_equal(kc_get(answer.body, KC_TAG_KEY), kc_get(hit, KC_TAG_KEY));
    kc_exchange_deinit(&call->exchange);
    return is_same;
}

static int find_daemons_nvrtc(struct kc_source *source)
{
    while (kc_own_nvrtc_find_usual(&source->nvrtc, true, 0) == 0)
        if (leads_to_hit(source))
            return 0;
    return kc_fail(KC_ETOOLCHAIN, "the daemon's NVRTC is not in the usual places here; name a "
                                  "copy of it with KERNCACHE_NVRTC");
}

int kc_recheck_source(struct kc_source *source, struct kc_result **out)
{
    struct kc_call *call = &source->call;
    int rc = call->uses_daemon_toolkit ? find_daemons_nvrtc(source) : 0;
    if (rc == 0)
        rc = kc_own_worker_build(source, KC_SPAN("", 0), out);
    if (rc == 0 || rc == KC_EBUILD || rc == KC_EINVAL || rc == KC_ECANCELED)
        return rc;
    kc_recheck_skip(call->request, kc_error_message());
    struct kc_span hit = kc_buffer_span(&call->recheck.hit);
    return kc_result_new(out, call, hit, hit);
}
