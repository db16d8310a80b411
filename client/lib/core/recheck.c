#include "client/lib/core/recheck.h"

#include "client/lib/base/output_file.h"
#include "client/lib/core/events.h"
#include "client/lib/recheck/comparison.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define KEY_BYTES 6 /* as many as `kerncache ls` shows */

static const char *const excuses[] = {
    [KC_LIKENESS_DEBUG_INFO] =
        "its code is the same, but for paths or file times in its debug info",
    [KC_LIKENESS_FOLDERS] = "it names the first builder's folders",
    [KC_LIKENESS_SYMBOLS] =
        "nvcc has named its symbols after the first builder's folder or process",
    [KC_LIKENESS_DIFFERENT] = NULL,
};

static const char *folder(void)
{
    const char *path = secure_getenv(KC_RECHECK_VARIABLE);
    return path && *path ? path : NULL;
}

bool kc_recheck_is_wanted(const struct kc_request *request)
{
    return !request->explain && !request->is_auxiliary && folder() && kc_events_folder();
}

static void tell(const struct kc_request *request, unsigned outcome, const char *reason)
{
    kc_events_add(&(struct kc_event){outcome, request->counts_as, request->path.data, reason, 0});
}

void kc_recheck_skip(const struct kc_request *request, const char *reason)
{
    tell(request, KC_EVENT_NOT_COMPARED, reason);
}

bool kc_recheck_begin(struct kc_recheck *recheck, const struct kc_request *request,
                      struct kc_span answer)
{
    if (!kc_recheck_is_wanted(request) || kc_artifact_is_refusal(answer) ||
        kc_get_number(answer, KC_TAG_OUTCOME) == KC_OUTCOME_COMPILED)
        return false;
    if (kc_kind_is_value(request->counts_as)) {
        kc_recheck_skip(request, "graphs and tuning results do not repeat");
        return false;
    }
    kc_buffer_append(&recheck->hit, answer);
    if (recheck->hit.failed)
        kc_buffer_deinit(&recheck->hit);
    return recheck->hit.size > 0;
}

static void report(const struct kc_recheck *recheck, const struct kc_request *request,
                   const char *what, const char *part, const struct kc_comparison *sides)
{
    KC_BUFFER(key);
    struct kc_span digest = kc_get(kc_buffer_span(&recheck->hit), KC_TAG_KEY);
    for (size_t i = 0; i < KC_MIN(digest.size, (size_t)KEY_BYTES); i++)
        kc_buffer_printf(&key, "%02x", (unsigned char)digest.data[i]);
    KC_BUFFER(hit);
    KC_BUFFER(fresh);
    KC_BUFFER(reason);
    const char *place = folder();
    kc_buffer_printf(&hit, "%s/%s-hit-%s", place, kc_buffer_text(&key), kc_path_base(part));
    kc_buffer_printf(&fresh, "%s/%s-fresh-%s", place, kc_buffer_text(&key), kc_path_base(part));
    kc_buffer_printf(&reason, "entry %s, %s%s: ", kc_buffer_text(&key), what, part);
    if (kc_output_file_write(kc_buffer_text(&hit), sides->hit, false) < 0 ||
        kc_output_file_write(kc_buffer_text(&fresh), sides->fresh, false) < 0)
        kc_buffer_printf(&reason, "%s", kc_error_message());
    else
        kc_buffer_printf(&reason, "%s %s", hit.data, fresh.data);
    tell(request, KC_EVENT_DIFFERENT, kc_buffer_text(&reason));
}

static struct kc_span part_of(struct kc_span artifact, const char *name)
{
    return kc_get_paired(artifact, KC_TAG_PART_NAME, name);
}

static void put_lowered_names(struct kc_buffer *out, struct kc_span artifact)
{
    KC_FIELDS_EACH (name, artifact, KC_TAG_LOWERED)
        kc_buffer_printf(out, "%s\n", name.data);
}

struct verdict {
    enum kc_likeness likeness;
    const char *part; /* the first of those that are least alike */
    struct kc_comparison sides;
};

static void compare(struct verdict *verdict, const char *part, struct kc_span hit,
                    struct kc_span fresh)
{
    struct kc_comparison sides = verdict->sides;
    sides.hit = hit;
    sides.fresh = fresh;
    enum kc_likeness likeness = kc_compare(&sides);
    if (verdict->likeness != KC_LIKENESS_DIFFERENT &&
        (verdict->likeness == KC_LIKENESS_SAME || likeness == KC_LIKENESS_DIFFERENT))
        *verdict = (struct verdict){likeness, part, sides};
}

static void compare_parts(struct verdict *verdict, struct kc_span hit, struct kc_span fresh)
{
    /* The part "sha256" only follows the code. */
    bool has_same_code = kc_span_equal(kc_get(hit, KC_TAG_PART), kc_get(fresh, KC_TAG_PART));
    KC_FIELDS_EACH (name, fresh, KC_TAG_PART_NAME)
        if (strcmp(name.data, KC_FOLDERS_PART) != 0 &&
            (has_same_code || strcmp(name.data, "sha256") != 0))
            compare(verdict, name.data, part_of(hit, name.data), part_of(fresh, name.data));
    KC_FIELDS_EACH (name, hit, KC_TAG_PART_NAME)
        if (!part_of(fresh, name.data).data)
            compare(verdict, name.data, part_of(hit, name.data), (struct kc_span){0});
}

void kc_recheck_end(const struct kc_recheck *recheck, const struct kc_request *request,
                    struct kc_span outcome)
{
    struct kc_span hit = kc_buffer_span(&recheck->hit), fresh = kc_get(outcome, KC_TAG_ARTIFACT);
    struct kc_comparison logs = {.hit = kc_get(hit, KC_TAG_LOG),
                                 .fresh = fresh.data ? kc_get(fresh, KC_TAG_LOG)
                                                     : kc_get(outcome, KC_TAG_TEXT)};
    if (!fresh.data) {
        report(recheck, request, "which now fails to build, ", "log", &logs);
        return;
    }
    struct verdict verdict = {.sides = {.hit_folders = part_of(hit, KC_FOLDERS_PART),
                                        .fresh_folders = part_of(fresh, KC_FOLDERS_PART),
                                        .is_confined = request->kind == KC_SPEC_NVRTC}};
    KC_BUFFER(hit_names);
    KC_BUFFER(fresh_names);
    put_lowered_names(&hit_names, hit);
    put_lowered_names(&fresh_names, fresh);
    compare_parts(&verdict, hit, fresh);
    compare(&verdict, "lowered-names", kc_buffer_span(&hit_names), kc_buffer_span(&fresh_names));

    const char *excuse = excuses[verdict.likeness] ? excuses[verdict.likeness] : recheck->excuse;
    if (verdict.likeness != KC_LIKENESS_SAME && excuse)
        kc_recheck_skip(request, excuse);
    else if (verdict.likeness != KC_LIKENESS_SAME)
        report(recheck, request, "part ", verdict.part, &verdict.sides);
    else if (!kc_span_equal(logs.hit, logs.fresh))
        kc_recheck_skip(
            request,
            "its code is the same, and its messages, which may hold times and paths, are not");
    else
        tell(request, KC_EVENT_SAME, "");
}
