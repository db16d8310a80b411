/*
 * Commands to a Valkey or Redis server. hiredis writes and reads the protocol, and OpenSSL carries
 * it, because distributions still ship a hiredis that has no TLS.
 *
 * A server takes only so many connections, so a node's threads share a few. The thread whose turn
 * it is sends the commands of those that wait along with its own, and hands out the replies.
 */
#pragma once

#include <hiredis/hiredis.h>
#include <semaphore.h>

#include "common/base/list.h"
#include "daemon/backends/backend.h"

/* Commands that share one round trip. Zeroed is empty. */
struct kc_pipeline {
    struct kc_buffer commands;
    size_t count;
    redisReply *reply; /* to the last command, once the pipeline has run */
    uint64_t sum;      /* of all replies that are numbers */

    /* While it runs. */
    struct kc_list link;
    sem_t woken; /* with a turn, or else with its result */
    int turn;
    int rc;
    char error[320];
};

#define KC_PIPELINE(name) KC_CLEANUP(kc_pipeline_deinit) struct kc_pipeline name = {0}

void kc_pipeline_deinit(struct kc_pipeline *pipeline);

/* The format is that of redisCommand(), in which %b takes bytes and their size. */
void kc_pipeline_add(struct kc_pipeline *pipeline, const char *format, ...);

/* Connects if need be. Commands may be sent twice. An error in reply to any of them is KC_EIO. */
int kc_pipeline_run(struct kc_pipeline *pipeline, struct kc_session *session);

void kc_valkey_disconnect(void *connection);
