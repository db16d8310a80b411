/* The client's files, for the daemon, which opens none of them itself. */
#pragma once

#include "client/lib/ipc/exchange.h"

/* Answers STAT or READ. KC_ECANCELED if a file is not as it was noted. */
int kc_answer_question(struct kc_exchange *exchange, const struct kc_message *question);
