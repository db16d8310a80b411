#include "client/helpers/observe/listings.h"

#include "client/helpers/observe/paths.h"
#include "client/helpers/observe/report.h"
#include "client/lib/files/listing.h"
#include "common/fs/paths.h"

/*
 * Python lists each folder on its search path, only to look for modules there. It first stats the
 * folder for the zip importer, for the path hook and for its mtime. A listing that is not known by
 * that sign counts in full, which can cost a hit and never a fresh result.
 */
#define STATS_BEFORE_IMPORT 3

static struct kc_buffer last_path;
static unsigned stats_in_a_row;

void kc_listings_see_call(const char *path, bool is_stat)
{
    if (strcmp(path, kc_buffer_text(&last_path)) != 0) {
        kc_buffer_truncate(&last_path, 0);
        kc_buffer_append(&last_path, kc_span_text(path));
        stats_in_a_row = 0;
    }
    stats_in_a_row += is_stat;
}

static bool is_for_import(const char *folder)
{
    KC_BUFFER(path);
    kc_paths_resolve(&path, kc_buffer_text(&last_path), NULL, true);
    if (stats_in_a_row < STATS_BEFORE_IMPORT || strcmp(path.data, folder) != 0)
        return false;
    kc_paths_resolve(&path, "/proc/self/exe", NULL, true);
    return kc_text_after(kc_path_base(path.data), "python");
}

void kc_listings_report(const char *link)
{
    KC_BUFFER(path);
    kc_paths_resolve(&path, link, NULL, true);
    kc_buffer_printf(&path, "/%s",
                     is_for_import(path.data) ? KC_LISTING_OF_MODULES : KC_LISTING_OF_ALL);
    if (path.failed)
        _exit(EXIT_FAILURE);
    kc_report_read(path.data);
}
