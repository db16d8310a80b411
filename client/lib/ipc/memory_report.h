/* The fields of a HEARTBEAT that tell the daemon of this process's memory. */
#pragma once

#include "common/wire/link.h"

/* Puts the cgroup, its limit and what is free in it. */
void kc_memory_report_put(struct kc_buffer *fields);

/* Answers a WAIT that has MEASURE. */
int kc_memory_report_send(struct kc_link *link);
