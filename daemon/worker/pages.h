/* Page faults are a quarter of a small compile. These take them before there is a request. */
#pragma once

/* Has malloc() keep what a first compile frees, for every later one to use. */
void kc_pages_keep_freed(void);

/* After a fork, copies the writable pages that are still shared with the parent. */
void kc_pages_unshare(void);
