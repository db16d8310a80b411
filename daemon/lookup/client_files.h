/*
 * What one lookup has seen of its client's files. It asks the client, who opens them with its own
 * rights, except for the headers of a toolchain of the daemon's. Every digest is computed here.
 *
 * One question is open at a time. It ends with a call of `answered`, never from within the asking.
 */
#pragma once

#include "daemon/cache/receipt.h"
#include "daemon/nvrtc/toolkit.h"
#include "daemon/users/peer.h"

struct kc_sighting {
    struct kc_stamp stamp;
    struct kc_digest digest;
    bool complete; /* false for a regular file whose digest takes reading it */
    bool local;    /* seen by the daemon, not the client */
    bool lasting;  /* any change would show, in its stamp or to the watch */
    struct kc_span path;
    struct kc_span file; /* the client's FILE field */
    char bytes[];
};

struct kc_witness {
    struct kc_registry *registry;
    const struct kc_peer *peer;
    void (*answered)(struct kc_witness *witness, int rc);

    struct kc_toolchain *toolkit; /* whose headers the daemon looks at itself; borrowed, or NULL */
    uint64_t generation;          /* of the watch, once this lookup has synced it */
    struct kc_map sightings;
    struct kc_charge charge;

    struct kc_toolkit_look *look;
    struct kc_blob *question;
    uint64_t expected; /* the checksum of a receipt, whose question is open */
    bool confirmed;    /* it came */

    bool reading;
    bool wants_bytes;
    struct kc_hasher hasher;
    struct kc_buffer bytes; /* of the file that was read last, if they were wanted */
    struct kc_charge bytes_charge;
};

void kc_witness_deinit(struct kc_witness *witness);

static inline bool kc_witness_is_busy(const struct kc_witness *witness)
{
    return witness->question || witness->look;
}

/* NULL if it has to be asked for. Reading the path again replaces the sighting. */
const struct kc_sighting *kc_witness_recall(struct kc_witness *witness, struct kc_span path);

/* Takes in a FILE field that the client sent unasked. */
int kc_witness_note(struct kc_witness *witness, struct kc_span path, struct kc_span file);

/*
 * Asks what is at the PATH fields that have no sighting yet. Unless `reveal_all`, the client is
 * shown the first field at most. Call it only if there is something to ask.
 */
int kc_witness_ask(struct kc_witness *witness, struct kc_span paths, bool reveal_all);

/* Reads a file anew, which gives it a complete sighting. */
int kc_witness_read(struct kc_witness *witness, struct kc_span path, bool wants_bytes);

/* Asks a receipt's question, or sets `confirmed` at once if it has none. False if outdated. */
bool kc_witness_confirm(struct kc_witness *witness, const struct kc_receipt *receipt);

/* Issues a receipt for a trace that has been seen whole, if all its sightings last. */
void kc_witness_issue(struct kc_witness *witness, struct kc_span trace,
                      struct kc_receipt **receipts);

/* Takes the client's CHUNK and FILES. After it succeeds the witness may be gone. */
int kc_witness_receive(struct kc_witness *witness, enum kc_message_type type, struct kc_span body);
