/* FIND: what the store knows of a name, for `kerncache explain`. */
#pragma once

#include "daemon/store/reports.h"

/*
 * Adds the asker's "entries" of the name, of what is built from it (as NAME.o), or with a key that
 * starts so, the last used first; and the "last" such build, if the history has one.
 */
kc_report_fn kc_report_name;
