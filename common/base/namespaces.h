/* User namespaces, in which every uid from outside appears as one and the same. */
#pragma once

#include <sys/types.h>

#define KC_NO_UID ((uid_t)-1)

/* That uid, or KC_NO_UID where it names a real user, as it does outside any container. */
uid_t kc_unmapped_uid(void);
