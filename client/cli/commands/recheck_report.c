#include "client/cli/commands/recheck_report.h"

#include <sys/stat.h>

#include "client/cli/base/cli.h"
#include "client/lib/command/scratch.h"
#include "client/lib/core/events.h"
#include "client/lib/core/recheck.h"
#include "common/base/error.h"

int kc_recheck_report_begin(struct kc_buffer *folder, const char *summary_folder)
{
    kc_buffer_printf(folder, "%s-recheck", summary_folder);
    if (folder->failed || setenv(KC_RECHECK_VARIABLE, folder->data, true) < 0)
        return kc_fail_memory();
    return mkdir(folder->data, 0700) < 0 ? kc_fail(KC_EIO, "cannot make %s: %m", folder->data) : 0;
}

/* A line for each reason, under the name of its first event. */
static void put_reasons(struct kc_buffer *out, struct kc_span events, unsigned outcome,
                        const char *word)
{
    json_auto_t *groups = json_object();
    KC_FIELDS_EACH (event, events, KC_TAG_EVENT) {
        if (kc_get_number(event, KC_TAG_OUTCOME) != outcome)
            continue;
        const char *reason = kc_get_text(event, KC_TAG_REASON);
        json_t *more = json_object_get(json_object_get(groups, reason), "more");
        if (more)
            json_integer_set(more, json_integer_value(more) + 1);
        else
            json_object_set_new_nocheck(groups, reason,
                                        json_pack("{so so si}", "name",
                                                  kc_cli_json_text(kc_get_text(event, KC_TAG_NAME)),
                                                  "reason", kc_cli_json_text(reason), "more", 0));
    }
    const char *reason;
    json_t *group;
    json_object_foreach (groups, reason, group) {
        kc_buffer_printf(out, "kerncache:   %s %s", word, kc_cli_text(group, "name").text);
        if (kc_cli_number(group, "more") > 0)
            kc_buffer_printf(out, " and %zu more", (size_t)kc_cli_number(group, "more"));
        kc_buffer_printf(out, ": %s\n", kc_cli_text(group, "reason").text);
    }
}

bool kc_recheck_report_end(struct kc_buffer *out, struct kc_span events, const char *folder)
{
    size_t counts[KC_EVENT_COUNT + 1] = {0};
    KC_FIELDS_EACH (event, events, KC_TAG_EVENT)
        counts[KC_MIN(kc_get_number(event, KC_TAG_OUTCOME), (uint64_t)KC_EVENT_COUNT)]++;
    size_t hits = counts[KC_OUTCOME_HIT] + counts[KC_OUTCOME_JOINED] + counts[KC_OUTCOME_FETCHED];
    size_t ended =
        counts[KC_EVENT_SAME] + counts[KC_EVENT_DIFFERENT] + counts[KC_EVENT_NOT_COMPARED];
    size_t unended = hits - KC_MIN(hits, ended);

    kc_buffer_printf(out, "kerncache: recheck: %zu same, %zu different, %zu not compared\n",
                     counts[KC_EVENT_SAME], counts[KC_EVENT_DIFFERENT],
                     counts[KC_EVENT_NOT_COMPARED] + unended);
    put_reasons(out, events, KC_EVENT_NOT_COMPARED, "not compared");
    if (unended > 0)
        kc_buffer_printf(out, "kerncache:   not compared %zu: the second build was not handed in\n",
                         unended);
    put_reasons(out, events, KC_EVENT_DIFFERENT, "different");

    KC_BUFFER(inductor);
    kc_buffer_printf(&inductor, "%s/inductor", folder);
    kc_remove_tree(counts[KC_EVENT_DIFFERENT] > 0 ? kc_buffer_text(&inductor) : folder);
    return counts[KC_EVENT_DIFFERENT] == 0;
}
