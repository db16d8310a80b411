#include "client/lib/nvrtc/diagnosis.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "common/fs/paths.h"

/* Later errors mostly follow from the first, so that one is judged. */
struct first_error {
    struct kc_span line;
    struct kc_span text;   /* what follows "error" */
    struct kc_span quoted; /* the source line that is shown below it; NVRTC 11 shows none */
};

/* Names that are undefined for want of a header, some of which nvcc includes unasked. */
static const struct known_name {
    const char *pattern;
    const char *header; /* or NULL */
    bool nvcc_may_know;
} known_names[] = {
    {"?(u)int*_t", "stdint.h", true},
    {"?(U)INT@(8|16|32|64|PTR|MAX)_@(MIN|MAX|C)", "stdint.h", true},
    {"SIZE_MAX", "stdint.h", true},
    {"?(U|S)@(CHAR|SHRT|INT|LONG|LLONG)_@(MIN|MAX|BIT)", "limits.h", true},
    {"@(INFINITY|NAN|HUGE_VAL?(F)|M_[A-Z12]*|float_t|double_t)", "math.h", true},
    {"@(uint|ushort|ulong|ssize_t|RAND_MAX|EXIT_*)", "stdlib.h", true},
    {"@(offsetof|nullptr_t)", "stddef.h", true},
    {"@(FLT|DBL)_*", "float.h", false},
    {"@(?(__)half?(2)|__@(float|half)2half*|__half2float)", "cuda_fp16.h", false},
    {"@(?(__)nv_bfloat16?(2)|__float2bfloat16*|__bfloat162float)", "cuda_bf16.h", false},
    {"@(alloca|fpclassify|isnormal|isgreater*|isless*|isunordered|FP_*|MAXFLOAT)", NULL, true},
    {"@(FILE|time_t|off_t|max_align_t|u_@(char|short|int*|long)|CLOCKS_PER_SEC)", NULL, true},
    {"@(cuda[A-Z]*|CUDA*|texture|surface)", NULL, true},
    {"@(__builtin_*|__[A-Z]*__|__?(u)int+([0-9])_t|__float128|_[A-Z]*)", NULL, true},
};

static const char *const plain_mistakes[] = {
    "is undefined",
    "expected a",
    "has no member",
    "has no field",
    "too few arguments",
    "too many arguments",
    "unrecognized token",
    "missing closing quote",
    "comment unclosed",
    "unrecognized preprocessing directive",
    "the #endif for this directive is missing",
    "has no storage class or type specifier",
    "explicit type is missing",
    "has already been declared",
    "has already been defined",
    "must be a modifiable lvalue",
    "expression must have",
    "cannot be assigned to",
    "cannot be used to initialize",
    "is incompatible with parameter",
    "no suitable conversion",
    "static assertion failed",
};

/* With one of these in the error or its source line, NVRTC may just lack a feature. */
static const char *const doubtful_texts[] = {"\"std", "constant value"};
static const char *const gnu_extensions[] = {
    "({", "typeof", "__asm", "__extension__", "?:", " ... ", "{.", "{ .", " .", "__builtin_"};

static bool contains(struct kc_span text, const char *word)
{
    return memmem(text.data, text.size, word, strlen(word)) != NULL;
}

static bool contains_any(struct kc_span text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (contains(text, words[i]))
            return true;
    return false;
}

static struct kc_span line_at(const char *text)
{
    return KC_SPAN(text, strcspn(text, "\n"));
}

static const char *after(struct kc_span line)
{
    return line.data + line.size + (line.data[line.size] == '\n');
}

static struct first_error find_error(const char *log)
{
    static const char *const marks[] = {": error", ": catastrophic error", ": fatal error",
                                        "; error", "ptxas error",          "ptxas fatal"};
    for (struct kc_span line; *log; log = after(line)) {
        line = line_at(log);
        for (size_t i = 0; i < KC_COUNT(marks) && line.data[0] != ' '; i++) {
            const char *mark = memmem(line.data, line.size, marks[i], strlen(marks[i]));
            if (!mark)
                continue;
            const char *next = after(line);
            return (struct first_error){line, line_at(mark + strlen(marks[i])),
                                        line_at(next[0] == ' ' ? next : "")};
        }
    }
    return (struct first_error){line_at(""), line_at(""), line_at("")};
}

