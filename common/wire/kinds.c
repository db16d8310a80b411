#include "common/wire/kinds.h"

#include <string.h>

static const char *const names[KC_KIND_COUNT] = {
    [KC_KIND_NVRTC] = "nvrtc",   [KC_KIND_EXTENSION] = "extension", [KC_KIND_COMMAND] = "command",
    [KC_KIND_TRITON] = "triton", [KC_KIND_GRAPH] = "graph",         [KC_KIND_TUNING] = "tuning",
    [KC_KIND_REPAIR] = "repair"};

const char *kc_kind_name(enum kc_kind kind)
{
    return names[kind];
}

bool kc_kind_parse(enum kc_kind *out, const char *name)
{
    for (enum kc_kind kind = 0; kind < KC_KIND_COUNT; kind++) {
        if (strcmp(names[kind], name) == 0) {
            *out = kind;
            return true;
        }
    }
    return false;
}

enum kc_kind kc_kind_of(const char *name, bool is_by_nvrtc, const char *entry_name)
{
    enum kc_kind kind;
    if (kc_kind_parse(&kind, name))
        return kind;
    if (is_by_nvrtc)
        return KC_KIND_NVRTC;
    const char *suffix = strrchr(entry_name, '.');
    return suffix && (strcmp(suffix, ".so") == 0 || strcmp(suffix, ".o") == 0 ||
                      strcmp(suffix, ".gch") == 0)
               ? KC_KIND_EXTENSION
               : KC_KIND_COMMAND;
}
