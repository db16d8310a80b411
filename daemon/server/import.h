/*
 * IMPORT: a bundle in CHUNKs, of which the last is empty. The daemon asks for each with MORE,
 * checks the whole, and adds it to the store in one transaction.
 */
#pragma once

#include "daemon/server/rpc.h"

int kc_import_start(struct kc_caller *caller);
