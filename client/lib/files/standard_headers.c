#include "client/lib/files/standard_headers.h"

#include "common/base/checksum.h"
#include "common/wire/protocol.h"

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

/* It stands for the time of change, so that the daemon tells two releases' texts apart. */
static int64_t checksum(struct kc_span text)
{
    uint64_t sum = 0;
    kc_checksum_add(&sum, text);
    return (int64_t)sum;
}

static bool find(const char *path, struct kc_stamp *stamp, struct kc_span *text)
{
    const char *name = kc_text_after(path, KC_FIXED_STANDARD "/");
    if (!name)
        return false;

    *stamp = (struct kc_stamp){.state = KC_FILE_ABSENT};
    *text = kc_span_text("");
    for (size_t i = 0; i < KC_COUNT(headers); i++) {
        if (strcmp(name, headers[i].name) != 0)
            continue;
        *text = kc_span_text(headers[i].text);
        *stamp = (struct kc_stamp){.state = KC_FILE_REGULAR,
                                   .settled = true,
                                   .device = UINT64_MAX,
                                   .inode = i + 1,
                                   .size = text->size,
                                   .mtime_ns = checksum(*text)};
    }
    return true;
}

bool kc_stand_in_stamp(struct kc_stamp *out, const char *path)
{
    struct kc_span text;
    return find(path, out, &text);
}

int kc_header_stamp(struct kc_stamp *out, const char *path)
{
    return kc_stand_in_stamp(out, path) ? 0 : kc_stamp_path(out, path);
}

int kc_header_read(struct kc_stamp *out, const char *path, kc_chunk_fn *consume, void *context)
{
    struct kc_span text;
    if (!find(path, out, &text))
        return kc_stamp_read(out, path, consume, context);
    return text.size > 0 ? consume(context, text) : 0;
}

int kc_header_load(struct kc_stamp *out, const char *path, struct kc_buffer *bytes)
{
    struct kc_span text;
    if (!find(path, out, &text))
        return kc_stamp_load(out, path, bytes, KC_MAX_HEADER_BYTES);
    kc_buffer_append(bytes, text);
    return kc_buffer_check(bytes);
}
