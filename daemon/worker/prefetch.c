/* As in compile.c, nothing is freed and no allocation fails. */
#include "daemon/worker/prefetch.h"

#include <limits.h>

#include "common/fs/paths.h"
#include "common/wire/prefetch.h"

#define LONGEST_NAME 1024

/* Few enough that NVRTC soon has its first answers, and works while the next are found. */
#define SEARCHES_PER_QUESTION 32

/* Lines that the preprocessor skips can lead to any amount of headers. */
#define MOST_UNUSED_BYTES ((size_t)8 << 20)

struct kc_search {
    struct kc_list link;
    enum {
        QUEUED,
        ASKED,
        ANSWERED
    } state;
    bool is_alone; /* it has one path, beside the including file */
    uint32_t number;
    struct kc_buffer paths; /* PATH fields, once it is asked */

    struct kc_span rest;      /* the paths that NVRTC has not come to */
    uint32_t passed, reached; /* how many it has come to, and how many are answered */
    struct kc_served_file last;
    char first_path[];
};

/* The daemon may answer for the other fixed folders itself. */
static bool is_clients(const char *path)
{
    const char *name = kc_text_after(path, KC_FIXED_ROOT);
    return !name || kc_text_after(name, "include-") || kc_text_after(name, "source/");
}

static void add_folder(struct kc_buffer *folders, const char *path)
{
    KC_BUFFER(folder);
    kc_buffer_printf(&folder, "%s%s", path, *path && path[strlen(path) - 1] == '/' ? "" : "/");
    if (folder.size + LONGEST_NAME < PATH_MAX)
        kc_put(folders, KC_TAG_FOLDER, kc_buffer_span(&folder));
}

void kc_prefetch_init(struct kc_prefetch *prefetch, struct kc_link *link, struct kc_span spec)
{
    KC_FIELDS_EACH (option, spec, KC_TAG_OPTION) {
        const char *path = kc_text_after(option.data, "-I");
        if (!path)
            path = kc_text_after(option.data, "--include-path=");
        if (path ? !*path : strcmp(option.data, "--include-path") == 0)
            path = kc_get_text(option_rest, KC_TAG_OPTION);
        if (path && !is_clients(path))
            break;
        if (path)
            add_folder(&prefetch->folders, path);
    }
    if (prefetch->folders.size > 0)
        prefetch->link = link;
    kc_list_init(&prefetch->queued);
    kc_list_init(&prefetch->asked);
}

static struct kc_span first_folder(const struct kc_prefetch *prefetch)
{
    return kc_get(kc_buffer_span(&prefetch->folders), KC_TAG_FOLDER);
}

static struct kc_search *plan(struct kc_prefetch *prefetch, struct kc_span folder,
                              struct kc_span name, bool is_alone)
{
    KC_BUFFER(path);
    kc_buffer_append(&path, folder);
    kc_buffer_append(&path, name);
    if (name.size == 0 || name.size > LONGEST_NAME || path.size >= PATH_MAX ||
        memchr(name.data, 0, name.size) || name.data[0] == '/' || kc_files_know(path.data) ||
        kc_map_get(&prefetch->searches, kc_buffer_span(&path)))
        return NULL;
    struct kc_search *search =
        KC_MAP_ADD(&prefetch->searches, kc_buffer_span(&path), struct kc_search, first_path);
    search->is_alone = is_alone;
    kc_list_append(&prefetch->queued, &search->link);
    return search;
}

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t'))
        at++;
    return at;
}

/* It need not be exact: a line that it misses or mistakes costs only time. */
void kc_prefetch_scan(struct kc_prefetch *prefetch, const char *path, struct kc_span text)
{
    static const char directive[] = "include";
    if (!prefetch->link || text.size == 0)
        return;
    const char *end = text.data + text.size;
    for (const char *at = text.data; (at = memchr(at, '#', (size_t)(end - at)));) {
        at = skip_blanks(at + 1, end);
        if ((size_t)(end - at) < strlen(directive) || memcmp(at, directive, strlen(directive)) != 0)
            continue;
        at = skip_blanks(at + strlen(directive), end);
        if (at == end || (*at != '<' && *at != '"'))
            continue;
        bool is_quoted = *at++ == '"';
        const char *close =
            memchr(at, is_quoted ? '"' : '>', KC_MIN((size_t)(end - at), (size_t)LONGEST_NAME));
        if (!close)
            continue;
        struct kc_span name = KC_SPAN(at, (size_t)(close - at));
        plan(prefetch, first_folder(prefetch), name, false);
        if (is_quoted && is_clients(path))
            plan(prefetch, KC_SPAN(path, (size_t)(kc_path_base(path) - path)), name, true);
    }
}

static void list_paths(const struct kc_prefetch *prefetch, struct kc_search *search)
{
    kc_put_number(&search->paths, KC_TAG_PREFETCH, true);
    if (search->is_alone) {
        kc_put_text(&search->paths, KC_TAG_PATH, search->first_path);
        return;
    }
    struct kc_span name = kc_span_text(search->first_path + first_folder(prefetch).size);
    KC_FIELDS_EACH (folder, kc_buffer_span(&prefetch->folders), KC_TAG_FOLDER) {
        char *path = kc_put_room(&search->paths, KC_TAG_PATH, folder.size + name.size);
        memcpy(mempcpy(path, folder.data, folder.size), name.data, name.size);
    }
}

