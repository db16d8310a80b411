/*
 * A thread of the daemon serves one user after another, and its error message may hold a build log.
 * So the message is forgotten wherever the thread turns to another's work: before a channel's
 * handler, around a waiter's, and around a work item.
 */
#pragma once

#include "common/base/error.h"

static inline void kc_error_forget(void)
{
    if (*kc_error_message())
        kc_error_set("%s", "");
}

/* The thread's message, or the code's own text if the failure set none. */
static inline const char *kc_error_text(int rc)
{
    return *kc_error_message() ? kc_error_message() : kc_strerror(rc);
}
