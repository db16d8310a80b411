#include "daemon/aws/web_identity.h"

#include <fcntl.h>
#include <poll.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "daemon/aws/http.h"
#include "daemon/aws/text.h"

#define TIMEOUT_MS (15 * KC_SECOND_MS)
#define MAX_BYTES (256 << 10)
#define ATTEMPTS 3
#define PAUSE_MS 200

KC_DEFINE_CLEANUP(struct kc_http *, kc_http_free)

static bool is_in_time(void *deadline_ms, bool moved)
{
    (void)moved;
    return kc_now_ms() < *(uint64_t *)deadline_ms;
}

static void add_field(struct kc_buffer *form, const char *name, const char *value)
{
    kc_buffer_printf(form, "&%s=", name);
    kc_url_escape(form, kc_span_text(value), "");
}

static int read_token(struct kc_buffer *out, const char *path)
{
    KC_BUFFER(text);
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return kc_fail(KC_EIO, "cannot read %s: %m", path);
    if (kc_buffer_read(&text, fd, MAX_BYTES) < 0)
        return kc_fail(KC_EIO, "cannot read %s: %s", path, kc_error_message());
    kc_buffer_append(out, kc_text_trim(kc_buffer_span(&text)));
    return kc_buffer_check(out);
}

static int take_credentials(struct kc_aws_credentials *out, const struct kc_http_answer *answer)
{
    struct kc_span xml = kc_xml_element(kc_buffer_span(&answer->body), "Credentials", NULL);
    uint64_t expires_ms = kc_iso_time_ms(kc_xml_element(xml, "Expiration", NULL));
    int rc = kc_aws_credentials_set(out, kc_xml_element(xml, "AccessKeyId", NULL),
                                    kc_xml_element(xml, "SecretAccessKey", NULL),
                                    kc_xml_element(xml, "SessionToken", NULL));
    if (expires_ms > answer->date_ms) /* the two clocks may differ */
        out->expires_ms = kc_wall_ms() + (expires_ms - answer->date_ms);
    return rc;
}

static int ask(struct kc_aws_credentials *out, const struct kc_http_request *request,
               const char *token)
{
    KC_CLEANUP(kc_http_freep) struct kc_http *http = NULL;
    KC_HTTP_ANSWER(answer);
    int rc = kc_http_new(&http);
    for (int attempt = 1; http; attempt++) {
        rc = kc_http_send(http, request, &answer);
        if (attempt == ATTEMPTS || !(rc == KC_EIO || (rc == 0 && kc_http_is_transient(&answer))))
            break;
        poll(NULL, 0, attempt * PAUSE_MS);
    }
    if (rc < 0)
        return rc;
    if (answer.status == 200)
        return take_credentials(out, &answer);
    KC_BUFFER(cause);
    kc_http_describe(&cause, &answer, (const char *[]){token, NULL});
    return kc_fail(KC_EIO, "%s", kc_buffer_text(&cause));
}

int kc_web_identity_exchange(struct kc_aws_settings *settings, const char *ca_file)
{
    KC_BUFFER(token);
    int rc = read_token(&token, settings->token_file);
    if (rc < 0)
        return rc;
    KC_BUFFER(url);
    KC_BUFFER(form);
    kc_aws_sts_url(&url, settings);
    kc_buffer_printf(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15");
    add_field(&form, "RoleArn", settings->role_arn);
    add_field(&form, "RoleSessionName", settings->role_session_name);
    add_field(&form, "WebIdentityToken", kc_buffer_text(&token));
    if (url.failed || form.failed)
        return kc_fail_memory();

    uint64_t deadline_ms = kc_now_ms() + TIMEOUT_MS;
    struct kc_http_request request = {.method = "POST",
                                      .url = url.data,
                                      .body = kc_buffer_span(&form),
                                      .max_answer_bytes = MAX_BYTES,
                                      .ca_file = *ca_file ? ca_file : settings->ca_bundle,
                                      .cert_file = "",
                                      .goes_on = is_in_time,
                                      .context = &deadline_ms};
    rc = ask(&settings->credentials, &request, kc_buffer_text(&token));
    return rc < 0 ? kc_fail(rc, "%s: %s", url.data, kc_error_message()) : 0;
}
