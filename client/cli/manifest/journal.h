/* Reads the records that a job's processes leave beside a manifest (see lib/core/record.h). */
#pragma once

#include <jansson.h>

#include "common/base/buffer.h"

struct kc_journal {
    json_t *entries; /* laid out as a manifest, with absolute paths */
    size_t count;
    struct kc_buffer folder;
    struct kc_buffer paths; /* of the records that were read, as PATH fields */
};

void kc_journal_deinit(struct kc_journal *journal);

bool kc_journal_exists(const char *manifest_path);

/* Fills a zeroed journal. Without a folder it has no entries. */
int kc_journal_read(struct kc_journal *journal, const char *manifest_path);

/* Deletes the records that were read, and the folder if it is then empty. */
void kc_journal_remove(const struct kc_journal *journal);

/* A record as a manifest of one entry. */
int kc_journal_parse_record(json_t **out, const char *name, struct kc_span record);
