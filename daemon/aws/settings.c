#include "daemon/aws/settings.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>
#include <strings.h>

#include "common/base/error.h"
#include "daemon/aws/shared_file.h"
#include "daemon/aws/text.h"

#define DEFAULT_REGION "us-east-1"
#define LOWER_CASE_NAME "abcdefghijklmnopqrstuvwxyz0123456789-"

struct profile {
    const char *name;
    struct kc_buffer config_path, credentials_path;
    struct kc_shared_file config, credentials;
};

static void profile_deinit(struct profile *profile)
{
    kc_buffer_deinit(&profile->config_path);
    kc_buffer_deinit(&profile->credentials_path);
    kc_shared_file_deinit(&profile->config);
    kc_shared_file_deinit(&profile->credentials);
}

/* The first that is set. Here an empty value is not. */
static const char *either(const char *first, const char *second)
{
    return first && *first ? first : second && *second ? second : NULL;
}

static const char *variable(const char *name)
{
    return either(getenv(name), NULL);
}

static struct kc_span span_of(const char *text)
{
    return kc_span_text(text ? text : "");
}

static const char *in_credentials_file(const struct profile *profile, const char *key)
{
    return kc_shared_file_get(&profile->credentials, "", profile->name, key);
}

static const char *in_config_file(const struct profile *profile, const char *key)
{
    const char *value = kc_shared_file_get(&profile->config, "profile", profile->name, key);
    return value || strcmp(profile->name, "default") != 0
               ? value
               : kc_shared_file_get(&profile->config, "", profile->name, key);
}

static const char *in_profile(const struct profile *profile, const char *key)
{
    return either(in_credentials_file(profile, key), in_config_file(profile, key));
}

static const char *setting(const struct profile *profile, const char *name, const char *key)
{
    return either(variable(name), in_profile(profile, key));
}

static int read_file(struct kc_shared_file *file, struct kc_buffer *path, const char *named)
{
    char strings[4096];
    struct passwd account, *found = NULL;
    const char *home = variable("HOME"), *in_home = kc_text_after(named, "~/");
    if (in_home && !home && getpwuid_r(geteuid(), &account, strings, sizeof(strings), &found) == 0)
        home = found ? account.pw_dir : NULL;
    if (in_home && home)
        kc_buffer_printf(path, "%s/%s", home, in_home);
    else
        kc_buffer_printf(path, "%s", named);
    return path->failed ? kc_fail_memory() : kc_shared_file_read(file, path->data);
}

static int read_profile(struct profile *profile)
{
    const char *named = either(getenv("AWS_PROFILE"), getenv("AWS_DEFAULT_PROFILE"));
    profile->name = either(named, "default");
    int rc = read_file(&profile->config, &profile->config_path,
                       either(getenv("AWS_CONFIG_FILE"), "~/.aws/config"));
    if (rc == 0)
        rc = read_file(&profile->credentials, &profile->credentials_path,
                       either(getenv("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials"));
    if (rc == 0 && named && !in_config_file(profile, "") && !in_credentials_file(profile, ""))
        return kc_fail(KC_EINVAL, "there is no [profile %s] in %s, and no [%s] in %s", named,
                       profile->config_path.data, named, profile->credentials_path.data);
    return rc;
}

static int copy(char *out, size_t room, const char *text, const char *what)
{
    return kc_text_copy(out, room, span_of(text))
               ? 0
               : kc_fail(KC_EINVAL, "%s is longer than %zu bytes", what, room - 1);
}

#define COPY(array, text, what) copy(array, sizeof(array), text, what)

static bool is_word(struct kc_span text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isgraph((unsigned char)text.data[i]) || strchr("\"'", text.data[i]))
            return false;
    return true;
}

