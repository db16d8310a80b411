#include "client/helpers/observe/report.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/helpers/observe/inherited.h"
#include "client/helpers/observe/inputs.h"
#include "client/helpers/observe/packets.h"
#include "client/helpers/observe/paths.h"
#include "client/helpers/observe/writes.h"
#include "common/base/map.h"
#include "common/fs/paths.h"

#define MAX_ALIASES 64

/*
 * A link to a folder that the command has resolved by itself, as gcc does for system headers. What
 * it then reads under `target` is reported under `link` too, so that moving the link is noticed.
 */
struct alias {
    char *link;
    char *target;
};

static struct kc_map examined_links;
static struct alias aliases[MAX_ALIASES];
static size_t alias_count;
static bool reports_edits;

void kc_report_init(bool edits_are_inputs)
{
    reports_edits = edits_are_inputs;
}

/* Such a path means nothing to a later lookup, so a link there counts by where it leads. */
static bool is_out_of_trace(const char *path)
{
    return kc_paths_is_volatile(path) || kc_writes_origin(path) == KC_ORIGIN_OWN;
}

/* Each alias applies once, as a link may lead to a folder above itself. */
// NOLINTNEXTLINE(misc-no-recursion)
static void report_with_aliases(const char *path, uint64_t applied)
{
    kc_inputs_add(path);
    for (size_t i = 0; i < alias_count; i++) {
        const char *rest = kc_path_within(path, aliases[i].target);
        if (!rest || applied >> i & 1 || kc_path_within(path, aliases[i].link))
            continue;
        KC_CLEANUP(kc_freep) char *other = NULL;
        if (asprintf(&other, "%s%s", aliases[i].link, rest) < 0)
            _exit(EXIT_FAILURE);
        report_with_aliases(other, applied | UINT64_C(1) << i);
    }
}

static void report_input(const char *given, bool only_asks)
{
    KC_BUFFER(resolved);
    kc_paths_resolve(&resolved, given, is_out_of_trace, true);
    const char *path = resolved.data;
    /* The loader's cache differs from node to node, and the libraries in it are reported. */
    if (kc_paths_is_volatile(path) || strcmp(path, "/etc/ld.so.cache") == 0 ||
        kc_inherited_is_jobserver(path))
        return;

    enum kc_origin origin = kc_writes_origin(path);
    if (origin == KC_ORIGIN_OWN)
        return;
    if (origin == KC_ORIGIN_OUTPUT && only_asks) {
        kc_writes_defer_input(path);
    } else if (origin == KC_ORIGIN_MIXED) {
        KC_BUFFER(reason);
        kc_buffer_printf(&reason, "it read %s after it had changed it", path);
        kc_packet_send_once(KC_OBSERVE_UNCACHEABLE, kc_buffer_text(&reason));
    } else {
        report_with_aliases(path, 0);
    }
}

void kc_report_read(const char *path)
{
    report_input(path, false);
}

void kc_report_stat(const char *path)
{
    report_input(path, true);
}

/* The path may go through /proc/self, which is another process here. */
static bool get_status(struct stat *out, const char *path, bool follows_last)
{
    KC_BUFFER(real);
    kc_paths_resolve(&real, path, NULL, follows_last);
    return lstat(real.data, out) == 0;
}

void kc_report_create(const char *path)
{
    if (get_status(&(struct stat){0}, path, false))
        kc_report_stat(path); /* the call fails, which tells the command that something is there */
    else
        kc_writes_add(path, KC_WRITE_REPLACE);
}

void kc_report_edit(const char *path)
{
    struct stat status;
    if (reports_edits && get_status(&status, path, true) && S_ISREG(status.st_mode))
        kc_report_read(path);
    kc_writes_add(path, KC_WRITE_EDIT);
}

