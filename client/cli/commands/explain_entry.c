#include "client/cli/commands/explain_entry.h"

#include <inttypes.h>
#include <time.h>

#include "client/cli/base/cli.h"
#include "client/lib/core/request.h"
#include "client/lib/core/result.h"
#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

json_t *kc_verdict_hit(const char *key)
{
    return json_pack("{ss ss}", "outcome", "hit", "key", key);
}

json_t *kc_verdict_miss(const char *reason)
{
    return json_pack("{ss so}", "outcome", "miss", "reason", kc_cli_json_text(reason));
}

static struct kc_buffer bytes_of(const json_t *entry, const char *key)
{
    struct kc_buffer bytes = {0};
    const char *hex = json_string_value(json_object_get(entry, key));
    for (; hex && hex[0] && hex[1]; hex += 2)
        kc_buffer_printf(&bytes, "%c", (int)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16));
    return bytes;
}

/* The file that an object was built from may be another than this one, of the same name. */
static int check_source(const char *path, struct kc_span outline)
{
    const char *built_path = kc_get_text(outline, KC_TAG_PATH);
    const char *built_pair = kc_get_text(outline, KC_TAG_SOURCE_CHECKSUM);
    KC_BUFFER(text);
    struct kc_stamp stamp;
    int rc = kc_stamp_load(&stamp, path, &text, KC_MAX_SOURCE_BYTES);
    if (rc < 0 || !strchr(built_pair, '='))
        return rc;
    uint64_t checksum = 0;
    kc_checksum_add(&checksum, kc_buffer_span(&text));
    if (checksum != strtoull(strrchr(built_pair, '=') + 1, NULL, 16))
        return kc_fail(KC_ENOENT, "the source %s changed", kc_path_base(path));
    if (*built_path == '/' && !kc_text_after(built_path, KC_FIXED_ROOT) &&
        strcmp(built_path, path) != 0)
        return kc_fail(KC_ENOENT, "the path %s became %s", built_path, path);
    return 0;
}

/* The folders of the build. If the source has moved, those within its folder have moved with it. */
static int add_folders(struct kc_folders *out, struct kc_span outline, const char *source)
{
    KC_CLEANUP(kc_folders_deinit) struct kc_folders built = {0};
    kc_buffer_append(&built.pairs, kc_get(outline, KC_TAG_REAL_FOLDERS));
    KC_BUFFER(origin);
    kc_folders_to_real(&built, &origin, kc_get_text(outline, KC_TAG_PATH));
    kc_buffer_truncate(&origin, origin.size > 0 ? kc_path_folder_size(origin.data) : 0);
    KC_FIELDS_EACH (name, kc_buffer_span(&built.pairs), KC_TAG_NAME) {
        const char *folder = kc_get_text(name_rest, KC_TAG_FOLDER);
        const char *rest = source && origin.size > 0 ? kc_path_within(folder, origin.data) : NULL;
        KC_BUFFER(moved);
        if (rest)
            kc_buffer_printf(&moved, "%.*s%s", (int)kc_path_folder_size(source), source, rest);
        kc_folders_add(out, name.data,
                       moved.size > 0 ? kc_buffer_span(&moved) : kc_span_text(folder));
    }
    return kc_buffer_check(&out->pairs);
}

/* Has the daemon match the entry's trace, as for a lookup. */
static int check_files(const json_t *entry, struct kc_span outline, const char *source)
{
    KC_CLEANUP(kc_request_freep) struct kc_request *request = NULL;
    int rc = kc_request_new_recipe(&request, "explain", NULL, 0);
    if (rc < 0 || (rc = add_folders(&request->folders, outline, source)) < 0)
        return rc;
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer digest = bytes_of(entry, "request");
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer key = bytes_of(entry, "key");
    kc_put(&request->copies, KC_TAG_REQUEST_DIGEST, kc_buffer_span(&digest));
    kc_put(&request->copies, KC_TAG_KEY, kc_buffer_span(&key));
    KC_CLEANUP(kc_result_freep) struct kc_result *result = NULL;
    return kc_explain(request, &result);
}

