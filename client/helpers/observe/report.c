#include "client/helpers/observe/report.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/base/map.h"

#define MAX_ALIASES 64

/*
 * A link to a folder that the command has resolved by itself, as gcc does for system headers. What
 * it then reads under `target` is reported under `link` too, so that moving the link is noticed.
 */
struct alias {
    char *link;
    char *target;
};

static const char *scratch_folders[2]; /* as given, and resolved */
static struct kc_map settled_paths;    /* reported, or the command's own */
static struct kc_map examined_links;
static struct alias aliases[MAX_ALIASES];
static size_t alias_count;

void kc_report_send(enum kc_observe_packet kind, const char *text)
{
    char packet[KC_OBSERVE_PACKET_BYTES];
    int size = snprintf(packet, sizeof(packet), "%c%s", kind, text);
    if (size >= (int)sizeof(packet))
        size = snprintf(packet, sizeof(packet), "%ca path is too long", KC_OBSERVE_UNCACHEABLE);

    /* Without the library nobody wants the result, and exiting kills the command. */
    if (send(STDIN_FILENO, packet, size, MSG_NOSIGNAL) < 0 ||
        (packet[0] == KC_OBSERVE_INPUT && recv(STDIN_FILENO, packet, 1, 0) <= 0))
        _exit(EXIT_FAILURE);
}

void kc_report_init(const char *scratch)
{
    const char *resolved = realpath(scratch, NULL);
    scratch_folders[0] = scratch;
    scratch_folders[1] = resolved ? resolved : scratch;
}

/* What follows `folder` in the path, if that is the folder or lies in it. */
static const char *within(const char *path, const char *folder)
{
    const char *rest = kc_text_after(path, folder);
    return rest && (*rest == '/' || *rest == '\0') ? rest : NULL;
}

static bool is_left_out(const char *path)
{
    /* It differs from node to node, and the libraries that it leads to are reported. */
    if (strcmp(path, "/etc/ld.so.cache") == 0)
        return true;
    if (strstr(path, "/../"))
        return false;
    return within(path, scratch_folders[0]) || within(path, scratch_folders[1]) ||
           within(path, "/proc") || within(path, "/sys") ||
           (within(path, "/dev") && !within(path, "/dev/shm"));
}

/* Whether the path is new to the set. */
static bool add(struct kc_map *set, const char *path)
{
    if (kc_map_get(set, kc_span_text(path)))
        return false;
    char *copy = strdup(path);
    if (!copy || kc_map_put(set, kc_span_text(copy), copy) < 0)
        _exit(EXIT_FAILURE);
    return true;
}

/* Each alias applies once, as a link may lead to a folder above itself. */
// NOLINTNEXTLINE(misc-no-recursion)
static void report_with_aliases(const char *path, uint64_t applied)
{
    if (add(&settled_paths, path))
        kc_report_send(KC_OBSERVE_INPUT, path);

    for (size_t i = 0; i < alias_count; i++) {
        const char *rest = within(path, aliases[i].target);
        if (!rest || applied >> i & 1 || within(path, aliases[i].link))
            continue;
        KC_CLEANUP(kc_freep) char *other = NULL;
        if (asprintf(&other, "%s%s", aliases[i].link, rest) < 0)
            _exit(EXIT_FAILURE);
        report_with_aliases(other, applied | UINT64_C(1) << i);
    }
}

void kc_report_input(const char *path)
{
    if (!is_left_out(path))
        report_with_aliases(path, 0);
}

void kc_report_output(const char *path)
{
    add(&settled_paths, path);
}

void kc_report_link(const char *path)
{
    if (is_left_out(path) || !add(&examined_links, path))
        return;

    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISLNK(status.st_mode))
        return;
    char *target =
        stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? realpath(path, NULL) : NULL;
    if (!target) {
        kc_report_input(path); /* absent, or a file, which is read through the link */
        return;
    }

    char *link = strdup(path);
    if (link && alias_count < MAX_ALIASES) {
        aliases[alias_count++] = (struct alias){link, target};
        return;
    }
    free(link);
    free(target);
    kc_report_send(KC_OBSERVE_UNCACHEABLE, "it resolved too many links to folders");
}

void kc_report_links_along(const char *path)
{
    char folder[KC_OBSERVE_PACKET_BYTES];
    struct stat status;
    for (const char *end = strchr(path + 1, '/'); end; end = strchr(end + 1, '/')) {
        snprintf(folder, sizeof(folder), "%.*s", (int)(end - path), path);
        if (lstat(folder, &status) == 0 && S_ISLNK(status.st_mode))
            kc_report_link(folder);
    }
}
