#pragma once

#include "common/base/span.h"

/* 0 if the NVRTC of a READY message supports the architecture; else the error says what it does. */
int kc_nvrtc_check_arch(struct kc_span ready, unsigned arch);
