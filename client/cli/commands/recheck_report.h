/* kerncache run --recheck: what came of building each hit again (see lib/core/recheck.h). */
#pragma once

#include "common/base/buffer.h"

/* Makes the folder for what differs, beside the summary's, and names it in the environment. */
int kc_recheck_report_begin(struct kc_buffer *folder, const char *summary_folder);

/* Appends the report on EVENT fields. False if a hit differs, and only then the folder stays. */
bool kc_recheck_report_end(struct kc_buffer *out, struct kc_span events, const char *folder);
