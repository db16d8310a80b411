/*
 * What one lookup knows of its client's files. It asks the client, who opens them with its own
 * rights, except for the headers of a toolchain of the daemon's. Every digest is computed here.
 *
 * One question is open at a time. It ends with a call of `answered`, always from the loop.
 */
#pragma once

#include "daemon/base/waiter.h"
#include "daemon/cache/receipt.h"
#include "daemon/lookup/prefetched.h"
#include "daemon/nvrtc/toolkit.h"
#include "daemon/users/peer.h"

struct kc_file_info {
    struct kc_stamp stamp;
    struct kc_digest digest;
    bool complete; /* false for a regular file whose digest takes reading it */
    bool local;    /* found by the daemon, not the client */
    bool stable;   /* any change would show, in its stamp or to the watch */
    struct kc_span path;
    struct kc_span file; /* the client's FILE field */
    char bytes[];
};

struct kc_client_files {
    struct kc_registry *registry;
    const struct kc_peer *peer;
    void (*answered)(struct kc_client_files *files, int rc);

    struct kc_toolchain *toolkit; /* whose headers the daemon reads itself; borrowed, or NULL */
    uint64_t generation;          /* of the watch, once this lookup has synced it */
    struct kc_map by_path;
    struct kc_charge charge;

    struct kc_toolkit_read *local_read;
    struct kc_blob *question;
    uint64_t expected; /* the checksum on the receipt that is being checked */
    bool confirmed;    /* the client's answer had that checksum */

    bool reading;
    struct kc_span unanswered; /* the PATH fields of the question whose READs are open */
    bool wants_bytes;
    struct kc_hasher hasher;
    struct kc_list hashing_link;
    uint64_t hashing_file;  /* on that list: the checksum of its batch's first FILE field */
    struct kc_buffer bytes; /* of the file that was read last, if they were wanted */
    struct kc_charge bytes_charge;

    struct kc_prefetched prefetched;
};

void kc_client_files_deinit(struct kc_client_files *files);

static inline bool kc_client_files_is_busy(const struct kc_client_files *files)
{
    return files->question || files->local_read;
}

/* NULL if it has to be asked for. Reading the path again replaces it. */
const struct kc_file_info *kc_client_files_get(struct kc_client_files *files, struct kc_span path);

/* Takes in a FILE field that the client sent unasked. */
int kc_client_files_add(struct kc_client_files *files, struct kc_span path, struct kc_span file);

/*
 * Asks what is at the PATH fields that have no info yet. Unless `reveal_all`, the client is
 * shown the first field at most. Call it only if there is something to ask.
 */
int kc_client_files_stat(struct kc_client_files *files, struct kc_span paths, bool reveal_all);

/* Reads a file anew, which makes its info complete. */
int kc_client_files_read(struct kc_client_files *files, struct kc_span path, bool wants_bytes);

/*
 * Gets the digest that an info lacks and, in the same round trip, some of those that the infos of
 * the PATH fields `later` lack. If another of the user's lookups is hashing that file, as when a
 * parallel build starts on a new node, `waiter` is woken instead, to get the info again.
 */
int kc_client_files_hash(struct kc_client_files *files, const struct kc_file_info *info,
                         struct kc_span later, struct kc_waiter *waiter);

/* Asks for the SEARCH fields of a worker's PREFETCH. The answers go to `prefetched`. */
int kc_client_files_prefetch(struct kc_client_files *files, struct kc_blob *searches);

/* Takes in what a search found at its last path. The many absent ones before it are not kept. */
int kc_client_files_add_prefetched(struct kc_client_files *files, struct kc_span path,
                                   const struct kc_prefetched_search *search);

/* Unless the receipt is outdated: asks its question, or sets `confirmed` if it has none. */
void kc_client_files_check_receipt(struct kc_client_files *files, const struct kc_receipt *receipt);

/* Issues a receipt for a trace, if every file of it is known and stable. */
void kc_client_files_issue_receipt(struct kc_client_files *files, struct kc_span trace,
                                   struct kc_receipt **receipts);

/* Takes the client's CHUNK and FILES. After it succeeds, `files` may have been freed. */
int kc_client_files_receive(struct kc_client_files *files, enum kc_message_type type,
                            struct kc_span body);