static int read_endpoint(char *out, size_t room, const struct profile *profile, const char *name,
                         const char *key)
{
    const char *ignored =
        setting(profile, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "ignore_configured_endpoint_urls");
    const char *services = in_profile(profile, "services");
    const char *url = either(getenv(name), getenv("AWS_ENDPOINT_URL"));
    if (!url && services) {
        if (!kc_shared_file_get(&profile->config, "services", services, ""))
            return kc_fail(KC_EINVAL, "there is no [services %s] in %s", services,
                           profile->config_path.data);
        url = kc_shared_file_get(&profile->config, "services", services, key);
    }
    url = either(url, in_profile(profile, "endpoint_url"));
    if (!url || (ignored && strcasecmp(ignored, "true") == 0))
        return 0;

    /* It is not quoted, since it may hold a password. */
    bool is_http = strncasecmp(url, "http://", strlen("http://")) == 0 ||
                   strncasecmp(url, "https://", strlen("https://")) == 0;
    const char *host = is_http ? strstr(url, "//") + 2 : "";
    if (!*host || *host == '/' || strpbrk(host, "@?#") || !is_word(kc_span_text(url)))
        return kc_fail(KC_EINVAL, "AWS_ENDPOINT_URL or endpoint_url is not http[s]://HOST[:PORT]");
    int rc = copy(out, room, url, "the endpoint's URL");
    for (char *end = strchr(out, '\0'); end[-1] == '/'; end--)
        end[-1] = '\0';
    return rc;
}

int kc_aws_credentials_set(struct kc_aws_credentials *out, struct kc_span key_id,
                           struct kc_span secret, struct kc_span token)
{
    key_id = kc_text_trim(key_id);
    secret = kc_text_trim(secret);
    token = kc_text_trim(token);
    if (key_id.size == 0 || secret.size == 0)
        return kc_fail(KC_EINVAL, "the %s is missing",
                       key_id.size == 0 ? "access key id" : "secret access key");
    if (!is_word(key_id) || !is_word(token))
        return kc_fail(KC_EINVAL, "the %s holds a space, a quote or an unusual character",
                       is_word(key_id) ? "session token" : "access key id");
    out->expires_ms = 0;
    if (!KC_TEXT_COPY(out->key_id, key_id) || !KC_TEXT_COPY(out->secret, secret) ||
        !KC_TEXT_COPY(out->token, token))
        return kc_fail(KC_EINVAL, "a key or the session token is too long");
    return 0;
}

typedef const char *lookup_fn(const struct profile *profile, const char *key);

static const char *in_environment(const struct profile *profile, const char *key)
{
    (void)profile;
    char name[32] = "";
    for (size_t i = 0; key[i] && i + 1 < sizeof(name); i++)
        name[i] = (char)toupper((unsigned char)key[i]);
    return getenv(name);
}

static bool has_keys(const struct profile *profile, lookup_fn *get)
{
    return either(get(profile, "aws_access_key_id"), NULL);
}

static int take_keys(struct kc_aws_settings *out, const struct profile *profile, lookup_fn *get)
{
    if (get == in_environment)
        snprintf(out->origin, sizeof(out->origin), "the daemon's environment");
    return kc_aws_credentials_set(
        &out->credentials, span_of(get(profile, "aws_access_key_id")),
        span_of(get(profile, "aws_secret_access_key")),
        span_of(either(get(profile, "aws_security_token"), get(profile, "aws_session_token"))));
}

static int take_web_identity(struct kc_aws_settings *out, const struct profile *profile,
                             const char *token_file)
{
    const char *role = setting(profile, "AWS_ROLE_ARN", "role_arn");
    const char *name = setting(profile, "AWS_ROLE_SESSION_NAME", "role_session_name");
    snprintf(out->origin, sizeof(out->origin), "the web identity token");
    if (!role)
        return kc_fail(KC_EINVAL, "it needs AWS_ROLE_ARN or role_arn");
    int rc = COPY(out->token_file, token_file, "its path");
    if (rc == 0)
        rc = COPY(out->role_arn, role, "the role");
    if (rc == 0)
        rc = read_endpoint(out->sts_endpoint, sizeof(out->sts_endpoint), profile,
                           "AWS_ENDPOINT_URL_STS", "sts.endpoint_url");
    return rc < 0 ? rc
                  : COPY(out->role_session_name, either(name, "kerncache"), "the session name");
}

/* To pass over it would be to act as someone else than AWS's tools do. */
static int refuse(const char *method)
{
    return kc_fail(KC_EINVAL,
                   "%s is not supported; use another profile, with credential_process = aws "
                   "configure export-credentials --profile NAME",
                   method);
}

