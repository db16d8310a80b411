/* The way out of SQLite's write-ahead log on a full disk. */
#pragma once

/*
 * A checkpoint needs room for the log's new pages twice. This reads the log into memory and deletes
 * it before it writes them. Nothing may have the database open, and a crash meanwhile damages it.
 * KC_EIO if nothing was changed, and KC_EPROTOCOL if the database is left damaged.
 */
int kc_wal_checkpoint_via_memory(const char *database);
