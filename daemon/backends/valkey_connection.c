#include "daemon/backends/valkey_connection.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "common/base/error.h"
#include "common/base/units.h"

enum {
    READ_BYTES = 64 << 10,
    MAX_REPLY_BYTES = KC_MAX_OBJECT_BYTES + READ_BYTES,
};

KC_DEFINE_CLEANUP(redisReader *, redisReaderFree)
KC_DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

void kc_pipeline_deinit(struct kc_pipeline *pipeline)
{
    kc_buffer_deinit(&pipeline->commands);
    freeReplyObject(KC_TAKE(pipeline->reply));
}

void kc_pipeline_add(struct kc_pipeline *pipeline, const char *format, ...)
{
    char *command;
    va_list arguments;
    va_start(arguments, format);
    int size = redisvFormatCommand(&command, format, arguments);
    va_end(arguments);
    if (size < 0) {
        pipeline->commands.failed = true;
        return;
    }
    kc_buffer_append(&pipeline->commands, KC_SPAN(command, (size_t)size));
    redisFreeCommand(command);
    pipeline->count++;
}

void kc_valkey_disconnect(void *connection)
{
    BIO_free_all(connection);
}

static int fail_late(const struct kc_session *session)
{
    return kc_fail(KC_ETIMEOUT, "no answer within %s (cluster.timeout)",
                   kc_format_ms(session->endpoint->timeout_ms).text);
}

static int fail_connection(const struct kc_session *session)
{
    int error = errno;
    const char *trouble = kc_tls_trouble();
    if (error == EAGAIN || error == EINPROGRESS)
        return fail_late(session);
    if (!trouble)
        trouble = error ? strerror(error) : "the server closed the connection";
    return kc_fail(KC_EUNREACHABLE, "%s", trouble);
}

static int send_commands(struct kc_session *session, struct kc_span rest, uint64_t deadline_ms)
{
    for (size_t size; rest.size > 0; rest = kc_span_skip(rest, size)) {
        if (kc_now_ms() > deadline_ms)
            return fail_late(session);
        errno = 0;
        if (!BIO_write_ex(session->connection, rest.data, rest.size, &size))
            return fail_connection(session);
    }
    return 0;
}

static int receive_reply(struct kc_session *session, redisReader *reader, uint64_t deadline_ms,
                         redisReply **out)
{
    char bytes[READ_BYTES];
    for (size_t total = 0, size; total <= MAX_REPLY_BYTES; total += size) {
        if (redisReaderGetReply(reader, (void **)out) != REDIS_OK)
            return kc_fail(KC_EUNREACHABLE, "it does not answer as Valkey does: %s",
                           reader->errstr);
        if (*out)
            return 0;
        if (kc_now_ms() > deadline_ms)
            return fail_late(session);
        errno = 0;
        if (!BIO_read_ex(session->connection, bytes, sizeof(bytes), &size))
            return fail_connection(session);
        redisReaderFeed(reader, bytes, size);
    }
    return kc_fail(KC_EPROTOCOL, "the server's answer is larger than any object");
}

/* Keeps the connection only if every reply was read. */
static int exchange(struct kc_session *session, struct kc_pipeline *pipeline)
{
    KC_CLEANUP(redisReaderFreep) redisReader *reader = redisReaderCreate();
    if (!reader || pipeline->commands.failed)
        return kc_fail_memory();
    uint64_t deadline_ms = kc_now_ms() + session->endpoint->timeout_ms;
    int refusal = 0;
    pipeline->sum = 0;
    int rc = send_commands(session, kc_buffer_span(&pipeline->commands), deadline_ms);
    for (size_t i = 0; rc == 0 && i < pipeline->count; i++) {
        freeReplyObject(KC_TAKE(pipeline->reply));
        rc = receive_reply(session, reader, deadline_ms, &pipeline->reply);
        if (rc == 0 && pipeline->reply->type == REDIS_REPLY_INTEGER)
            pipeline->sum += (uint64_t)pipeline->reply->integer;
        if (rc == 0 && refusal == 0 && pipeline->reply->type == REDIS_REPLY_ERROR)
            refusal = kc_fail(KC_EIO, "the server says: %.200s", pipeline->reply->str);
    }
    if (rc < 0)
        kc_valkey_disconnect(KC_TAKE(session->connection));
    else
        kc_session_mark_alive(session);
    return rc < 0 ? rc : refusal;
}

