/* The holds that a command such as `gc` or `unpin` is about. */
#pragma once

#include "daemon/store/database.h"

/* A hold must meet every condition. */
struct kc_selection {
    int64_t uid;       /* of its user, or KC_EVERYONE */
    int64_t publisher; /* or KC_EVERYONE */
    const char *kind;  /* its static name, or NULL for any */
    uint64_t used_by_ms;
    struct kc_buffer keys; /* ranges, of which it must lie in one; empty for any key */
};

/* From a message. KC_EDENIED if it names another user, unless the asker is an administrator. */
int kc_selection_parse(struct kc_selection *out, struct kc_span fields,
                       const struct kc_user *asker);
void kc_selection_deinit(struct kc_selection *selection);

/* Reads one field that names a user, under the same rule. */
int kc_selection_take_user(int64_t *out, struct kc_span value, const struct kc_user *asker);

enum kc_pins {
    KC_UNPINNED,
    KC_PINNED,
    KC_PINNED_OR_NOT,
};

struct kc_selected {
    int64_t entry, uid;
    uint64_t bytes;
};

/* Fills `out` with an array of up to `most` struct kc_selected, and gives their count. */
size_t kc_db_select(struct kc_db *db, const struct kc_selection *selection, enum kc_pins pins,
                    size_t most, struct kc_buffer *out);

/* Keeps one hold of each entry in such an array, and gives their count. */
size_t kc_selected_by_entry(struct kc_buffer *holds);
