#include "client/cli/warm/recipe.h"

#include <stdio.h>

#include "client/cli/warm/triton.h"
#include "client/lib/core/result.h"
#include "common/base/error.h"

static int find(struct kc_task *task, const struct kc_warming *warming, enum kc_kind kind)
{
    KC_JSON_MEMBER(name, task->entry, "name");
    KC_JSON_MEMBER(recipe, task->entry, "recipe");
    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    int rc = kc_request_new_recipe(&request, name.data, recipe.data, recipe.size);
    const json_t *folders = json_object_get(task->entry, "folders");
    for (size_t i = 0; i < json_array_size(folders) && rc == 0; i++) {
        KC_JSON_MEMBER(fixed_name, json_array_get(folders, i), "name");
        KC_JSON_MEMBER(folder, json_array_get(folders, i), "folder");
        rc = kc_request_add_folder(request, fixed_name.data, folder.data);
    }
    if (rc < 0)
        return rc;
    request->stamp_cache = warming->check;
    request->counts_as = kind;
    request->background = true;

    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    rc = kc_explain(request, &result);
    if (rc < 0)
        return rc;
    snprintf(task->key, sizeof(task->key), "%s", kc_result_key(result));
    task->was_fetched |= kc_result_outcome(result) == KC_OUTCOME_FETCHED;
    return 0;
}

static int check_arch(const json_t *entry)
{
    const json_t *triton = json_object_get(entry, "triton");
    const char *name = json_string_value(json_object_get(entry, "arch"));
    json_int_t recorded = json_integer_value(json_object_get(triton, "capability"));
    struct kc_arch arch;
    if (triton && name && kc_arch_parse(&arch, name) == 0 && arch.number != recorded)
        return kc_fail(KC_CANNOT_WARM,
                       "Triton made its IR for sm_%" JSON_INTEGER_FORMAT
                       "; record the job on the other GPU too",
                       recorded);
    return 0;
}

int kc_task_warm_recipe(struct kc_task *task, const struct kc_warming *warming)
{
    KC_JSON_MEMBER(kind_name, task->entry, "kind");
    enum kc_kind kind = KC_KIND_COMMAND;
    kc_kind_parse(&kind, kc_buffer_text(&kind_name));
    int rc = check_arch(task->entry);
    if (rc < 0 || (rc = find(task, warming, kind)) != KC_ENOENT)
        return rc;
    if (kind == KC_KIND_REPAIR)
        return kc_fail(rc, "the cache lacks this repair, which `kerncache repair` makes");
    if (kc_kind_is_value(kind))
        return kc_fail(KC_CANNOT_WARM, "the cache lacks this %s, which only its job can make",
                       kind == KC_KIND_GRAPH ? "graph" : "tuning result");
    if (json_object_get(task->entry, "triton"))
        return warming->check ? rc : kc_task_build_triton(task, warming);
    return kc_fail(rc, "%s, and only its own program can build it", kc_error_message());
}
