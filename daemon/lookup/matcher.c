#include "daemon/lookup/matcher.h"

#include "common/base/checksum.h"
#include "common/fs/paths.h"

#define FILES_AHEAD 64

/* Of system folders, since each absent file is held against all. */
#define MAX_LISTED_BYTES (16 << 10)

void kc_matcher_deinit(struct kc_matcher *matcher)
{
    kc_numbering_deinit(&matcher->numbering);
    kc_buffer_deinit(&matcher->system_folders);
    *matcher = (struct kc_matcher){0};
}

static int ask_for(struct kc_client_files *files, struct kc_span rest, bool reveal_all)
{
    /* In a trace that is not to be revealed, look ahead only at files that the daemon reads. */
    KC_BUFFER(paths);
    for (struct kc_probe probe; kc_trace_next(&rest, &probe);) {
        if (!reveal_all && paths.size > 0 && !kc_text_after(probe.path.data, KC_FIXED_TOOLKIT))
            break;
        kc_put(&paths, KC_TAG_PATH, probe.path);
        if (!reveal_all && !files->toolkit)
            break;
    }
    int rc = kc_buffer_check(&paths);
    return rc < 0 ? rc : kc_client_files_stat(files, kc_buffer_span(&paths), reveal_all);
}

static int hash(struct kc_query *query, const struct kc_file_info *info, struct kc_span rest)
{
    KC_BUFFER(later);
    struct kc_probe probe;
    for (unsigned count = 0; count < FILES_AHEAD && kc_trace_next(&rest, &probe);) {
        if (probe.finding.state == KC_FILE_REGULAR) {
            kc_put(&later, KC_TAG_PATH, probe.path);
            count++;
        }
    }
    int rc = kc_buffer_check(&later);
    return rc < 0
               ? rc
               : kc_client_files_hash(&query->files, info, kc_buffer_span(&later), &query->waiter);
}

/* One that has a fixed name counts only if the client means the same real folder by it. */
static void add_system_folder(struct kc_matcher *matcher, const struct kc_query *query,
                              const char *listed)
{
    const char *rest = kc_text_after(listed, KC_FIXED_ROOT);
    const char *mark = rest ? strrchr(rest, KC_REAL_FOLDER_MARK) : NULL;
    if (!mark) {
        kc_put_text(&matcher->system_folders, KC_TAG_PATH, listed);
        return;
    }
    struct kc_span own_name = KC_SPAN(rest, strcspn(rest, (char[]){'/', KC_REAL_FOLDER_MARK, 0}));
    KC_FIELDS_EACH (name, kc_get(kc_query_fields(query), KC_TAG_REAL_FOLDERS), KC_TAG_NAME) {
        if (!kc_span_equal(name, own_name))
            continue;
        uint64_t checksum = 0;
        kc_checksum_add(&checksum, kc_get(name_rest, KC_TAG_FOLDER));
        if (checksum == strtoull(mark + 1, NULL, 16))
            kc_put(&matcher->system_folders, KC_TAG_PATH, KC_SPAN(listed, (size_t)(mark - listed)));
        return;
    }
}

/* Whether a client without a compiler need not match the present probe. */
static bool is_excused(struct kc_matcher *matcher, const struct kc_query *query,
                       const struct kc_file_info *info)
{
    const struct kc_probe *probe = &matcher->probe;
    matcher->is_exact |= strcmp(probe->path.data, KC_FIXED_UNFOUND_COMPILER) == 0;
    const char *listed = kc_path_within(probe->path.data, KC_FIXED_COMPILERS);
    if (matcher->is_exact || (listed && matcher->system_folders.size > MAX_LISTED_BYTES))
        return false;
    if (listed) {
        add_system_folder(matcher, query, listed);
        return true;
    }
    if (info->stamp.state == KC_FILE_ABSENT && probe->finding.state != KC_FILE_ABSENT)
        KC_FIELDS_EACH (folder, kc_buffer_span(&matcher->system_folders), KC_TAG_PATH)
            if (kc_path_is_in_system_folder(probe->path.data, folder.data))
                return true;
    return false;
}

int kc_matcher_step(struct kc_matcher *matcher, struct kc_query *query, struct kc_span trace,
                    bool reveal_all)
{
    struct kc_probe *probe = &matcher->probe;
    bool excuses = reveal_all && query->lacks_compiler;
    for (struct kc_span rest = kc_span_skip(trace, matcher->cursor); kc_trace_next(&rest, probe);) {
        const struct kc_file_info *info = kc_client_files_get(&query->files, probe->path);
        if (!info)
            return ask_for(&query->files, kc_span_skip(trace, matcher->cursor), reveal_all);
        matcher->found_state = info->stamp.state;
        if (excuses && is_excused(matcher, query, info)) {
            matcher->cursor = trace.size - rest.size;
            continue;
        }

        /* No compile has read such a file, and hashing it could take hours. */
        if (query->spec.kind == KC_SPEC_NVRTC && info->stamp.size > KC_MAX_HEADER_BYTES)
            return KC_STEP_MISS;
        /* Only an attempt tells that a file cannot be read. */
        if (!info->complete &&
            (probe->finding.state == KC_FILE_REGULAR || probe->finding.state == KC_FILE_UNREADABLE))
            return hash(query, info, rest);
        if (info->stamp.state != probe->finding.state)
            return KC_STEP_MISS;

        struct kc_finding finding;
        int rc =
            matcher->system_folders.size > 0
                ? kc_numbering_follow(&matcher->numbering, info, probe->finding.number, &finding)
                : kc_numbering_find(&matcher->numbering, info, &finding);
        if (rc < 0)
            return rc;
        if (memcmp(&finding, &probe->finding, sizeof(finding)) != 0)
            return KC_STEP_MISS;
        matcher->cursor = trace.size - rest.size;
    }
    return KC_STEP_DONE;
}
