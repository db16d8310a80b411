#include "daemon/server/connection.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/namespaces.h"
#include "daemon/base/json.h"
#include "daemon/base/log.h"
#include "daemon/lookup/lookup.h"
#include "daemon/server/commands.h"

struct connection {
    struct kc_list link;
    struct kc_list busy_link;
    struct kc_connections *owner;
    struct kc_caller caller;
    struct kc_lookup *lookup;
    bool awaits_exit; /* it asked the daemon to stop, and learns that it has by the close */
};

void kc_connections_init(struct kc_connections *connections, struct kc_services *services)
{
    *connections = (struct kc_connections){.services = services, .unmapped_uid = kc_unmapped_uid()};
    kc_list_init(&connections->all);
    kc_list_init(&connections->busy);
}

static void end_exchange(struct connection *connection)
{
    kc_lookup_free(KC_TAKE(connection->lookup));
    kc_rpc_disown(KC_TAKE(connection->caller.rpc));
}

static void close_connection(struct connection *connection)
{
    end_exchange(connection);
    kc_list_remove(&connection->link);
    kc_list_remove(&connection->busy_link);
    kc_channel_close(connection->caller.peer.channel);
    connection->caller.peer.user->connections--;
    free(connection);
}

static void mark_busy(struct connection *connection)
{
    if (!kc_list_linked(&connection->busy_link))
        kc_list_append(&connection->owner->busy, &connection->busy_link);
    connection->owner->active(connection->owner);
}

static void refuse(struct kc_caller *caller, int rc)
{
    struct connection *connection = KC_CONTAINER(caller, struct connection, caller);
    KC_BUFFER(error);
    kc_put_error(&error, rc, kc_error_text(rc));
    kc_channel_send(connection->caller.peer.channel, KC_MSG_ERROR, &error, NULL);
    kc_channel_finish(connection->caller.peer.channel);
    end_exchange(connection);
    mark_busy(connection);
}

static void lookup_ended(void *context, int rc)
{
    struct connection *connection = context;
    kc_lookup_free(KC_TAKE(connection->lookup));
    if (rc < 0) /* an answer to an earlier question may still be on its way */
        kc_channel_finish(connection->caller.peer.channel);
}

static int start_lookup(struct connection *connection, enum kc_message_type type,
                        struct kc_blob *body)
{
    struct kc_lookup *lookup;
    int rc = kc_lookup_new(&lookup, connection->caller.services, &connection->caller.peer, type,
                           body, connection->lookup, lookup_ended, connection);
    if (rc < 0)
        return rc;
    kc_lookup_free(connection->lookup);
    connection->lookup = lookup;
    kc_lookup_resume(lookup);
    return 0;
}

static int stop(struct connection *connection)
{
    if (!kc_user_is_admin(connection->caller.peer.user))
        return kc_fail(KC_EDENIED, "only an administrator may stop a shared daemon");
    connection->awaits_exit = true;
    connection->owner->stop(connection->owner);
    return kc_caller_report(&connection->caller,
                            json_pack("{sb si}", "stopped", true, "pid", getpid()));
}

static int dispatch(struct connection *connection, enum kc_message_type type, struct kc_blob *body)
{
    struct kc_lookup *lookup = connection->lookup;
    if (type == KC_MSG_HEARTBEAT && lookup)
        kc_lookup_receive_heartbeat(lookup, body);
    if (type == KC_MSG_HEARTBEAT)
        return 0;
    if (connection->caller.rpc && connection->caller.rpc->type->receive)
        return kc_rpc_receive(connection->caller.rpc, type, kc_blob_span(body));
    if (lookup && (type == KC_MSG_CHUNK || type == KC_MSG_FILES))
        return kc_lookup_receive(lookup, type, body);
    if (lookup && type == KC_MSG_PUBLISH && kc_lookup_holds_lease(lookup))
        return start_lookup(connection, type, body);
    if (lookup || connection->caller.rpc || kc_channel_is_sending(connection->caller.peer.channel))
        return kc_fail(KC_EPROTOCOL, "message %u came in the middle of an exchange", type);

    if (connection->owner->draining && type == KC_MSG_LOOKUP) {
        kc_channel_finish(connection->caller.peer.channel); /* the client asks the next daemon */
        return 0;
    }
    if (type == KC_MSG_LOOKUP || type == KC_MSG_PUBLISH)
        return start_lookup(connection, type, body);
    connection->caller.json_failures = kc_json_failures();
    if (type == KC_MSG_STOP)
        return stop(connection);
    return kc_commands_dispatch(&connection->caller, type, kc_blob_span(body));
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
        refuse(&((struct connection *)context)->caller, rc);
}

