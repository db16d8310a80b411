/* The tier in a folder on a shared file system, laid out as folder_layout.h says. */
#pragma once

#include "daemon/backends/backend.h"

extern const struct kc_backend kc_folder_backend;
