#include "client/cli/warm/kernel.h"

#include <stdio.h>

#include "client/lib/core/result.h"
#include "client/lib/nvrtc/source.h"
#include "common/base/error.h"

static int add_words(struct kc_request *request, const json_t *words,
                     int (*add)(struct kc_request *, const char *))
{
    int rc = 0;
    for (size_t i = 0; i < json_array_size(words) && rc == 0; i++) {
        KC_BUFFER(word);
        kc_json_get_bytes(&word, json_array_get(words, i));
        rc = word.failed ? kc_fail_memory() : add(request, kc_buffer_text(&word));
    }
    return rc;
}

static int add_headers(struct kc_request *request, const json_t *headers)
{
    int rc = 0;
    for (size_t i = 0; i < json_array_size(headers) && rc == 0; i++) {
        KC_JSON_MEMBER(name, json_array_get(headers, i), "name");
        KC_JSON_MEMBER(text, json_array_get(headers, i), "text");
        rc = text.failed ? kc_fail_memory()
                         : kc_request_add_header(request, name.data, text.data, text.size);
    }
    return rc;
}

static int add_variable(struct kc_request *request, const char *assignment)
{
    kc_put_text(&request->nvcc_environment, KC_TAG_TEXT, assignment);
    return kc_buffer_check(&request->nvcc_environment);
}

static int new_source_request(struct kc_request **out, const json_t *entry)
{
    KC_JSON_MEMBER(file, entry, "file");
    KC_JSON_MEMBER(source, entry, "source");
    if (file.failed || source.failed)
        return kc_fail_memory();
    if (json_is_true(json_object_get(entry, "verbatim")))
        return kc_request_new_verbatim(out, file.data, source.data, source.size);

    /* To nvcc, a file and a copy of it in memory are two requests. */
    bool has_text = json_object_get(entry, "source");
    if (json_is_true(json_object_get(entry, "in_place")) ||
        (!has_text && !json_object_get(entry, "nvcc")))
        return kc_request_new_file(out, file.data);
    int rc = has_text ? 0 : kc_source_read(&source, file.data);
    return rc < 0 ? rc : kc_request_new(out, file.data, source.data, source.size);
}

static int new_request(struct kc_request **out, const json_t *entry)
{
    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    int rc = new_source_request(&request, entry);
    if (rc < 0)
        return rc;
    kc_json_get_bytes(&request->working_folder, json_object_get(entry, "folder"));
    kc_json_get_bytes(&request->nvcc, json_object_get(entry, "nvcc"));

    const char *arch = json_string_value(json_object_get(entry, "arch"));
    const char *output = json_string_value(json_object_get(entry, "output"));
    rc = add_words(request, json_object_get(entry, "options"), kc_request_add_option);
    if (rc == 0)
        rc = add_words(request, json_object_get(entry, "names"), kc_request_add_name);
    if (rc == 0)
        rc = add_headers(request, json_object_get(entry, "headers"));
    if (rc == 0)
        rc = add_words(request, json_object_get(entry, "environment"), add_variable);
    if (rc == 0 && arch)
        rc = kc_request_set_arch(request, arch);
    if (rc == 0 && output)
        rc = kc_output_parse(&request->output, output);
    if (rc < 0)
        return rc;
    *out = KC_TAKE(request);
    return 0;
}

static int choose_as_the_job_did(struct kc_request *request, const json_t *entry)
{
    KC_JSON_MEMBER(nvrtc, entry, "nvrtc");
    const char *driver = json_string_value(json_object_get(entry, "driver"));
    if (nvrtc.size > 0)
        return kc_request_set_nvrtc(request, nvrtc.data);
    request->daemon_chooses = driver || json_object_get(entry, "toolchain");
    return driver ? kc_driver_parse(&request->driver, driver) : 0;
}

static int ask(struct kc_task *task, const struct kc_request *request, const char *toolchain)
{
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    int rc = kc_compile(request, &result);
    if (rc < 0)
        return rc;
    const char *used = kc_result_toolchain(result);
    bool is_named = strchr(used, '-'); /* a check does not learn the version of nvcc */
    if (toolchain && is_named && strcmp(used, toolchain) != 0)
        return kc_fail(KC_ETOOLCHAIN,
                       "the job used %s, but here it is %s; name the job's with --nvrtc or, if the "
                       "job has changed too, record it anew",
                       toolchain, used);
    if (!request->explain && kc_result_outcome(result) == KC_OUTCOME_COMPILED)
        task->was_built = true;
    task->was_fetched |= kc_result_outcome(result) == KC_OUTCOME_FETCHED;
    snprintf(task->key, sizeof(task->key), "%s", kc_result_key(result));
    return 0;
}

int kc_task_warm_kernel(struct kc_task *task, const struct kc_warming *warming)
{
    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    int rc = new_request(&request, task->entry);
    if (rc == 0)
        rc = warming->nvrtc ? kc_request_set_nvrtc(request, warming->nvrtc)
                            : choose_as_the_job_did(request, task->entry);
    if (rc < 0)
        return rc;
    request->background = true;
    request->no_wait = warming->no_wait;
    request->explain = warming->check != NULL;
    request->stamp_cache = json_object_get(task->entry, "written") ? NULL : warming->check;

    const char *toolchain = json_string_value(json_object_get(task->entry, "toolchain"));
    rc = ask(task, request, toolchain);
    if ((rc != KC_ETOOLCHAIN && rc != KC_ENOENT) || !toolchain || warming->nvrtc)
        return rc;

    /* This machine may keep the job's NVRTC in another place. */
    KC_BUFFER(problem);
    kc_buffer_append(&problem, kc_span_text(kc_error_message()));
    kc_buffer_truncate(&request->nvrtc, 0);
    request->daemon_chooses = false;
    int second = ask(task, request, toolchain);
    return second == KC_ETOOLCHAIN || (second < 0 && rc == KC_ENOENT)
               ? kc_fail(rc, "%s", kc_buffer_text(&problem))
               : second;
}
