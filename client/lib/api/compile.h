#pragma once

#include "kerncache.h"

/* As kc_compile(), with one more name expression unless that is NULL. */
int kc_compile_with_name(const struct kc_request *request, const char *expression,
                         struct kc_result **out);
