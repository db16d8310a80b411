#include "daemon/backends/s3_connection.h"

#include <poll.h>
#include <stdio.h>
#include <sys/random.h>

#include "common/base/error.h"
#include "common/base/units.h"
#include "daemon/aws/libcurl.h"
#include "daemon/aws/renewal.h"
#include "daemon/aws/text.h"

/* Before each further attempt comes a random pause, whose bound doubles. */
#define ATTEMPTS 6
#define FIRST_PAUSE_MS 50

/* Until a write succeeds again, each gets one attempt, so that a full server does not slow misses.
 */
static atomic_bool writes_fail;

struct connection {
    struct kc_http *http;
    struct kc_aws_snapshot aws;
    char region[64];  /* the bucket's, if the server has named another */
    int64_t skew_ms;  /* the server's clock less ours, once it has refused ours */
    uint64_t work_ms; /* of the present request */
};

void kc_s3_disconnect(void *connection)
{
    kc_http_free(((struct connection *)connection)->http);
    explicit_bzero(connection, sizeof(struct connection));
    free(connection);
}

static int prepare(struct kc_session *session)
{
    if (!session->connection) {
        KC_CLEANUP(kc_freep) struct connection *made = calloc(1, sizeof(*made));
        int rc = made ? kc_http_new(&made->http) : kc_fail_memory();
        if (rc < 0)
            return rc;
        session->connection = KC_TAKE(made);
    }
    /* The wait has a limit of its own, and a message that names the cause. */
    struct connection *connection = session->connection;
    kc_session_suspend_timeout(session);
    int rc =
        kc_aws_update(&connection->aws, session->endpoint->ca_path, session->endpoint->timeout_ms);
    kc_session_mark_alive(session);
    return rc;
}

static const char *region_of(const struct connection *connection)
{
    return *connection->region ? connection->region : connection->aws.settings.region;
}

static void write_url(struct kc_buffer *out, const struct kc_session *session,
                      const struct kc_s3_request *request)
{
    const struct connection *connection = session->connection;
    const struct kc_address *address = &session->endpoint->address;
    kc_aws_bucket_url(out, &connection->aws.settings, region_of(connection), address->bucket);
    if (request->name) {
        kc_buffer_printf(out, "/");
        kc_url_escape(out, kc_span_text(address->prefix), "/");
        kc_buffer_printf(out, KC_S3_ROOT "%s", request->name);
    }
    if (request->query)
        kc_buffer_printf(out, "?%s", request->query);
}

