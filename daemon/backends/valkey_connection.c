#include "daemon/backends/valkey_connection.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>

#include "common/base/error.h"
#include "common/base/units.h"

enum {
    CONNECTIONS = 4,
    BATCH_BYTES = 256 << 10, /* of commands, from which no more are added */
    READ_BYTES = 64 << 10,
    MAX_REPLY_BYTES = KC_MAX_OBJECT_BYTES + READ_BYTES,
};

/* What the threads of one of the dispatcher's pools share. It is their sessions' `connection`. */
struct shared {
    pthread_mutex_t lock;
    unsigned threads;
    struct kc_list queue; /* of pipelines, which wait only while all connections are busy */
    BIO *connections[CONNECTIONS];
    bool busy[CONNECTIONS];
};

static struct shared shared_by_pool[2] = {{.lock = PTHREAD_MUTEX_INITIALIZER},
                                          {.lock = PTHREAD_MUTEX_INITIALIZER}};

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

static int send_commands(struct kc_session *session, BIO **connection, struct kc_span rest,
                         uint64_t deadline_ms)
{
    for (size_t size; rest.size > 0; rest = kc_span_skip(rest, size)) {
        if (kc_now_ms() > deadline_ms)
            return fail_late(session);
        errno = 0;
        if (!BIO_write_ex(*connection, rest.data, rest.size, &size))
            return fail_connection(session);
    }
    return 0;
}

static int receive_reply(struct kc_session *session, BIO **connection, redisReader *reader,
                         uint64_t deadline_ms, redisReply **out)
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
        if (!BIO_read_ex(*connection, bytes, sizeof(bytes), &size))
            return fail_connection(session);
        redisReaderFeed(reader, bytes, size);
    }
    return kc_fail(KC_EPROTOCOL, "the server's answer is larger than any object");
}

/* Gives the result to the pipeline's own thread, which may free it at once. */
static void finish(struct kc_pipeline *pipeline, int rc)
{
    kc_list_remove(&pipeline->link);
    pipeline->rc = rc;
    if (rc < 0)
        snprintf(pipeline->error, sizeof(pipeline->error), "%s", kc_error_message());
    sem_post(&pipeline->woken);
}

static int receive_replies(struct kc_session *session, BIO **connection, redisReader *reader,
                           struct kc_pipeline *pipeline)
{
    uint64_t deadline_ms = kc_now_ms() + session->endpoint->timeout_ms;
    int refusal = 0;
    pipeline->sum = 0;
    for (size_t i = 0; i < pipeline->count; i++) {
        freeReplyObject(KC_TAKE(pipeline->reply));
        int rc = receive_reply(session, connection, reader, deadline_ms, &pipeline->reply);
        if (rc < 0)
            return rc;
        if (pipeline->reply->type == REDIS_REPLY_INTEGER)
            pipeline->sum += (uint64_t)pipeline->reply->integer;
        if (refusal == 0 && pipeline->reply->type == REDIS_REPLY_ERROR)
            refusal = kc_fail(KC_EIO, "the server says: %.200s", pipeline->reply->str);
    }
    kc_session_mark_alive(session);
    finish(pipeline, refusal);
    return 0;
}

/* One round trip. After an error the connection is closed, and the batch has what is unanswered. */
static int exchange(struct kc_session *session, BIO **connection, struct kc_list *batch)
{
    KC_BUFFER(commands);
    KC_LIST_EACH (pipeline, batch, struct kc_pipeline, link)
        kc_buffer_append(&commands, kc_buffer_span(&pipeline->commands));
    KC_CLEANUP(redisReaderFreep) redisReader *reader = redisReaderCreate();
    if (!reader || commands.failed)
        return kc_fail_memory();
    int rc = send_commands(session, connection, kc_buffer_span(&commands),
                           kc_now_ms() + session->endpoint->timeout_ms);
    while (rc == 0 && !kc_list_empty(batch))
        rc = receive_replies(session, connection, reader,
                             KC_LIST_FIRST(batch, struct kc_pipeline, link));
    if (rc < 0)
        BIO_free_all(KC_TAKE(*connection));
    return rc;
}

static int result_of(const struct kc_pipeline *pipeline)
{
    return pipeline->rc < 0 ? kc_fail(pipeline->rc, "%s", pipeline->error) : 0;
}

static int open_socket(struct kc_session *session, BIO **connection)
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
            (*connection = BIO_new_socket(fd, BIO_CLOSE))) {
            kc_take_fd(&fd);
            return 0;
        }
        rc = fail_connection(session);
    }
    return rc;
}

