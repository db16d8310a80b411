#include "client/cli/commands/explain.h"

#include <sys/stat.h>

#include "client/cli/base/cli.h"
#include "client/cli/commands/explain_entry.h"
#include "client/cli/manifest/manifest.h"
#include "client/cli/warm/runner.h"
#include "client/lib/base/words.h"
#include "client/lib/core/record.h"
#include "client/lib/core/result.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

static bool is_hit(const json_t *verdict)
{
    return strcmp(kc_cli_text(verdict, "outcome").text, "hit") == 0;
}

/* Takes `verdict` over, and gives the exit status. */
static int print_verdict(json_t *verdict, bool json)
{
    json_auto_t *owned = verdict;
    const json_t *entries = json_object_get(owned, "entries");
    if (json) {
        kc_cli_print_json(owned);
    } else {
        for (size_t i = 0; i < (entries ? json_array_size(entries) : 1); i++) {
            const json_t *one = entries ? json_array_get(entries, i) : owned;
            fputs(kc_cli_text(one, "outcome").text, stdout);
            KC_STRINGS_EACH (key, KC_STRINGS("name", "reason", "note"))
                if (json_object_get(one, key))
                    printf(": %s", kc_cli_text(one, key).text);
            putchar('\n');
        }
    }
    return is_hit(owned) ? KC_EXIT_DONE : KC_EXIT_FAILED;
}

static int explain_manifest(const struct kc_request *request, const char *path, bool json)
{
    unsetenv(KC_RECORD_VARIABLE);
    KC_CLEANUP(kc_tasks_deinit) struct kc_tasks tasks = {0};
    json_auto_t *archs = request->arch.number ? json_pack("[s]", request->arch.name) : json_array();
    int rc = kc_tasks_add_manifest(&tasks, path, archs);
    if (rc == 0 && tasks.count == 0)
        rc = kc_fail(KC_EBUILD, "there is nothing to explain: no build has been recorded");
    if (rc < 0 ||
        (rc = kc_tasks_check(&tasks, (struct kc_warming){.nvrtc = request->nvrtc.data})) < 0)
        return kc_cli_exit(rc);

    json_t *entries = json_array();
    bool all_hit = true;
    for (const struct kc_task *task = tasks.items; task < tasks.items + tasks.count; task++) {
        json_t *entry = task->rc == 0 ? kc_verdict_hit(task->key)
                                      : kc_verdict_miss(kc_buffer_text(&task->problem));
        json_object_set_new(entry, "name", kc_cli_json_text(kc_buffer_text(&task->label)));
        json_array_append_new(entries, entry);
        all_hit &= task->rc == 0 || kc_task_is_uncached(task);
    }
    return print_verdict(
        json_pack("{ss so}", "outcome", all_hit ? "hit" : "miss", "entries", entries), json);
}

static bool has_compile_arguments(const struct kc_request *request)
{
    return request->arch.number || request->options.size || request->expressions.size ||
           request->nvrtc.size || request->output != KC_OUTPUT_CUBIN;
}

int kc_cli_explain_operand(const struct kc_request *request, const char *operand, bool json)
{
    struct stat status;
    bool is_file = stat(operand, &status) == 0 && !S_ISDIR(status.st_mode);
    if (is_file && kc_path_is_manifest(operand))
        return explain_manifest(request, operand, json);

    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    int rc = kc_explain(request, &result);
    if (rc == 0)
        return print_verdict(kc_verdict_hit(kc_result_key(result)), json);
    KC_BUFFER(reason);
    kc_buffer_append(&reason, kc_span_text(kc_error_message()));

    /* Where `compile` knows nothing of it, or cannot even ask, another kind of build may. */
    bool is_new = rc == KC_ENOENT && strcmp(kc_buffer_text(&reason), KC_REASON_NEW) == 0;
    bool is_for_compile = has_compile_arguments(request);
    json_t *verdict = NULL;
    bool is_source =
        is_file || strchr(operand, '/') || (is_for_compile && kc_word_matches(operand, "*.cu"));
    if (!is_source || kc_word_matches(operand, "*.so *.o"))
        verdict = kc_explain_name(kc_path_base(operand));
    else if (is_file && (is_new || (rc != KC_ENOENT && !is_for_compile)))
        verdict = kc_explain_source(request->path.data, is_new, is_for_compile);
    if (!verdict && rc == KC_ENOENT)
        verdict = kc_verdict_miss(kc_buffer_text(&reason));
    return verdict ? print_verdict(verdict, json)
                   : kc_cli_exit(kc_fail(rc, "%s", kc_buffer_text(&reason)));
}
