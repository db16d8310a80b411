#include "daemon/server/connection.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "daemon/base/log.h"
#include "daemon/server/commands.h"
#include "daemon/server/rpc.h"

static void end_exchange(struct kc_connection *connection)
{
    kc_lookup_free(KC_TAKE(connection->lookup));
    kc_command_disown(KC_TAKE(connection->command));
    kc_exchange_disown(KC_TAKE(connection->exchange));
}

static void close_connection(struct kc_connection *connection)
{
    end_exchange(connection);
    kc_list_remove(&connection->link);
    kc_list_remove(&connection->busy_link);
    kc_channel_close(connection->peer.channel);
    connection->peer.user->connections--;
    connection->server->connection_count--;
    free(connection);
}

static void mark_busy(struct kc_connection *connection)
{
    if (!kc_list_linked(&connection->busy_link))
        kc_list_append(&connection->server->busy, &connection->busy_link);
    kc_server_stir(connection->server);
}

int kc_connection_report(struct kc_connection *connection, json_t *report)
{
    KC_CLEANUP(kc_freep) char *text = json_dumps(report, JSON_COMPACT);
    json_decref(report);
    if (!text)
        return kc_fail_memory();
    KC_BUFFER(fields);
    kc_put_text(&fields, KC_TAG_JSON, text);
    kc_channel_send(connection->peer.channel, KC_MSG_REPORT, &fields, NULL);
    return 0;
}

void kc_connection_refuse(struct kc_connection *connection, int rc)
{
    KC_BUFFER(error);
    kc_put_error(&error, rc, kc_error_message());
    kc_channel_send(connection->peer.channel, KC_MSG_ERROR, &error, NULL);
    kc_channel_finish(connection->peer.channel);
    end_exchange(connection);
    mark_busy(connection);
}

static void lookup_ended(void *context, int rc)
{
    struct kc_connection *connection = context;
    kc_lookup_free(KC_TAKE(connection->lookup));
    if (rc < 0) /* an answer to an earlier question may still be on its way */
        kc_channel_finish(connection->peer.channel);
}

static int start_lookup(struct kc_connection *connection, enum kc_message_type type,
                        struct kc_blob *body)
{
    struct kc_lookup *lookup;
    int rc = kc_lookup_new(&lookup, &connection->server->builds, &connection->peer, type, body,
                           connection->lookup, lookup_ended, connection);
    if (rc < 0)
        return rc;
    kc_lookup_free(connection->lookup);
    connection->lookup = lookup;
    kc_lookup_resume(lookup);
    return 0;
}

static int dispatch(struct kc_connection *connection, enum kc_message_type type,
                    struct kc_blob *body)
{
    struct kc_lookup *lookup = connection->lookup;
    if (type == KC_MSG_HEARTBEAT)
        return 0;
    if (connection->exchange)
        return kc_exchange_receive(connection->exchange, type, kc_blob_span(body));
    if (lookup && (type == KC_MSG_CHUNK || type == KC_MSG_FILES))
        return kc_lookup_receive(lookup, type, body);
    if (lookup && type == KC_MSG_PUBLISH && kc_lookup_holds_lease(lookup))
        return start_lookup(connection, type, body);
    if (lookup || connection->command || kc_channel_is_sending(connection->peer.channel))
        return kc_fail(KC_EPROTOCOL, "message %u came in the middle of an exchange", type);

    if (connection->server->draining_ms && type == KC_MSG_LOOKUP) {
        kc_channel_finish(connection->peer.channel); /* the client asks the next daemon */
        return 0;
    }
    if (type == KC_MSG_LOOKUP || type == KC_MSG_PUBLISH)
        return start_lookup(connection, type, body);
    return kc_command_start(connection, type, kc_blob_span(body));
}

static int on_message(void *context, enum kc_message_type type, struct kc_blob *body)
{
    mark_busy(context);
    return dispatch(context, type, body);
}

static void on_broken(void *context, int rc)
{
    if (rc == KC_EUNREACHABLE)
        close_connection(context);
    else
        kc_connection_refuse(context, rc);
}

/* No one user may take the last descriptors, whatever the configuration allows. */
static uint64_t connection_limit(const struct kc_server *server)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    uint64_t share = server->config.shared ? files.rlim_cur / 2 : files.rlim_cur;
    return KC_MIN(server->config.max_connections_per_user, share);
}