/* libc loads the time zone at its first use, which in gcc and clang is for __DATE__ or its like. */
static void report_date(const char *path)
{
    const char *given = getenv("TZ"), *zone = given ? given + (*given == ':') : "localtime";
    if (strcmp(kc_path_base(path), kc_path_base(zone)) != 0)
        return;
    KC_BUFFER(program);
    kc_paths_resolve(&program, "/proc/self/exe", NULL, true);
    const char *name = kc_path_base(program.data);
    if (kc_text_after(name, "cc1") || strstr(name, "clang"))
        kc_packet_send_once(KC_OBSERVE_DATE, "");
}

void kc_report_open(const char *path, uint64_t flags)
{
    report_date(path);
    uint64_t access = flags & O_ACCMODE;
    if (flags & O_DIRECTORY) { /* O_TMPFILE has it too */
        /* What it then does with the descriptor is seen under the folder's real path. */
        kc_report_links_along(path);
        kc_report_stat(path);
    } else if (flags & O_PATH) {
        kc_report_stat(path);
    } else if (flags & O_CREAT && flags & O_EXCL) {
        kc_report_create(path);
    } else if (flags & O_TRUNC) {
        kc_writes_add(path, KC_WRITE_TRUNCATE);
    } else if (access != O_WRONLY) {
        kc_report_read(path);
        if (access == O_RDWR || flags & O_CREAT)
            kc_writes_add(path, KC_WRITE_EDIT);
    } else if (flags & O_APPEND && kc_writes_origin(path) != KC_ORIGIN_OUTPUT) {
        kc_writes_add(path, KC_WRITE_APPEND);
    } else {
        if (flags & O_APPEND)
            kc_report_read(path); /* an output is no log, and what was there stays in it */
        kc_report_edit(path);
    }
}

void kc_report_remove(const char *path)
{
    kc_writes_defer_input(path); /* if nothing is there, a run that finds a file does more */
    kc_writes_add(path, KC_WRITE_REPLACE);
}

static bool is_volatile_name(const char *path)
{
    KC_BUFFER(real);
    kc_paths_resolve(&real, path, NULL, false);
    return kc_paths_is_volatile(real.data);
}

static void report_move(const char *from, const char *to)
{
    struct stat status;
    if (get_status(&status, from, true) && S_ISDIR(status.st_mode) &&
        !(is_volatile_name(from) && is_volatile_name(to)))
        kc_packet_send_once(KC_OBSERVE_UNCACHEABLE, "it moved a folder");
    kc_report_read(from);
    kc_writes_add(from, KC_WRITE_REPLACE);
}

void kc_report_rename(const char *from, const char *to, uint64_t flags)
{
    report_move(from, to);
    if (flags & RENAME_EXCHANGE)
        report_move(to, from);
    else if (flags & RENAME_NOREPLACE)
        kc_report_create(to);
    else
        kc_writes_add(to, KC_WRITE_REPLACE);
}

static bool is_new_link(const char *path)
{
    if (kc_map_get(&examined_links, kc_span_text(path)))
        return false;
    char *copy = strdup(path);
    if (!copy || kc_map_put(&examined_links, kc_span_text(copy), copy) < 0)
        _exit(EXIT_FAILURE);
    return true;
}

void kc_report_link(const char *given)
{
    KC_BUFFER(resolved);
    kc_paths_resolve(&resolved, given, is_out_of_trace, false);
    const char *path = resolved.data;
    if (is_out_of_trace(path) || !is_new_link(path))
        return;

    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISLNK(status.st_mode))
        return;
    char *target =
        stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? realpath(path, NULL) : NULL;
    if (!target) {
        kc_report_stat(path); /* absent, or a file, which is read through the link */
        return;
    }

    char *link = strdup(path);
    if (link && alias_count < MAX_ALIASES) {
        aliases[alias_count++] = (struct alias){link, target};
        return;
    }
    free(link);
    free(target);
    kc_packet_send(KC_OBSERVE_UNCACHEABLE, "it resolved too many links to folders");
}

void kc_report_links_along(const char *given)
{
    KC_BUFFER(path);
    kc_paths_resolve(&path, given, is_out_of_trace, true);
    for (char *end = path.data; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        struct stat status;
        if (lstat(path.data, &status) == 0 && S_ISLNK(status.st_mode))
            kc_report_link(path.data);
        *end = kept;
    }
}