static int open_socket(struct kc_session *session)
{
    const struct kc_endpoint *endpoint = session->endpoint;
    char port[16];
    snprintf(port, sizeof(port), "%u", endpoint->address.port);
    KC_CLEANUP(freeaddrinfop) struct addrinfo *found = NULL;
    int error = getaddrinfo(endpoint->address.host, port,
                            &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error)
        return kc_fail(KC_EUNREACHABLE, "cannot find the host: %s", gai_strerror(error));

    struct timeval timeout = {.tv_sec = (time_t)(endpoint->timeout_ms / 1000),
                              .tv_usec = (suseconds_t)(endpoint->timeout_ms % 1000 * 1000)};
    int rc = KC_EUNREACHABLE;
    for (struct addrinfo *each = found; each; each = each->ai_next) {
        KC_CLEANUP(kc_closep) int fd = socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) == 0 &&
            setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
            connect(fd, each->ai_addr, each->ai_addrlen) == 0 &&
            (session->connection = BIO_new_socket(fd, BIO_CLOSE))) {
            kc_take_fd(&fd);
            return 0;
        }
        rc = fail_connection(session);
    }
    return rc;
}

static int start_tls(struct kc_session *session)
{
    const char *host = session->endpoint->address.host;
    SSL *tls;
    BIO *filter = BIO_new_ssl(session->endpoint->tls, 1);
    if (!filter)
        return kc_fail_memory();
    session->connection = BIO_push(filter, session->connection);
    BIO_get_ssl(filter, &tls);
    SSL_set_quiet_shutdown(tls, 1); /* or closing would wait for a server that is stalled */
    errno = 0;
    if (SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host) &&
        BIO_do_handshake(filter) > 0)
        return 0;
    int rc = fail_connection(session);
    long verdict = SSL_get_verify_result(tls);
    if (verdict != X509_V_OK)
        return kc_fail(rc, "its certificate is refused (cluster.ca_file): %s",
                       X509_verify_cert_error_string(verdict));
    return kc_fail(rc, "TLS failed: %s", kc_error_message());
}

static int log_in(struct kc_session *session)
{
    const struct kc_address *address = &session->endpoint->address;
    KC_PIPELINE(pipeline);
    if (*address->password)
        kc_pipeline_add(&pipeline, "AUTH %s %s", *address->user ? address->user : "default",
                        address->password);
    if (address->database > 0)
        kc_pipeline_add(&pipeline, "SELECT %u", address->database);
    kc_pipeline_add(&pipeline, "PING");
    return exchange(session, &pipeline);
}

static int connect_to_server(struct kc_session *session)
{
    ERR_clear_error();
    int rc = open_socket(session);
    if (rc == 0 && session->endpoint->tls)
        rc = start_tls(session);
    if (rc == 0)
        rc = log_in(session);
    if (rc == 0)
        return 0;
    kc_valkey_disconnect(KC_TAKE(session->connection));
    return KC_EUNREACHABLE;
}

int kc_pipeline_run(struct kc_pipeline *pipeline, struct kc_session *session)
{
    /* A server that has restarted, or closes idle connections, is not down. */
    int rc = session->connection ? exchange(session, pipeline) : KC_EUNREACHABLE;
    if (rc == KC_EUNREACHABLE && (rc = connect_to_server(session)) == 0)
        rc = exchange(session, pipeline);
    return rc == KC_ETIMEOUT ? KC_EUNREACHABLE : rc;
}
