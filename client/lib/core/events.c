#include "client/lib/core/events.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include "client/lib/ipc/exchange.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define COUNT_TIMEOUT_MS (5 * KC_SECOND_MS)

const char *kc_events_folder(void)
{
    const char *folder = secure_getenv(KC_SUMMARY_VARIABLE);
    return folder && *folder ? folder : NULL;
}

void kc_events_append(const char *folder, struct kc_span events)
{
    struct utsname machine = {0};
    uname(&machine);
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s/events-%s", folder, kc_path_base(machine.nodename));
    KC_CLEANUP(kc_closep)
    int fd = open(kc_buffer_text(&path), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    (void)!write(fd, events.data, events.size);
}

static void put_event(struct kc_buffer *out, const struct kc_event *event)
{
    kc_put_number(out, KC_TAG_OUTCOME, event->outcome);
    kc_put_text(out, KC_TAG_BUILD_KIND, kc_kind_name(event->kind));
    kc_put_text(out, KC_TAG_NAME, kc_path_base(event->name));
    kc_put(out, KC_TAG_REASON, KC_SPAN(event->reason, strcspn(event->reason, "\n")));
    kc_put_number(out, KC_TAG_COST_MS, kc_kind_saved_ms(event->kind, event->saved_ms));
}

void kc_events_add(const struct kc_event *event)
{
    const char *folder = kc_events_folder();
    if (!folder)
        return;
    KC_BUFFER(fields);
    KC_BUFFER(whole);
    put_event(&fields, event);
    kc_put(&whole, KC_TAG_EVENT, kc_buffer_span(&fields));
    if (!fields.failed && !whole.failed)
        kc_events_append(folder, kc_buffer_span(&whole));
}

static bool is_wanted(const struct kc_request *request)
{
    return !request->explain && !request->is_auxiliary && kc_events_folder();
}

void kc_events_add_result(const struct kc_request *request, struct kc_span answer)
{
    if (!is_wanted(request) || kc_artifact_is_refusal(answer))
        return;
    unsigned outcome = (unsigned)kc_get_number(answer, KC_TAG_OUTCOME);
    bool was_built = outcome == KC_OUTCOME_COMPILED;
    kc_events_add(&(struct kc_event){outcome, request->counts_as, request->path.data,
                                     kc_get_text(answer, KC_TAG_REASON),
                                     was_built ? 0 : kc_get_number(answer, KC_TAG_COST_MS)});
}

void kc_events_add_failure(const struct kc_request *request)
{
    if (is_wanted(request))
        kc_events_add(
            &(struct kc_event){KC_EVENT_FAILED, request->counts_as, request->path.data, "", 0});
}

int kc_count_uncached(enum kc_kind kind, const char *name, const char *reason, bool tells_daemon)
{
    struct kc_event event = {KC_EVENT_UNCACHED, kind, name, reason, 0};
    kc_events_add(&event);
    if (!tells_daemon)
        return 0;

    static const struct kc_wait_options wait = {.timeout_ms = COUNT_TIMEOUT_MS,
                                                .on_wait = kc_deadline_refuse_dead_socket};
    KC_CLEANUP(kc_exchange_deinit) struct kc_exchange exchange;
    kc_exchange_init(&exchange, &wait);
    KC_BUFFER(fields);
    put_event(&fields, &event);
    struct kc_message answer;
    int rc = kc_buffer_check(&fields);
    if (rc < 0 || (rc = kc_exchange_run(&exchange, KC_MSG_UNCACHED, kc_buffer_span(&fields),
                                        (struct kc_span){0}, &answer)) < 0)
        return rc;
    return answer.type == KC_MSG_ERROR ? kc_get_error(answer.body) : 0;
}