/* `source` may be NULL. */
static json_t *judge(const json_t *entry, const char *source)
{
    KC_CLEANUP(kc_buffer_deinit) struct kc_buffer outline = bytes_of(entry, "outline");
    bool knows_folders = kc_get(kc_buffer_span(&outline), KC_TAG_REAL_FOLDERS).data != NULL;
    int rc = source ? check_source(source, kc_buffer_span(&outline)) : 0;
    if (rc == 0 && knows_folders)
        rc = check_files(entry, kc_buffer_span(&outline), source);
    struct kc_cli_text key = kc_cli_text(entry, "key"), cause = kc_cli_text(entry, "cause");
    json_t *verdict = rc < 0 ? kc_verdict_miss(kc_error_message()) : kc_verdict_hit(key.text);
    json_object_set(verdict, "name", json_object_get(entry, "name"));
    json_object_set(verdict, "kind", json_object_get(entry, "kind"));
    if (rc < 0)
        return verdict;

    KC_BUFFER(note);
    kc_buffer_printf(&note, "key %.12s", key.text);
    if (*cause.text && strcmp(cause.text, "new") != 0 && strcmp(cause.text, "reused") != 0)
        kc_buffer_printf(&note, ", last built as %s", kc_cli_text(entry, "reason").text);
    if (!knows_folders)
        kc_buffer_printf(&note, "; it is in the cache, but not all its files were checked");
    json_object_set_new(verdict, "note", kc_cli_json_text(kc_buffer_text(&note)));
    return verdict;
}

/* Why the last build left no entry. */
static json_t *judge_loss(const json_t *last)
{
    KC_BUFFER(reason);
    time_t seconds = (time_t)(kc_cli_number(last, "removed_ms") / 1000);
    char when[32] = "";
    struct tm parts;
    if (gmtime_r(&seconds, &parts))
        strftime(when, sizeof(when), "%F %T", &parts);
    if (strcmp(kc_cli_text(last, "cause").text, "uncached") == 0)
        kc_buffer_printf(&reason, "its last build was not cached, as %s",
                         kc_cli_text(last, "reason").text);
    else if (kc_cli_number(last, "failed"))
        kc_buffer_printf(&reason, KC_REASON_FAILED);
    else if (seconds)
        kc_buffer_printf(&reason, "it was evicted at %s UTC", when);
    else
        kc_buffer_printf(&reason, "its last build could not be stored");
    json_t *verdict = kc_verdict_miss(kc_buffer_text(&reason));
    json_object_set(verdict, "name", json_object_get(last, "name"));
    return verdict;
}

static json_t *find(const char *name, const char *suffix)
{
    KC_BUFFER(whole);
    KC_BUFFER(fields);
    kc_buffer_printf(&whole, "%s%s", name, suffix);
    kc_put(&fields, KC_TAG_NAME, kc_buffer_span(&whole));
    json_t *found = NULL;
    return kc_cli_ask(KC_MSG_FIND, &fields, &found) < 0 ? NULL : found;
}

/* The first entry that would hit, or else why the last used one would not. */
static json_t *judge_all(const json_t *found, const char *source)
{
    const json_t *entries = json_object_get(found, "entries"),
                 *last = json_object_get(found, "last");
    json_auto_t *first = NULL;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_auto_t *verdict = judge(json_array_get(entries, i), source);
        if (json_object_get(verdict, "key"))
            return json_incref(verdict);
        if (!first)
            first = json_incref(verdict);
    }
    if (first)
        return json_incref(first);
    return last ? judge_loss(last) : NULL;
}

json_t *kc_explain_name(const char *name)
{
    json_auto_t *found = find(name, "");
    return judge_all(found, NULL);
}

json_t *kc_explain_source(const char *path, bool is_new, bool is_for_compile)
{
    json_auto_t *objects = is_for_compile ? NULL : find(kc_path_base(path), ".o");
    json_t *verdict = judge_all(objects, path);
    if (verdict || !is_new)
        return verdict;

    json_auto_t *found = find(kc_path_base(path), "");
    const json_t *other = json_array_get(json_object_get(found, "entries"), 0);
    if (!other && !(other = json_object_get(found, "last")))
        return NULL;
    KC_BUFFER(reason);
    kc_buffer_printf(&reason, "it was built only in another way, as %s",
                     kc_cli_text(other, "name").text);
    return kc_verdict_miss(kc_buffer_text(&reason));
}