static int admit(const struct kc_connection *connection)
{
    const struct kc_config *config = &connection->server->config;
    const struct kc_user *user = connection->peer.user;
    if (!config->shared && user->uid != config->own_uid && user->uid != 0)
        return kc_fail(KC_EDENIED, "this daemon is the private one of user %u", config->own_uid);
    if (config->shared && user->uid == connection->server->unmapped_uid)
        return kc_fail(KC_EDENIED, "the daemon runs in a user namespace that does not map your "
                                   "uid, so it cannot tell you from other users");
    uint64_t limit = connection_limit(connection->server);
    if (user->connections > limit)
        return kc_fail(KC_ELIMIT,
                       "user %u is at the limit of %llu connections "
                       "(server.max_connections_per_user)",
                       user->uid, (unsigned long long)limit);
    return 0;
}

void kc_connection_open(struct kc_server *server, int fd)
{
    static const struct kc_channel_handlers handlers = {on_message, on_broken};
    KC_CLEANUP(kc_closep) int owned_fd = fd;
    KC_CLEANUP(kc_freep) struct kc_connection *connection = malloc(sizeof(*connection));
    struct ucred credentials;
    struct kc_user *user = NULL;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof(credentials)}) ==
        0)
        user = kc_users_get(&server->users, credentials.uid);
    if (!connection || !user)
        return;

    *connection = (struct kc_connection){.server = server, .peer = {NULL, user, credentials.pid}};
    if (kc_channel_new(&connection->peer.channel, server->loop, kc_take_fd(&owned_fd), user,
                       &handlers, connection) < 0)
        return;
    user->connections++;
    server->connection_count++;
    kc_list_append(&server->connections, &connection->link);
    int rc = admit(connection);
    if (rc < 0)
        kc_connection_refuse(connection, rc);
    connection = NULL;
}

static bool has_gone_silent(const struct kc_connection *connection)
{
    const struct kc_channel *channel = connection->peer.channel;
    const struct kc_server *server = connection->server;
    return (kc_channel_is_busy(channel) ||
            (connection->lookup && kc_lookup_awaits_client(connection->lookup))) &&
           uv_now(server->loop) - kc_channel_active_ms(channel) > server->config.client_timeout_ms;
}

static bool is_within_exchange(const struct kc_connection *connection)
{
    return connection->lookup || connection->command || connection->exchange ||
           kc_channel_is_busy(connection->peer.channel);
}

static void show_life(struct kc_connection *connection)
{
    struct kc_channel *channel = connection->peer.channel;
    if (!kc_channel_is_busy(channel) &&
        uv_now(connection->server->loop) - kc_channel_active_ms(channel) >= KC_SECOND_MS)
        kc_channel_send(channel, KC_MSG_WAIT, NULL, NULL);
}

void kc_connections_tick(struct kc_server *server)
{
    /* A frame that is cut short calls no handler, so idle connections get a look now and then. */
    if (uv_now(server->loop) - server->swept_ms > server->config.client_timeout_ms / 2) {
        server->swept_ms = uv_now(server->loop);
        KC_LIST_EACH (connection, &server->connections, struct kc_connection, link)
            if (is_within_exchange(connection))
                mark_busy(connection);
    }

    KC_LIST_EACH (connection, &server->busy, struct kc_connection, busy_link) {
        if (has_gone_silent(connection)) {
            kc_log(LOG_NOTICE, "process %d of user %u has gone silent; closing its connection",
                   connection->peer.pid, connection->peer.user->uid);
            close_connection(connection);
        } else if (connection->lookup) {
            kc_lookup_tick(connection->lookup);
        } else if (connection->command || (connection->exchange && connection->exchange->steps)) {
            show_life(connection);
        } else if (!is_within_exchange(connection)) {
            kc_list_remove(&connection->busy_link);
        }
    }
}

void kc_connections_drain(struct kc_server *server, bool all)
{
    KC_LIST_EACH (connection, &server->connections, struct kc_connection, link)
        if (!connection->awaits_exit &&
            (all || !is_within_exchange(connection) ||
             (connection->lookup && kc_lookup_depends_on_lease(connection->lookup))))
            close_connection(connection);
}

void kc_connections_close(struct kc_server *server)
{
    KC_LIST_EACH (connection, &server->connections, struct kc_connection, link) {
        if (connection->awaits_exit)
            kc_channel_keep_open(connection->peer.channel);
        close_connection(connection);
    }
}
