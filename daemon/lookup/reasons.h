/* Putting into one line how a request differs from an earlier one. Any thread may call these. */
#pragma once

#include "common/cuda/spec.h"
#include "daemon/store/history.h"
#include "daemon/users/causes.h"

/* Appends why `earlier`, which may be NULL, does not serve for `now`. `has_namesake` says that the
 * user holds another entry of the name, as the history may lack its build. */
enum kc_cause kc_reason_for(struct kc_buffer *out, const struct kc_past_build *now,
                            const struct kc_past_build *earlier, bool has_namesake);
