#include "daemon/aws/renewal.h"

#include <pthread.h>
#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "daemon/aws/credential_process.h"
#include "daemon/aws/web_identity.h"
#include "daemon/base/log.h"

#define AHEAD_MS (15 * KC_MINUTE_MS) /* of their end, but at most half their life */
#define REREAD_MS KC_MINUTE_MS       /* for keys in a file, which another program may replace */
#define SHORTEST_MS KC_SECOND_MS     /* between two tries */
#define LONGEST_RETRY_MS (30 * KC_SECOND_MS)
#define NEVER UINT64_MAX

/* Times are the wall clock's, which goes on while the machine sleeps. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t renewed;
    struct kc_aws_snapshot present;
    bool renewing;
    uint64_t tried_ms, renew_ms, usable_until_ms;
    char failure[768]; /* of the latest try */
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int resolve(struct kc_aws_settings *settings, const char *ca_file)
{
    int rc = kc_aws_settings_read(settings);
    if (rc < 0)
        return rc;
    if (*settings->process && kc_credential_process_run(&settings->credentials, settings->process))
        return kc_fail(KC_EIO, "the credential_process of %s: %s", settings->origin,
                       kc_error_message());
    if (*settings->token_file && kc_web_identity_exchange(settings, ca_file) < 0)
        return kc_fail(KC_EIO, "%s: %s", settings->origin, kc_error_message());
    return 0;
}

/* Those that have expired by this machine's clock are left for the server to judge. */
static void adopt(const struct kc_aws_settings *settings, uint64_t now_ms)
{
    uint64_t expires_ms = settings->credentials.expires_ms;
    state.present.settings = *settings;
    state.present.generation++;
    state.failure[0] = '\0';
    state.usable_until_ms = expires_ms > now_ms + SHORTEST_MS ? expires_ms : NEVER;
    if (state.usable_until_ms != NEVER)
        state.renew_ms = expires_ms - KC_MIN(AHEAD_MS, (expires_ms - now_ms) / 2);
    else
        state.renew_ms = *settings->process && expires_ms == 0 ? NEVER : now_ms + REREAD_MS;
}

static void note_failure(uint64_t now_ms)
{
    uint64_t left_ms = state.usable_until_ms - KC_MIN(state.usable_until_ms, now_ms);
    if (left_ms > 0 && !*state.failure)
        kc_log(LOG_WARNING, "cannot renew the credentials for S3: %s", kc_error_message());
    snprintf(state.failure, sizeof(state.failure), "%s", kc_error_message());
    state.renew_ms = now_ms + KC_MAX(SHORTEST_MS, KC_MIN(left_ms / 2, LONGEST_RETRY_MS));
}

static void *renew(void *ca_file)
{
    struct kc_aws_settings settings;
    int rc = resolve(&settings, ca_file);
    pthread_mutex_lock(&state.lock);
    state.tried_ms = kc_wall_ms();
    if (rc == 0)
        adopt(&settings, state.tried_ms);
    else
        note_failure(state.tried_ms);
    state.renewing = false;
    pthread_cond_broadcast(&state.renewed);
    pthread_mutex_unlock(&state.lock);
    return NULL;
}

/* With the lock held. */
static int await_usable(const char *ca_file, uint64_t wait_ms)
{
    uint64_t now_ms = kc_wall_ms();
    if (!state.renewing && (now_ms >= state.renew_ms || now_ms < state.tried_ms)) {
        if (state.tried_ms == 0)
            kc_condition_init(&state.renewed);
        pthread_t thread;
        int error = pthread_create(&thread, NULL, renew, (void *)ca_file);
        if (error)
            return kc_fail(KC_EUNREACHABLE, "cannot start a thread: %s", strerror(error));
        pthread_detach(thread);
        state.renewing = true;
    }
    struct timespec end = kc_timespec_of_ms(kc_now_ms() + wait_ms);
    while (state.renewing && now_ms >= state.usable_until_ms)
        if (pthread_cond_timedwait(&state.renewed, &state.lock, &end) != 0)
            return kc_fail(KC_EUNREACHABLE, "%s",
                           *state.failure
                               ? state.failure
                               : "no credentials yet: credential_process or STS is slow");
    return now_ms < state.usable_until_ms ? 0 : kc_fail(KC_EUNREACHABLE, "%s", state.failure);
}

int kc_aws_update(struct kc_aws_snapshot *snapshot, const char *ca_file, uint64_t wait_ms)
{
    pthread_mutex_lock(&state.lock);
    int rc = await_usable(ca_file, wait_ms);
    if (rc == 0 && snapshot->generation != state.present.generation)
        *snapshot = state.present;
    pthread_mutex_unlock(&state.lock);
    return rc;
}

bool kc_aws_reject(const struct kc_aws_snapshot *snapshot)
{
    pthread_mutex_lock(&state.lock);
    bool replaced = snapshot->generation != state.present.generation;
    bool due = !replaced && kc_wall_ms() >= state.tried_ms + SHORTEST_MS;
    if (due)
        state.renew_ms = state.usable_until_ms = 0;
    pthread_mutex_unlock(&state.lock);
    return replaced || due;
}