static int report_used(struct kc_prefetch *prefetch)
{
    int rc = prefetch->used.size > 0
                 ? kc_link_send_fields(prefetch->link, KC_MSG_USED, &prefetch->used)
                 : 0;
    kc_buffer_truncate(&prefetch->used, 0);
    return rc;
}

/* Asks for the first of the queued searches, as far as the limits allow. */
static int ask(struct kc_prefetch *prefetch)
{
    KC_BUFFER(question);
    size_t most_paths = kc_fields_count(kc_buffer_span(&prefetch->folders), KC_TAG_FOLDER);
    for (unsigned count = 0; count < SEARCHES_PER_QUESTION; count++) {
        struct kc_search *search = KC_LIST_FIRST(&prefetch->queued, struct kc_search, link);
        if (!search || prefetch->unused_bytes > MOST_UNUSED_BYTES ||
            prefetch->path_count + most_paths > KC_MAX_PREFETCHED_PATHS)
            break;
        prefetch->path_count += search->is_alone ? 1 : most_paths;
        list_paths(prefetch, search);
        kc_put(&question, KC_TAG_SEARCH, kc_buffer_span(&search->paths));
        search->state = ASKED;
        search->number = prefetch->asked_count++;
        kc_list_append(&prefetch->asked, &search->link);
    }
    int rc = question.size > 0 ? report_used(prefetch) : 0;
    return rc < 0 || question.size == 0
               ? rc
               : kc_link_send_fields(prefetch->link, KC_MSG_PREFETCH, &question);
}

static int receive(struct kc_prefetch *prefetch)
{
    if (kc_list_empty(&prefetch->asked))
        return 0;
    struct kc_message answer;
    int rc = kc_link_receive(prefetch->link, &answer);
    if (rc < 0)
        return rc;
    struct kc_buffer copy = {0};
    kc_buffer_append(&copy, answer.body);
    struct kc_span fields = kc_buffer_span(&copy);
    KC_LIST_EACH (search, &prefetch->asked, struct kc_search, link) {
        kc_list_remove(&search->link);
        search->state = ANSWERED;
        search->rest = kc_buffer_span(&search->paths);
        search->reached = (uint32_t)kc_value_number(kc_field_seek(&fields, KC_TAG_REACHED));
        search->last = kc_served_file_get(fields);
        prefetch->unused_bytes += search->last.text.size;

        struct kc_span paths = search->rest, path = {0};
        for (uint32_t i = 0; i < search->reached; i++)
            path = kc_field_seek(&paths, KC_TAG_PATH);
        if (path.data)
            kc_prefetch_scan(prefetch, path.data, search->last.text);
    }
    return 0;
}

/* Whether the search has this path next. NVRTC is not asked again for those that it knows. */
static bool advance(struct kc_prefetch *prefetch, struct kc_search *search, const char *path,
                    struct kc_served_file *out)
{
    while (search->passed < search->reached) {
        struct kc_span rest = search->rest, next = kc_field_seek(&rest, KC_TAG_PATH);
        bool is_it = strcmp(next.data, path) == 0;
        if (!is_it && !kc_files_know(next.data))
            return false;
        struct kc_prefetch_use use = {search->number, search->passed++};
        search->rest = rest;
        if (!is_it)
            continue;
        kc_buffer_append(&prefetch->used, KC_SPAN_OF(use));
        *out = search->passed < search->reached ? (struct kc_served_file){.state = KC_FILE_ABSENT}
                                                : search->last;
        prefetch->unused_bytes -= out->text.size;
        prefetch->current = search;
        return true;
    }
    return false;
}

/* Leaves the next question open, for the client to answer while NVRTC works. */
static int await_answer(struct kc_prefetch *prefetch, struct kc_search *search)
{
    int rc = receive(prefetch);
    if (rc == 0 && search->state == QUEUED) {
        kc_list_prepend(&prefetch->queued, &search->link);
        if ((rc = ask(prefetch)) == 0)
            rc = receive(prefetch);
    }
    return rc < 0 ? rc : ask(prefetch);
}

int kc_prefetch_take(struct kc_prefetch *prefetch, const char *path, struct kc_served_file *out)
{
    if (!prefetch->link)
        return 0;
    if (prefetch->current && advance(prefetch, prefetch->current, path, out))
        return 1;

    /* A name from a macro or from __has_include was not planned. */
    struct kc_search *search = kc_map_get(&prefetch->searches, kc_span_text(path));
    const char *name = kc_text_after(path, first_folder(prefetch).data);
    if (!search && name)
        search = plan(prefetch, first_folder(prefetch), kc_span_text(name), false);
    int rc = search && search->state != ANSWERED ? await_answer(prefetch, search) : 0;
    return rc < 0 ? rc : search && advance(prefetch, search, path, out);
}

int kc_prefetch_flush(struct kc_prefetch *prefetch)
{
    int rc = prefetch->link ? receive(prefetch) : 0;
    return rc < 0 ? rc : report_used(prefetch);
}
