/* Lets builds start only on cores that nothing else wants. Any thread may call these. */
#pragma once

/* Waits until a core is idle, which may be never. One is always left to the job. */
void kc_idle_core_acquire(void);
void kc_idle_core_release(void);