/* No one user may take the last descriptors, whatever the configuration allows. */
static uint64_t connection_limit(const struct kc_connections *connections)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    uint64_t share = connections->services->config->shared ? files.rlim_cur / 2 : files.rlim_cur;
    return KC_MIN(connections->services->config->max_connections_per_user, share);
}

static int admit(const struct connection *connection)
{
    const struct kc_config *config = connection->caller.services->config;
    const struct kc_user *user = connection->caller.peer.user;
    if (!config->shared && user->uid != config->own_uid && user->uid != 0)
        return kc_fail(KC_EDENIED, "this daemon is the private one of user %u", config->own_uid);
    if (config->shared && user->uid == connection->owner->unmapped_uid)
        return kc_fail(KC_EDENIED, "the daemon runs in a user namespace that does not map your "
                                   "uid, so it cannot tell you from other users");
    uint64_t limit = connection_limit(connection->owner);
    if (user->connections > limit)
        return kc_fail(KC_ELIMIT,
                       "user %u is at the limit of %llu connections "
                       "(server.max_connections_per_user)",
                       user->uid, (unsigned long long)limit);
    return 0;
}

void kc_connections_add(struct kc_connections *connections, int fd)
{
    static const struct kc_channel_handlers handlers = {on_message, on_broken};
    KC_CLEANUP(kc_closep) int owned_fd = fd;
    KC_CLEANUP(kc_freep) struct connection *connection = malloc(sizeof(*connection));
    struct ucred credentials;
    struct kc_user *user = NULL;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof(credentials)}) ==
        0)
        user = kc_users_get(&connections->services->users, credentials.uid);
    if (!connection || !user)
        return;

    *connection = (struct connection){.owner = connections,
                                      .caller = {.services = connections->services,
                                                 .peer = {NULL, user, credentials.pid},
                                                 .refuse = refuse}};
    if (kc_channel_new(&connection->caller.peer.channel, connections->services->loop,
                       kc_take_fd(&owned_fd), user, &handlers, connection) < 0)
        return;
    user->connections++;
    kc_list_append(&connections->all, &connection->link);
    int rc = admit(connection);
    if (rc < 0)
        refuse(&connection->caller, rc);
    connection = NULL;
}

static bool has_gone_silent(const struct connection *connection)
{
    const struct kc_channel *channel = connection->caller.peer.channel;
    const struct kc_connections *connections = connection->owner;
    return (kc_channel_is_busy(channel) ||
            (connection->lookup && kc_lookup_awaits_client(connection->lookup))) &&
           uv_now(connections->services->loop) - kc_channel_active_ms(channel) >
               connections->services->config->client_timeout_ms;
}

static bool is_within_exchange(const struct connection *connection)
{
    return connection->lookup || connection->caller.rpc ||
           kc_channel_is_busy(connection->caller.peer.channel);
}

static void send_heartbeat(struct connection *connection)
{
    struct kc_channel *channel = connection->caller.peer.channel;
    if (!kc_channel_is_busy(channel) &&
        uv_now(connection->caller.services->loop) - kc_channel_active_ms(channel) >= KC_SECOND_MS)
        kc_channel_send(channel, KC_MSG_WAIT, NULL, NULL);
}

void kc_connections_tick(struct kc_connections *connections)
{
    /* A frame that is cut short calls no handler, so idle connections are checked now and then. */
    if (uv_now(connections->services->loop) - connections->swept_ms >
        connections->services->config->client_timeout_ms / 2) {
        connections->swept_ms = uv_now(connections->services->loop);
        KC_LIST_EACH (connection, &connections->all, struct connection, link)
            if (is_within_exchange(connection))
                mark_busy(connection);
    }

    KC_LIST_EACH (connection, &connections->busy, struct connection, busy_link) {
        if (has_gone_silent(connection)) {
            kc_log(LOG_NOTICE, "process %d of user %u has gone silent; closing its connection",
                   connection->caller.peer.pid, connection->caller.peer.user->uid);
            close_connection(connection);
        } else if (connection->lookup) {
            kc_lookup_tick(connection->lookup);
        } else if (connection->caller.rpc && connection->caller.rpc->pending) {
            send_heartbeat(connection);
        } else if (!is_within_exchange(connection)) {
            kc_list_remove(&connection->busy_link);
        }
    }
}

void kc_connections_drain(struct kc_connections *connections, bool all)
{
    KC_LIST_EACH (connection, &connections->all, struct connection, link)
        if (!connection->awaits_exit &&
            (all || !is_within_exchange(connection) ||
             (connection->lookup && kc_lookup_depends_on_lease(connection->lookup))))
            close_connection(connection);
}

void kc_connections_deinit(struct kc_connections *connections)
{
    KC_LIST_EACH (connection, &connections->all, struct connection, link) {
        if (connection->awaits_exit)
            kc_channel_keep_open(connection->caller.peer.channel);
        close_connection(connection);
    }
}
