/* What came of the tasks. */
#pragma once

#include <stdio.h>

#include "client/cli/warm/tasks.h"

/* Lists what is missing on `missing`, and then the failures on standard error. */
void kc_report_problems(const struct kc_tasks *tasks, FILE *missing);

void kc_report_summary(const struct kc_tasks *tasks, uint64_t elapsed_ms);
void kc_report_json(const struct kc_tasks *tasks);