/* A function whose first parameter has an unknown type is first mistaken for a variable. */
static struct first_error find_first_error(const char *log)
{
    struct first_error first = find_error(log);
    if (!contains(first.text, "does not apply here") && !contains(first.text, "incomplete type"))
        return first;
    struct kc_span place = KC_SPAN(first.line.data, (size_t)(first.text.data - first.line.data));
    for (struct first_error next = first;
         next.line.size >= place.size && memcmp(next.line.data, place.data, place.size) == 0;
         next = find_error(after(next.line)))
        if (contains(next.text, "is undefined"))
            return next;
    return first;
}

/* Copies what stands between `before` and `behind` in the text. */
static bool extract(char out[PATH_MAX], struct kc_span text, const char *before, const char *behind)
{
    const char *start = memmem(text.data, text.size, before, strlen(before));
    if (!start)
        return false;
    text = kc_span_skip(text, (size_t)(start - text.data) + strlen(before));
    const char *end = memmem(text.data, text.size, behind, strlen(behind));
    if (!end || end - text.data >= PATH_MAX)
        return false;
    snprintf(out, PATH_MAX, "%.*s", (int)(end - text.data), text.data);
    return true;
}

static bool find_missing_header(char name[PATH_MAX], const struct first_error *error)
{
    return extract(name, error->text, "cannot open source file \"", "\"") ||
           extract(name, error->text, "could not open source file \"", "\"") ||
           extract(name, error->text, ": ", ": No such file or directory");
}

static const struct known_name *find_undefined_name(const struct first_error *error)
{
    char name[PATH_MAX];
    if (extract(name, error->text, "identifier \"", "\" is undefined"))
        for (size_t i = 0; i < KC_COUNT(known_names); i++)
            if (fnmatch(known_names[i].pattern, name, FNM_EXTMATCH) == 0)
                return &known_names[i];
    return NULL;
}

static bool has_header(const char *folder, const char *name)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s/%s", folder, name);
    return access(kc_buffer_text(&path), R_OK) == 0;
}

static bool nvcc_may_find(const char *header, const char *nvcc)
{
    /* Only C++'s own headers go without a suffix. */
    if (!strchr(header, '.') || getenv("CPATH") || getenv("CPLUS_INCLUDE_PATH"))
        return true;

    bool found = false;
    KC_CLEANUP(globfree) glob_t system = {0};
    glob("/usr/{include,include/*-linux-gnu,include/c++/*,local/include,lib/gcc/*/*/include}",
         GLOB_BRACE, NULL, &system);
    for (size_t i = 0; i < system.gl_pathc; i++)
        found |= has_header(system.gl_pathv[i], header);

    static const char *const toolkit[] = {"include", "include/cccl"};
    for (size_t i = 0; nvcc && i < KC_COUNT(toolkit); i++) {
        KC_BUFFER(folder);
        kc_buffer_printf(&folder, "%.*s/../%s", (int)kc_path_folder_size(nvcc), nvcc, toolkit[i]);
        found |= has_header(kc_buffer_text(&folder), header);
    }
    return found;
}

static bool is_in_toolkit(const struct first_error *error, const struct kc_failed_build *build)
{
    KC_FIELDS_EACH (folder, build->toolkit_folders, KC_TAG_FOLDER)
        if (kc_text_after(error->line.data, folder.data))
            return true;
    return kc_text_after(error->line.data, KC_FIXED_TOOLKIT) ||
           kc_text_after(error->line.data, KC_FIXED_STANDARD);
}

