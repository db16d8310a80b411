#include "client/lib/base/audit_list.h"

void kc_audit_list_remove(struct kc_words *out, const char *const *environment)
{
    KC_STRINGS_EACH (variable, environment) {
        const char *list = kc_text_after(variable, "LD_AUDIT=");
        if (!list) {
            kc_words_add(out, kc_span_text(variable));
            continue;
        }
        KC_WORDS(items);
        KC_BUFFER(others);
        kc_words_split(&items, list, ":");
        KC_WORDS_EACH (item, &items)
            if (!kc_audit_list_find(item).data)
                kc_buffer_printf(&others, ":%s", item);
        if (others.size > 0)
            kc_words_printf(out, "LD_AUDIT=%s", others.data + 1);
        out->failed |= items.failed || others.failed;
    }
}
