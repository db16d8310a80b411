#include "daemon/aws/http.h"

#include <ctype.h>
#include <strings.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "daemon/aws/libcurl.h"
#include "daemon/aws/text.h"

#if LIBCURL_VERSION_NUM < 0x074b00 /* the headers may be older than the library that is opened */
#define CURLOPT_AWS_SIGV4 (CURLOPTTYPE_STRINGPOINT + 305)
#endif

/* So much of a secret is enough to tell that a message quotes it, if only in part. */
#define SECRET_SAMPLE_BYTES ((size_t)12)
#define MAX_MESSAGE_BYTES ((size_t)240)

struct kc_http {
    const struct kc_libcurl *curl;
    CURL *handle;
    char error[CURL_ERROR_SIZE];

    const struct kc_http_request *request;
    struct kc_http_answer *answer;
    curl_off_t moved_bytes;
};

void kc_http_answer_deinit(struct kc_http_answer *answer)
{
    kc_buffer_deinit(&answer->body);
}

int kc_http_new(struct kc_http **out)
{
    const struct kc_libcurl *curl = kc_libcurl();
    if (!curl)
        return KC_EUNREACHABLE;
    KC_CLEANUP(kc_freep) struct kc_http *http = calloc(1, sizeof(*http));
    if (!http || !(http->handle = curl->easy_init()))
        return kc_fail_memory();
    http->curl = curl;
    *out = KC_TAKE(http);
    return 0;
}

void kc_http_free(struct kc_http *http)
{
    if (http)
        http->curl->easy_cleanup(http->handle);
    free(http);
}

static size_t body_cb(const char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    const struct kc_http *http = context;
    struct kc_buffer *body = &http->answer->body;
    if (body->size + size > http->request->max_answer_bytes)
        return 0;
    kc_buffer_append(body, KC_SPAN(bytes, size));
    return body->failed ? 0 : size;
}

static bool is_header(struct kc_span line, const char *name, struct kc_span *value)
{
    if (line.size < strlen(name) || strncasecmp(line.data, name, strlen(name)) != 0)
        return false;
    *value = kc_text_trim(kc_span_skip(line, strlen(name)));
    return true;
}

static size_t header_cb(const char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct kc_http_answer *answer = context;
    struct kc_span line = KC_SPAN(bytes, size), value;
    if (is_header(line, "Date:", &value))
        answer->date_ms = kc_http_time_ms(value);
    else if (is_header(line, "Last-Modified:", &value))
        answer->modified_ms = kc_http_time_ms(value);
    else if (is_header(line, "ETag:", &value))
        KC_TEXT_COPY(answer->etag, value);
    else if (is_header(line, "x-amz-bucket-region:", &value))
        KC_TEXT_COPY(answer->bucket_region, value);
    return size;
}

static int progress_cb(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive;
    (void)to_send;
    struct kc_http *http = context;
    bool moved = received + sent > http->moved_bytes;
    http->moved_bytes = received + sent;
    return !http->request->goes_on(http->request->context, moved);
}

/* After a failure the rest are skipped, so that no request goes out without its checks. */
#define SET(option, value)                                                                         \
    (code = code ? code : http->curl->easy_setopt(http->handle, option, value))

