/* kerncache explain, once its arguments are parsed. */
#pragma once

#include "client/lib/core/request.h"

/* `request` is the one that `compile` would make of the operand. Gives the exit status. */
int kc_cli_explain_operand(const struct kc_request *request, const char *operand, bool json);