static void write_headers(struct kc_buffer *out, const struct connection *connection,
                          const struct kc_s3_request *request, const struct kc_digest *body)
{
    const char *token = connection->aws.settings.credentials.token;
    kc_buffer_printf(out, "x-amz-content-sha256: %s%c", kc_digest_hex(body).text, 0);
    if (*token)
        kc_buffer_printf(out, "x-amz-security-token: %s%c", token, 0);
    if (request->body.data)
        kc_buffer_printf(out, "Content-Type: application/octet-stream%c", 0);
    if (request->header)
        kc_buffer_printf(out, "%s%c", request->header, 0);
    if (connection->skew_ms != 0) {
        char date[32];
        struct tm parts;
        time_t now = ((int64_t)kc_wall_ms() + connection->skew_ms) / 1000;
        strftime(date, sizeof(date), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
        kc_buffer_printf(out, "X-Amz-Date: %s%c", date, 0);
    }
}

static bool goes_on(void *context, bool moved)
{
    struct kc_session *session = context;
    const struct connection *connection = session->connection;
    if (moved)
        session->alive_ms = kc_now_ms() + connection->work_ms;
    return !session->abandoned;
}

static int send_once(struct kc_session *session, const struct kc_s3_request *request,
                     const struct kc_digest *body, struct kc_http_answer *answer)
{
    struct connection *connection = session->connection;
    const struct kc_endpoint *endpoint = session->endpoint;
    const struct kc_aws_settings *settings = &connection->aws.settings;
    KC_BUFFER(url);
    KC_BUFFER(headers);
    write_url(&url, session, request);
    write_headers(&headers, connection, request, body);
    if (url.failed || headers.failed)
        return kc_fail_memory();
    struct kc_http_request http = {
        .method = request->method,
        .url = url.data,
        .headers = kc_buffer_span(&headers),
        .body = request->body,
        .max_answer_bytes = KC_MAX_OBJECT_BYTES,
        .ca_file = *endpoint->ca_path ? endpoint->ca_path : settings->ca_bundle,
        .cert_file = endpoint->cert_path,
        .region = region_of(connection),
        .key_id = settings->credentials.key_id,
        .secret = settings->credentials.secret,
        .goes_on = goes_on,
        .context = session,
    };
    connection->work_ms = request->work_ms;
    int rc = kc_http_send(connection->http, &http, answer);
    kc_session_mark_alive(session);
    return rc;
}

static bool refuses_credentials(const struct kc_http_answer *answer)
{
    static const char *const codes[] = {"ExpiredToken", "InvalidToken", "TokenRefreshRequired",
                                        "InvalidAccessKeyId", "SignatureDoesNotMatch"};
    for (size_t i = 0; i < KC_COUNT(codes); i++)
        if (kc_http_is_error(answer, codes[i]))
            return true;
    return false;
}

static bool refuses_clock(const struct kc_http_answer *answer)
{
    return kc_http_is_error(answer, "RequestTimeTooSkewed");
}

static int64_t skew_of(const struct kc_http_answer *answer)
{
    return (int64_t)answer->date_ms - (int64_t)kc_wall_ms();
}

/* Mends what the server has refused, as AWS's own clients do. False if nothing has changed. */
static bool adapt(struct connection *connection, const struct kc_http_answer *answer)
{
    if (answer->status >= 300 && kc_aws_is_region(answer->bucket_region) &&
        strcmp(answer->bucket_region, region_of(connection)) != 0)
        return KC_TEXT_COPY(connection->region, kc_span_text(answer->bucket_region));
    if (refuses_clock(answer) && kc_libcurl()->signs_given_date) {
        connection->skew_ms = skew_of(answer);
        return true;
    }
    return refuses_credentials(answer) && kc_aws_reject(&connection->aws);
}

static void pause_before_retry(struct kc_session *session, int attempt)
{
    uint32_t random = 0;
    if (getrandom(&random, sizeof(random), 0) < 0)
        random = UINT32_MAX;
    uint64_t bound_ms =
        KC_MIN((uint64_t)FIRST_PAUSE_MS << attempt, session->endpoint->timeout_ms / 2);
    poll(NULL, 0, (int)(random % bound_ms));
    kc_session_mark_alive(session);
}

static bool is_read(const struct kc_s3_request *request)
{
    return strcmp(request->method, "GET") == 0;
}

static int fail_status(const struct connection *connection, const struct kc_s3_request *request,
                       const struct kc_http_answer *answer)
{
    bool lacks_bucket =
        answer->status == 404 && (!request->name || kc_http_is_error(answer, "NoSuchBucket"));
    if (answer->status == 404 && !lacks_bucket)
        return kc_fail(KC_ENOENT, "the bucket does not have it");

    const struct kc_aws_settings *settings = &connection->aws.settings;
    const struct kc_aws_credentials *used = &settings->credentials;
    bool reads = is_read(request);
    KC_BUFFER(text);
    kc_buffer_printf(&text, "cannot %s the bucket: ",
                     !reads          ? "write to"
                     : request->name ? "read from"
                                     : "list");
    kc_http_describe(&text, answer,
                     (const char *[]){used->key_id, used->secret, used->token, NULL});
    if (refuses_clock(answer))
        kc_buffer_printf(&text, " (this machine's clock is %s %s the server's)",
                         kc_format_ms((uint64_t)llabs(skew_of(answer))).text,
                         skew_of(answer) > 0 ? "behind" : "ahead of");
    else if (answer->status == 403 || refuses_credentials(answer))
        kc_buffer_printf(&text, " (with the credentials of %s)", settings->origin);

    /* One object may be unreadable, and a bucket that takes no writes still serves. */
    bool is_useless = lacks_bucket || refuses_credentials(answer) || refuses_clock(answer) ||
                      (reads && (!request->name || kc_http_is_transient(answer)));
    return kc_fail(is_useless ? KC_EUNREACHABLE : KC_EIO, "%s", kc_buffer_text(&text));
}

int kc_s3_send(struct kc_session *session, struct kc_s3_request request,
               struct kc_http_answer *answer)
{
    struct kc_digest body = kc_digest_of(request.body.data ? request.body : kc_span_text(""));
    for (int attempt = 0;; attempt++) {
        int rc = prepare(session);
        if (rc < 0)
            return rc;
        rc = send_once(session, &request, &body, answer);
        bool succeeded = rc == 0 && answer->status / 100 == 2;
        bool is_transient = rc == KC_EIO || (rc == 0 && kc_http_is_transient(answer));
        bool again = attempt + 1 < ATTEMPTS && !session->abandoned;
        if (!is_read(&request) && (succeeded || (is_transient && !again)))
            writes_fail = !succeeded;
        if (succeeded)
            return 0;
        if (again && is_transient && (rc < 0 || is_read(&request) || !writes_fail))
            pause_before_retry(session, attempt);
        else if (rc < 0)
            return rc == KC_EIO ? KC_EUNREACHABLE : rc;
        else if (!again || !adapt(session->connection, answer))
            return fail_status(session->connection, &request, answer);
    }
}