bool kc_diagnose_needs_nvcc(const struct kc_failed_build *build, const char *nvcc)
{
    struct first_error error = find_first_error(build->log);
    if (kc_text_after(error.line.data, "ptxas") || contains(error.line, "__nv_name_map("))
        return false;
    if (contains(error.text, "save it as UTF-8") || contains(error.text, "holds a NUL byte") ||
        contains(error.text, "not a regular file"))
        return false;
    if (is_in_toolkit(&error, build))
        return true;

    char header[PATH_MAX];
    if (find_missing_header(header, &error))
        return nvcc_may_find(header, nvcc);

    /* Host code may use any name of the C library's, which NVRTC does not know. */
    if (contains(error.text, "is undefined") &&
        (strstr(build->log, "considered a host function") || strstr(build->log, "as a __host__")))
        return true;
    const struct known_name *name = find_undefined_name(&error);
    if (name)
        return name->nvcc_may_know;

    bool may_be_extension =
        error.quoted.size > 0
            ? contains_any(error.quoted, gnu_extensions, KC_COUNT(gnu_extensions))
            : contains(error.text, "expected an expression") ||
                  contains(error.text, "explicit type") || contains(error.text, "__asm");
    return may_be_extension || contains_any(error.text, doubtful_texts, KC_COUNT(doubtful_texts)) ||
           !contains_any(error.text, plain_mistakes, KC_COUNT(plain_mistakes));
}

static void hint_missing_header(struct kc_buffer *message, const struct kc_failed_build *build,
                                const char *header)
{
    static const struct {
        const char *pattern;
        const char *package;
    } packages[] = {{"@(cuda|cub|thrust|nv)/*", "nvidia-cuda-cccl"},
                    {"crt/*", "nvidia-cuda-crt (before CUDA 13, nvidia-cuda-nvcc)"},
                    {"curand*.h", "nvidia-curand"},
                    {"@(cuda*.h|cooperative_groups*|mma.h|vector_*.h|cuComplex.h|math_constants.h|"
                     "device_*.h)",
                     "nvidia-cuda-runtime"}};

    kc_buffer_printf(message, "note: %s is in none of these folders; add its own with -I:\n",
                     header);
    KC_FIELDS_EACH (folder, build->own_folders, KC_TAG_FOLDER)
        kc_buffer_printf(message, "    %s\n", folder.data);
    KC_FIELDS_EACH (folder, build->toolkit_folders, KC_TAG_FOLDER)
        kc_buffer_printf(message, "    %s\n", folder.data);
    for (size_t i = 0; i < KC_COUNT(packages); i++)
        if (fnmatch(packages[i].pattern, header, FNM_EXTMATCH) == 0)
            kc_buffer_printf(message, "note: NVIDIA's wheel %s has this header\n",
                             packages[i].package);
}

static void hint_architecture(struct kc_buffer *message, const struct kc_failed_build *build)
{
    static const struct {
        const char *instruction;
        const char *arch;
    } specific[] = {{"'wgmma", "sm_90a"}, {"'tcgen05", "sm_100a"}};

    char needed[PATH_MAX] = "";
    struct kc_span log = kc_span_text(build->log);
    for (size_t i = 0; i < KC_COUNT(specific); i++)
        if (contains(log, specific[i].instruction))
            snprintf(needed, sizeof(needed), "%s", specific[i].arch);
    if (!needed[0] && !extract(needed, log, "requires .target ", " or higher") &&
        contains(log, "not supported on .target") && build->arch.number <= 999)
        snprintf(needed, sizeof(needed), "sm_%ua", KC_MAX(build->arch.number, 90U));

    if (needed[0] && strcmp(needed, build->arch.name) != 0)
        kc_buffer_printf(message, "note: %s lacks this instruction; build with --arch %s%s\n",
                         build->arch.name, needed,
                         contains(log, "any known instruction") ? " and a newer NVRTC" : "");
}

void kc_diagnose_add_hints(struct kc_buffer *message, const struct kc_failed_build *build)
{
    struct first_error error = find_first_error(build->log);
    const struct known_name *name = find_undefined_name(&error);
    char text[PATH_MAX];

    if (kc_text_after(error.line.data, "ptxas"))
        hint_architecture(message, build);
    else if (find_missing_header(text, &error))
        hint_missing_header(message, build, text);
    else if (name && name->header)
        kc_buffer_printf(message, "note: add #include <%s>\n", name->header);
    else if (extract(text, error.text, "instance of function template \"", "\""))
        kc_buffer_printf(message, "note: give the template its arguments, as in --name '%s<...>'\n",
                         text);
    else if (contains(error.text, "requires separate compilation") ||
             contains(error.text, "device-side kernel launch"))
        kc_buffer_printf(message, "note: a kernel that launches another needs -rdc=true\n");
}