static CURLcode set_options(struct kc_http *http, struct curl_slist *headers)
{
    const struct kc_http_request *request = http->request;
    CURLcode code = CURLE_OK;
    SET(CURLOPT_ERRORBUFFER, http->error);
    SET(CURLOPT_NOSIGNAL, 1L);
    SET(CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(CURLOPT_USERAGENT, "kerncache/" KC_VERSION);
    SET(CURLOPT_URL, request->url);
    SET(CURLOPT_CUSTOMREQUEST, request->method);
    SET(CURLOPT_HTTPHEADER, headers);
    SET(CURLOPT_WRITEFUNCTION, body_cb);
    SET(CURLOPT_WRITEDATA, http);
    SET(CURLOPT_HEADERFUNCTION, header_cb);
    SET(CURLOPT_HEADERDATA, http->answer);
    SET(CURLOPT_XFERINFOFUNCTION, progress_cb);
    SET(CURLOPT_XFERINFODATA, http);
    SET(CURLOPT_NOPROGRESS, 0L);
    if (request->body.data) {
        SET(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        SET(CURLOPT_POSTFIELDS, request->body.data);
    }
    if (*request->ca_file) {
        SET(CURLOPT_CAPATH, NULL);
        SET(CURLOPT_CAINFO, request->ca_file);
    } else if (http->curl->authorities_folder || http->curl->authorities_file) {
        SET(CURLOPT_CAPATH, http->curl->authorities_folder);
        SET(CURLOPT_CAINFO, http->curl->authorities_file);
    }
    if (*request->cert_file)
        SET(CURLOPT_SSLCERT, request->cert_file);
    if (request->region) {
        char scope[128];
        snprintf(scope, sizeof(scope), "aws:amz:%s:s3", request->region);
        SET(CURLOPT_AWS_SIGV4, scope);
        SET(CURLOPT_USERNAME, request->key_id);
        SET(CURLOPT_PASSWORD, request->secret);
    }
    return code;
}

static int fail_transfer(const struct kc_http *http, CURLcode code)
{
    if (code == CURLE_OUT_OF_MEMORY || http->answer->body.failed)
        return kc_fail_memory();
    if (code == CURLE_WRITE_ERROR)
        return kc_fail(KC_EPROTOCOL, "the server's answer is too long");
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return kc_fail(KC_EUNREACHABLE, "no answer in time");
    bool broke = code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
                 code == CURLE_GOT_NOTHING || code == CURLE_PARTIAL_FILE;
    bool is_fit = *http->error && !strchr(http->error, '@'); /* a proxy's URL, with its password */
    return kc_fail(broke ? KC_EIO : KC_EUNREACHABLE, "%s",
                   is_fit ? http->error : http->curl->easy_strerror(code));
}

int kc_http_send(struct kc_http *http, const struct kc_http_request *request,
                 struct kc_http_answer *answer)
{
    struct curl_slist headers[KC_HTTP_MAX_HEADERS], *first = NULL;
    struct kc_span rest = request->headers;
    for (size_t i = 0; rest.size > 0 && i < KC_COUNT(headers); i++) {
        headers[i] = (struct curl_slist){(char *)rest.data, first};
        first = &headers[i];
        rest = kc_span_skip(rest, strlen(rest.data) + 1);
    }
    kc_buffer_truncate(&answer->body, 0);
    *answer = (struct kc_http_answer){.body = answer->body};
    http->request = request;
    http->answer = answer;
    http->moved_bytes = 0;
    http->error[0] = '\0';

    CURLcode code = set_options(http, first);
    if (code == CURLE_OK)
        code = http->curl->easy_perform(http->handle);
    http->curl->easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &answer->status);
    int rc = code == CURLE_OK ? 0 : fail_transfer(http, code);
    http->curl->easy_reset(http->handle);
    if (answer->date_ms == 0)
        answer->date_ms = kc_wall_ms();
    return rc;
}

bool kc_http_is_error(const struct kc_http_answer *answer, const char *code)
{
    return answer->status >= 300 &&
           kc_span_equal(kc_xml_element(kc_buffer_span(&answer->body), "Code", NULL),
                         kc_span_text(code));
}

bool kc_http_is_transient(const struct kc_http_answer *answer)
{
    static const long statuses[] = {408, 429, 500, 502, 503, 504};
    static const char *const codes[] = {"RequestTimeout", "OperationAborted", "Throttling",
                                        "SlowDown", "IDPCommunicationError"};
    for (size_t i = 0; i < KC_COUNT(statuses); i++)
        if (answer->status == statuses[i])
            return true;
    for (size_t i = 0; i < KC_COUNT(codes); i++)
        if (kc_http_is_error(answer, codes[i]))
            return true;
    return false;
}

static void append_printable(struct kc_buffer *out, struct kc_span text, const char *const *secrets)
{
    for (; *secrets && text.size > 0; secrets++)
        if (**secrets &&
            memmem(text.data, text.size, *secrets, KC_MIN(strlen(*secrets), SECRET_SAMPLE_BYTES)))
            return;
    for (size_t i = 0; i < KC_MIN(text.size, MAX_MESSAGE_BYTES); i++)
        kc_buffer_printf(out, "%s%c", i == 0 ? ": " : "",
                         isprint((unsigned char)text.data[i]) ? text.data[i] : '?');
}

void kc_http_describe(struct kc_buffer *out, const struct kc_http_answer *answer,
                      const char *const *secrets)
{
    struct kc_span body = kc_buffer_span(&answer->body);
    kc_buffer_printf(out, "HTTP %ld", answer->status);
    append_printable(out, kc_xml_element(body, "Code", NULL), secrets);
    append_printable(out, kc_xml_element(body, "Message", NULL), secrets);
}
