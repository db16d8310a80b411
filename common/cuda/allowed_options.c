#include "common/cuda/allowed_options.h"

#include <ctype.h>

#include "common/base/error.h"
#include "common/wire/wire.h"

/* Names, without their dashes or a value, each between spaces. */

static const char nvrtc_options[] =
    " relocatable-device-code rdc device-c dc device-w dw extensible-whole-program ewp"
    " device-debug G generate-line-info lineinfo dopt Ofast-compile Ofc maxrregcount ftz prec-sqrt"
    " prec-div fmad use_fast_math extra-device-vectorization modify-stack-limit dlink-time-opt dlto"
    " gen-opt-lto jump-table-density jtd device-stack-protector no-cache frandom-seed define-macro"
    " undefine-macro include-path pre-include include no-source-include std builtin-move-forward"
    " builtin-initializer-list disable-warnings w Wreorder warning-as-error Werror restrict"
    " device-as-default-execution-space default-device device-int128 device-float128"
    " optimization-info opt-info display-error-number err-no no-display-error-number no-err-no"
    " diag-error diag-suppress diag-warn brief-diagnostics brief-diag split-compile minimal"
    " Wconversion fmax-errors fno-signed-zeros ffinite-math-only Wno-deprecated-gpu-targets ";

static const char ptxas_options[] =
    " verbose v opt-level O O0 O1 O2 O3 allow-expensive-optimizations def-load-cache dlcm"
    " def-store-cache dscm force-load-cache flcm force-store-cache fscm "
    "device-function-maxrregcount"
    " func-maxrregcount maxrregcount maxntid minnctapersm override-directive-values fmad"
    " register-usage-level regUsageLevel disable-optimizer-constants disable-optimizer-consts"
    " disable-warnings w warning-as-error Werror warn-on-double-precision-use warn-double-usage"
    " warn-on-local-memory-usage warn-lmem-usage warn-on-spills warn-spills"
    " suppress-stack-size-warning suppress-double-demote-warning suppress-debug-info"
    " suppress-async-bulk-multicast-advisory-warning dont-merge-basicblocks no-bb-merge"
    " return-at-end ret-end preserve-relocs position-independent-code pic sp-bounds-check ";

static const char file_options[] =
    " pch create-pch use-pch pch-dir pch-verbose pch-messages instantiate-templates-in-pch time"
    " fdevice-time-trace options-file optf output-file o input-as-string ias keep keep-dir ";

static const char arch_options[] = " gpu-architecture gpu-name arch ";

static bool is_listed(const char *list, struct kc_span word)
{
    size_t dashes = strspn(word.data, "-");
    if (dashes == 0 || dashes > 2 || dashes >= word.size)
        return false;
    struct kc_span name = KC_SPAN(word.data + dashes, 0);
    while (dashes + name.size < word.size && name.data[name.size] != '=' &&
           name.data[name.size] != ' ')
        name.size++;

    char spaced[64] = " ";
    if (name.size + 3 > sizeof(spaced) || memchr(name.data, '\0', name.size))
        return false;
    *(char *)mempcpy(spaced + 1, name.data, name.size) = ' ';
    return strstr(list, spaced) != NULL;
}

static int refuse(struct kc_span word, const char *tool)
{
    const char *reason = "is not known";
    if (is_listed(file_options, word))
        reason = "is refused, because it reads or writes files";
    else if (is_listed(arch_options, word))
        reason = "is refused, because it overrides the architecture";
    return kc_fail(KC_EINVAL, "the %s option '%.*s' %s", tool, (int)KC_MIN(word.size, (size_t)200),
                   word.data, reason);
}

/* A value that stands apart from its option, and cannot be the name of an input file. */
static bool is_number(struct kc_span word)
{
    for (size_t i = 0; i < word.size; i++)
        if (!isdigit((unsigned char)word.data[i]))
            return false;
    return true;
}

static int check_ptxas_words(const char *words)
{
    static const char separators[] = " \t\n\v\f\r,";
    while (*(words += strspn(words, separators))) {
        struct kc_span word = KC_SPAN(words, strcspn(words, separators));
        if (!is_listed(ptxas_options, word) && !is_number(word))
            return refuse(word, "ptxas");
        words += word.size;
    }
    return 0;
}

const char *kc_option_ptxas_words(const char *option)
{
    static const char *const spellings[] = {"-Xptxas", "--ptxas-options"};
    for (size_t i = 0; i < KC_COUNT(spellings); i++) {
        const char *rest = kc_text_after(option, spellings[i]);
        if (rest && (*rest == '=' || *rest == ' '))
            return rest + 1;
    }
    return NULL;
}

int kc_option_check(const char *option)
{
    if (option[0] == '-' && option[1] && strchr("DUI", option[1]))
        return 0;
    const char *words = kc_option_ptxas_words(option);
    if (words)
        return check_ptxas_words(words);
    struct kc_span word = kc_span_text(option);
    return is_listed(nvrtc_options, word) ? 0 : refuse(word, "compiler");
}

static bool any_is_listed(const char *list, struct kc_span fields)
{
    KC_FIELDS_EACH (option, fields, KC_TAG_OPTION)
        if (is_listed(list, option))
            return true;
    return false;
}

bool kc_options_want_debug_info(struct kc_span fields)
{
    return any_is_listed(" device-debug G generate-line-info lineinfo optimization-info opt-info ",
                         fields);
}

bool kc_options_want_ltoir(struct kc_span fields)
{
    return any_is_listed(" dlink-time-opt dlto ", fields);
}
