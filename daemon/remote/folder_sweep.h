/* Keeping the folder within its size. Nodes that sweep at once choose the same files. */
#pragma once

#include "daemon/remote/backend.h"

int kc_folder_sweep(struct kc_session *session);