/* KC_ENOENT if there is none. */
static int choose_source(struct kc_aws_settings *out, const struct profile *profile)
{
    const char *token_file =
        setting(profile, "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
    const char *process = in_profile(profile, "credential_process");
    snprintf(out->origin, sizeof(out->origin), "the profile %.200s", profile->name);
    if (has_keys(profile, in_environment))
        return take_keys(out, profile, in_environment);
    if (in_profile(profile, "role_arn") && !in_profile(profile, "web_identity_token_file"))
        return refuse("role_arn without web_identity_token_file");
    if (token_file)
        return take_web_identity(out, profile, token_file);
    if (in_profile(profile, "sso_role_name") || in_profile(profile, "sso_account_id"))
        return refuse("single sign-on");
    if (has_keys(profile, in_credentials_file))
        return take_keys(out, profile, in_credentials_file);
    if (in_profile(profile, "login_session"))
        return refuse("login_session");
    if (process)
        return COPY(out->process, process, "credential_process");
    return has_keys(profile, in_config_file) ? take_keys(out, profile, in_config_file) : KC_ENOENT;
}

bool kc_aws_is_region(const char *text)
{
    return *text && !text[strspn(text, LOWER_CASE_NAME "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")];
}

int kc_aws_settings_read(struct kc_aws_settings *out)
{
    memset(out, 0, sizeof(*out));
    KC_CLEANUP(profile_deinit) struct profile profile = {0};
    int rc = read_profile(&profile);
    if (rc < 0)
        return rc;
    const char *region =
        either(getenv("AWS_REGION"), setting(&profile, "AWS_DEFAULT_REGION", "region"));
    if (!KC_TEXT_COPY(out->region, span_of(either(region, DEFAULT_REGION))) ||
        !kc_aws_is_region(out->region))
        return kc_fail(KC_EINVAL, "'%s' is not the name of a region", out->region);
    KC_TEXT_COPY(out->addressing_style, span_of(in_profile(&profile, "s3.addressing_style")));
    if ((rc = COPY(out->ca_bundle, setting(&profile, "AWS_CA_BUNDLE", "ca_bundle"), "ca_bundle")) <
            0 ||
        (rc = read_endpoint(out->s3_endpoint, sizeof(out->s3_endpoint), &profile,
                            "AWS_ENDPOINT_URL_S3", "s3.endpoint_url")) < 0)
        return rc;

    rc = choose_source(out, &profile);
    if (rc == KC_ENOENT)
        return kc_fail(KC_EINVAL,
                       "no credentials: the daemon has no AWS_ACCESS_KEY_ID or "
                       "AWS_WEB_IDENTITY_TOKEN_FILE, and the profile %s has none in %s or %s",
                       profile.name, profile.credentials_path.data, profile.config_path.data);
    return rc < 0 ? kc_fail(rc, "%s: %s", out->origin, kc_error_message()) : 0;
}

static const char *domain_of(const char *region)
{
    return kc_text_after(region, "cn-")     ? "amazonaws.com.cn"
           : kc_text_after(region, "eusc-") ? "amazonaws.eu"
                                            : "amazonaws.com";
}

void kc_aws_bucket_url(struct kc_buffer *out, const struct kc_aws_settings *settings,
                       const char *region, const char *bucket)
{
    char usual[128];
    snprintf(usual, sizeof(usual), "https://s3.%s.%s", region, domain_of(region));
    const char *endpoint = *settings->s3_endpoint ? settings->s3_endpoint : usual;
    const char *host = strstr(endpoint, "//") + 2, *style = settings->addressing_style;

    /* With a dot, it would not match the server's certificate. */
    bool fits_host = !bucket[strspn(bucket, LOWER_CASE_NAME)];
    if (fits_host &&
        (endpoint == usual ? strcmp(style, "path") != 0 : strcmp(style, "virtual") == 0))
        kc_buffer_printf(out, "%.*s%s.%s", (int)(host - endpoint), endpoint, bucket, host);
    else
        kc_buffer_printf(out, "%s/%s", endpoint, bucket);
}

void kc_aws_sts_url(struct kc_buffer *out, const struct kc_aws_settings *settings)
{
    if (*settings->sts_endpoint)
        kc_buffer_printf(out, "%s", settings->sts_endpoint);
    else
        kc_buffer_printf(out, "https://sts.%s.%s", settings->region, domain_of(settings->region));
}
