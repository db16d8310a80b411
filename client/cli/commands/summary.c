#include "client/cli/commands/summary.h"

#include <dirent.h>
#include <fcntl.h>

#include "client/cli/base/cli.h"
#include "client/cli/commands/recheck_report.h"
#include "client/lib/core/events.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "common/fs/paths.h"

#define MAX_REASONS 4 /* lines for one kind and outcome */

static const struct {
    const char *word;
    unsigned outcome;
    bool lists_builds;
} outcomes[] = {
    {"hit", KC_OUTCOME_HIT, false},         {"joined", KC_OUTCOME_JOINED, false},
    {"fetched", KC_OUTCOME_FETCHED, false}, {"built", KC_OUTCOME_COMPILED, true},
    {"failed", KC_EVENT_FAILED, true},      {"uncached", KC_EVENT_UNCACHED, true},
};

/* The events of one kind and outcome, and of those the ones with the first few reasons. */
struct subtotal {
    size_t count;
    struct group {
        size_t count;
        const char *name; /* the first */
        const char *reason;
    } groups[MAX_REASONS];
};

void kc_summary_deinit(struct kc_summary *summary)
{
    kc_buffer_deinit(&summary->folder);
    kc_buffer_deinit(&summary->outer_folder);
    kc_buffer_deinit(&summary->recheck_folder);
}

static bool make_folder(struct kc_buffer *out, const char *place, const char *prefix)
{
    kc_buffer_truncate(out, 0);
    if (!place || !*place || kc_path_absolute(out, place) < 0)
        return false;
    kc_buffer_printf(out, "%ssummary-XXXXXX", prefix);
    return !out->failed && mkdtemp(out->data);
}

int kc_summary_begin(struct kc_summary *summary, const char *manifest, bool rechecks)
{
    const char *outer = kc_events_folder();
    kc_buffer_append(&summary->outer_folder, kc_span_text(outer ? outer : ""));
    KC_BUFFER(folder);
    if (!make_folder(&folder, manifest, ".") &&
        !make_folder(&folder, getenv("TMPDIR"), "/kerncache-") &&
        !make_folder(&folder, "/tmp", "/kerncache-"))
        return kc_fail(KC_EIO, "cannot make a folder in TMPDIR or /tmp: %m");
    summary->folder = kc_buffer_move(&folder);
    if (setenv(KC_SUMMARY_VARIABLE, summary->folder.data, true) < 0)
        return kc_fail_memory();
    return rechecks ? kc_recheck_report_begin(&summary->recheck_folder, summary->folder.data) : 0;
}

/* A full disk may have cut a file short, so only whole events are taken. */
static int take_events(struct kc_buffer *events, const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return kc_fail(KC_EIO, "cannot read %s: %m", folder);
    for (struct dirent *file; (file = readdir(listing));) {
        if (file->d_name[0] == '.')
            continue;
        KC_BUFFER(bytes);
        KC_CLEANUP(kc_closep) int fd = openat(dirfd(listing), file->d_name, O_RDONLY | O_CLOEXEC);
        kc_buffer_read(&bytes, fd, SIZE_MAX / 2);
        KC_FIELDS_EACH (event, kc_buffer_span(&bytes), KC_TAG_EVENT)
            kc_put(events, KC_TAG_EVENT, event);
        kc_closep(&fd); /* NFS keeps a file that is open, and so its folder */
        unlinkat(dirfd(listing), file->d_name, 0);
    }
    closedir(listing);
    rmdir(folder);
    return kc_buffer_check(events);
}

static void count_event(struct subtotal *subtotal, struct kc_span event)
{
    const char *reason = kc_get_text(event, KC_TAG_REASON);
    subtotal->count++;
    for (struct group *group = subtotal->groups; group < subtotal->groups + MAX_REASONS; group++) {
        if (group->count == 0)
            *group = (struct group){.name = kc_get_text(event, KC_TAG_NAME), .reason = reason};
        if (strcmp(group->reason, reason) == 0) {
            group->count++;
            return;
        }
    }
}

static void put_reasons(struct kc_buffer *out, const struct subtotal *subtotal, const char *word)
{
    size_t rest = subtotal->count;
    for (size_t i = 0; i < MAX_REASONS && subtotal->groups[i].count > 0; i++) {
        const struct group *group = &subtotal->groups[i];
        json_auto_t *texts = json_pack("{so so}", "name", kc_cli_json_text(group->name), "reason",
                                       kc_cli_json_text(group->reason));
        kc_buffer_printf(out, "kerncache:   %s %s", word, kc_cli_text(texts, "name").text);
        if (group->count > 1)
            kc_buffer_printf(out, " and %zu more", group->count - 1);
        kc_buffer_printf(out, "%s%s\n", *group->reason ? ": " : "",
                         kc_cli_text(texts, "reason").text);
        rest -= group->count;
    }
    if (rest > 0)
        kc_buffer_printf(out, "kerncache:   %s %zu more, for reasons that `kerncache log` gives\n",
                         word, rest);
}

static void put_kind(struct kc_buffer *out, enum kc_kind kind, const struct subtotal *subtotals)
{
    KC_BUFFER(counts);
    KC_BUFFER(reasons);
    for (size_t i = 0; i < KC_COUNT(outcomes); i++) {
        const struct subtotal *subtotal = &subtotals[outcomes[i].outcome];
        if (subtotal->count > 0)
            kc_buffer_printf(&counts, "%s %zu %s", counts.size > 0 ? "," : "", subtotal->count,
                             outcomes[i].word);
        if (outcomes[i].lists_builds)
            put_reasons(&reasons, subtotal, outcomes[i].word);
    }
    if (counts.size > 0)
        kc_buffer_printf(out, "kerncache: %s:%s\n%s", kc_kind_name(kind), counts.data,
                         kc_buffer_text(&reasons));
}

bool kc_summary_end(const struct kc_summary *summary)
{
    if (summary->folder.size == 0)
        return true;
    const char *recheck_folder = summary->recheck_folder.data;
    KC_BUFFER(events);
    if (take_events(&events, summary->folder.data) < 0) {
        fprintf(stderr, "kerncache: there is no summary: %s\n", kc_error_message());
        return !recheck_folder;
    }
    if (summary->outer_folder.size > 0)
        kc_events_append(summary->outer_folder.data, kc_buffer_span(&events));

    struct subtotal subtotals[KC_KIND_COUNT][KC_EVENT_COUNT] = {0};
    uint64_t saved_ms = 0;
    KC_FIELDS_EACH (event, kc_buffer_span(&events), KC_TAG_EVENT) {
        enum kc_kind kind;
        uint64_t outcome = kc_get_number(event, KC_TAG_OUTCOME);
        if (kc_kind_parse(&kind, kc_get_text(event, KC_TAG_BUILD_KIND)) && outcome < KC_EVENT_COUNT)
            count_event(&subtotals[kind][outcome], event);
        saved_ms += kc_get_number(event, KC_TAG_COST_MS);
    }

    KC_BUFFER(text); /* printed in one piece, as ranks share a terminal */
    for (enum kc_kind kind = 0; kind < KC_KIND_COUNT; kind++)
        put_kind(&text, kind, subtotals[kind]);
    if (text.size == 0)
        kc_buffer_printf(&text, "kerncache: no build was seen\n");
    bool has_passed = true;
    if (recheck_folder)
        has_passed = kc_recheck_report_end(&text, kc_buffer_span(&events), recheck_folder);
    else
        kc_buffer_printf(&text, "kerncache: time saved: %s\n", kc_format_ms(saved_ms).text);
    fputs(kc_buffer_text(&text), stderr);
    return has_passed;
}
