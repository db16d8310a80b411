/*
 * Commands to a Valkey or Redis server. hiredis writes and reads the protocol, and OpenSSL carries
 * it, because distributions still ship a hiredis that has no TLS.
 */
#pragma once

#include <hiredis/hiredis.h>

#include "daemon/remote/backend.h"

/* Commands that share one round trip. Zeroed is empty. */
struct kc_batch {
    struct kc_buffer commands;
    size_t count;
    redisReply *reply; /* to the last command, once the batch has run */
};

#define KC_BATCH(name) KC_CLEANUP(kc_batch_deinit) struct kc_batch name = {0}

void kc_batch_deinit(struct kc_batch *batch);

/* The format is that of redisCommand(), in which %b takes bytes and their size. */
void kc_batch_add(struct kc_batch *batch, const char *format, ...);

/* Connects if need be. Commands may be sent twice. An error in reply to any of them is KC_EIO. */
int kc_batch_run(struct kc_batch *batch, struct kc_session *session);

void kc_session_disconnect(struct kc_session *session);
