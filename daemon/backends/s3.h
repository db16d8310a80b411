/* The tier in an S3 bucket. s3_listing.h gives the layout of its keys. */
#pragma once

#include "daemon/backends/backend.h"

extern const struct kc_backend kc_s3_backend;