static int start_tls(struct kc_session *session, BIO **connection)
{
    const char *host = session->endpoint->address.host;
    SSL *tls;
    BIO *filter = BIO_new_ssl(session->endpoint->tls, 1);
    if (!filter)
        return kc_fail_memory();
    *connection = BIO_push(filter, *connection);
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

static int log_in(struct kc_session *session, BIO **connection)
{
    const struct kc_address *address = &session->endpoint->address;
    KC_PIPELINE(pipeline);
    if (*address->password)
        kc_pipeline_add(&pipeline, "AUTH %s %s", *address->user ? address->user : "default",
                        address->password);
    if (address->database > 0)
        kc_pipeline_add(&pipeline, "SELECT %u", address->database);
    kc_pipeline_add(&pipeline, "PING");
    if (pipeline.commands.failed)
        return kc_fail_memory();
    struct kc_list batch;
    kc_list_init(&batch);
    kc_list_append(&batch, &pipeline.link);
    sem_init(&pipeline.woken, 0, 0);
    int rc = exchange(session, connection, &batch);
    return rc < 0 ? rc : result_of(&pipeline);
}

static int connect_to_server(struct kc_session *session, BIO **connection)
{
    ERR_clear_error();
    int rc = open_socket(session, connection);
    if (rc == 0 && session->endpoint->tls)
        rc = start_tls(session, connection);
    if (rc == 0)
        rc = log_in(session, connection);
    if (rc == 0)
        return 0;
    BIO_free_all(KC_TAKE(*connection));
    return KC_EUNREACHABLE;
}

void kc_valkey_disconnect(void *connection)
{
    struct shared *shared = connection;
    pthread_mutex_lock(&shared->lock);
    shared->threads--;
    for (size_t i = 0; shared->threads == 0 && i < CONNECTIONS; i++)
        BIO_free_all(KC_TAKE(shared->connections[i]));
    pthread_mutex_unlock(&shared->lock);
}

/* Gives the connection that this thread is to use, or -1 once another has run its pipeline. */
static int await_turn(struct kc_pipeline *pipeline, struct kc_session *session)
{
    struct shared *shared = &shared_by_pool[session->bulky];
    pthread_mutex_lock(&shared->lock);
    if (!session->connection && shared->threads++ == 0)
        kc_list_init(&shared->queue);
    session->connection = shared;
    pipeline->turn = -1;
    for (int i = 0; i < CONNECTIONS && pipeline->turn < 0; i++)
        if (!shared->busy[i])
            pipeline->turn = i;
    bool waits = pipeline->turn < 0;
    if (waits)
        kc_list_append(&shared->queue, &pipeline->link);
    else
        shared->busy[pipeline->turn] = true;
    pthread_mutex_unlock(&shared->lock);

    if (waits) {
        kc_session_suspend_timeout(session); /* those that use the connections are timed */
        while (sem_wait(&pipeline->woken) < 0)
            ;
        kc_session_mark_alive(session);
    }
    return pipeline->turn;
}

static void add_queued(struct shared *shared, struct kc_list *batch, size_t bytes)
{
    pthread_mutex_lock(&shared->lock);
    KC_LIST_EACH (pipeline, &shared->queue, struct kc_pipeline, link) {
        if ((bytes += pipeline->commands.size) > BATCH_BYTES)
            break;
        kc_list_append(batch, &pipeline->link);
    }
    pthread_mutex_unlock(&shared->lock);
}

/* If the server is lost, those in the queue are not to find that out one timeout later. */
static void end_turn(struct shared *shared, int turn, struct kc_list *unanswered, int rc)
{
    pthread_mutex_lock(&shared->lock);
    if (rc == KC_EUNREACHABLE)
        kc_list_splice(unanswered, &shared->queue);
    struct kc_pipeline *next = KC_LIST_FIRST(&shared->queue, struct kc_pipeline, link);
    shared->busy[turn] = next != NULL;
    if (next) {
        kc_list_remove(&next->link);
        next->turn = turn;
        sem_post(&next->woken);
    }
    pthread_mutex_unlock(&shared->lock);
    KC_LIST_EACH (pipeline, unanswered, struct kc_pipeline, link) {
        finish(pipeline, rc);
        if (rc == KC_EPROTOCOL) /* which would have the others' objects dropped too */
            rc = KC_EIO;
    }
}

int kc_pipeline_run(struct kc_pipeline *pipeline, struct kc_session *session)
{
    if (pipeline->commands.failed)
        return kc_fail_memory();
    sem_init(&pipeline->woken, 0, 0);
    int turn = await_turn(pipeline, session);
    if (turn < 0)
        return result_of(pipeline);

    struct shared *shared = session->connection;
    struct kc_list batch;
    kc_list_init(&batch);
    kc_list_append(&batch, &pipeline->link);
    add_queued(shared, &batch, pipeline->commands.size);

    /* A server that has restarted, or closes idle connections, is not down. */
    BIO **connection = &shared->connections[turn];
    int rc = *connection ? exchange(session, connection, &batch) : KC_EUNREACHABLE;
    if (rc == KC_EUNREACHABLE && (rc = connect_to_server(session, connection)) == 0)
        rc = exchange(session, connection, &batch);
    end_turn(shared, turn, &batch, rc == KC_ETIMEOUT ? KC_EUNREACHABLE : rc);
    return result_of(pipeline);
}
