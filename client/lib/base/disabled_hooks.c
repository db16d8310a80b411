#include "client/lib/base/disabled_hooks.h"

#include "common/base/cleanup.h"
#include "common/base/span.h"

#define SEPARATORS ", "

static unsigned hooks_named(struct kc_span word)
{
    /* In the order of enum kc_hook. */
    static const char *const names[] = {"torch",    "repair", "nvrtc",
                                        "commands", "triton", "inductor"};
    for (size_t i = 0; i < KC_COUNT(names); i++)
        if (kc_span_equal(word, kc_span_text(names[i])))
            return 1U << i;
    return kc_span_equal(word, kc_span_text("0")) ? 0 : KC_HOOK_ALL;
}

unsigned kc_disabled_hooks(void)
{
    unsigned hooks = 0;
    const char *rest = getenv("KERNCACHE_DISABLE");
    while (rest && *(rest += strspn(rest, SEPARATORS))) {
        struct kc_span word = KC_SPAN(rest, strcspn(rest, SEPARATORS));
        hooks |= hooks_named(word);
        rest += word.size;
    }
    return hooks;
}
