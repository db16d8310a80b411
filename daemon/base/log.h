/* The daemon's log: one line an event, on standard error. */
#pragma once

#include <syslog.h>

#include "common/base/cleanup.h"

/* `level` is a syslog level. Control characters are escaped, so users' text cannot forge a line. */
void kc_log(int level, const char *format, ...) KC_PRINTF(2, 3);
