#include "client/lib/files/standard_headers.h"

#include "common/base/cleanup.h"

/* The files of standard/, by a name for each. */
#define FILES(X)                                                                                   \
    X(algorithm, "algorithm")                                                                      \
    X(complex, "complex")                                                                          \
    X(float, "float.h")                                                                            \
    X(inttypes, "inttypes.h")                                                                      \
    X(limits, "limits.h")                                                                          \
    X(math, "math.h")                                                                              \
    X(stddef, "stddef.h")                                                                          \
    X(stdint, "stdint.h")                                                                          \
    X(stdio, "stdio.h")                                                                            \
    X(stdlib, "stdlib.h")                                                                          \
    X(string, "string.h")                                                                          \
    X(time, "time.h")                                                                              \
    X(types, "sys/types.h")

#define EMBED(symbol, file)                                                                        \
    __asm__(".pushsection .rodata\n"                                                               \
            "kc_standard_" #symbol ": .incbin \"client/lib/files/standard/" file "\"\n"            \
            ".byte 0\n"                                                                            \
            ".popsection");                                                                        \
    extern const char kc_standard_##symbol[] __attribute__((visibility("hidden")));
FILES(EMBED)

#define FILE_ROW(symbol, file) {file, kc_standard_##symbol},
#define SAME_AS(name, other) {name, "#include \"" other "\"\n"},
#define BUILT_IN(name) SAME_AS(name, "stddef.h")
#define FROM_C(name) SAME_AS("c" name, name ".h")
#define FROM_CCCL(name)                                                                            \
    {name, "#include <cuda/std/" name ">\nnamespace std { using namespace ::cuda::std; }\n"},

static const struct {
    const char *name;
    const char *text;
} headers[] = {
    /* clang-format off */
    FILES(FILE_ROW)
    BUILT_IN("assert.h") BUILT_IN("stdbool.h") BUILT_IN("stdalign.h") BUILT_IN("iso646.h")
    BUILT_IN("initializer_list") BUILT_IN("new") SAME_AS("memory.h", "string.h")
    FROM_C("assert") FROM_C("float") FROM_C("inttypes") FROM_C("iso646") FROM_C("limits")
    FROM_C("math") FROM_C("stdbool") FROM_C("stddef") FROM_C("stdint") FROM_C("stdio")
    FROM_C("stdlib") FROM_C("string") FROM_C("time")
    FROM_CCCL("array") FROM_CCCL("bit") FROM_CCCL("concepts") FROM_CCCL("functional")
    FROM_CCCL("iterator") FROM_CCCL("limits") FROM_CCCL("numbers") FROM_CCCL("numeric")
    FROM_CCCL("optional") FROM_CCCL("ratio") FROM_CCCL("span") FROM_CCCL("tuple")
    FROM_CCCL("type_traits") FROM_CCCL("utility") FROM_CCCL("variant")
    /* clang-format on */
};

size_t kc_standard_header_find(struct kc_span *text, const char *name)
{
    for (size_t i = 0; i < KC_COUNT(headers); i++) {
        if (strcmp(name, headers[i].name) == 0) {
            *text = kc_span_text(headers[i].text);
            return i + 1;
        }
    }
    return 0;
}
