#include "daemon/server/uncached.h"

#include "daemon/store/history.h"

struct note {
    struct kc_store_job job;
    struct kc_charge charge;
    uid_t uid;
    char name[NAME_MAX + 1];
    char reason[512];
};

#define OF_JOB(pointer) KC_CONTAINER(pointer, struct note, job)

static void write_note(struct kc_store_job *job, struct kc_db *db)
{
    const struct note *note = OF_JOB(job);
    kc_db_add_history(db, &(struct kc_past_build){.uid = note->uid,
                                                  .name = note->name,
                                                  .outline = KC_SPAN("", 0),
                                                  .cause = KC_HISTORY_UNCACHED,
                                                  .reason = note->reason});
}

static void write_note_cb(struct kc_store_job *job)
{
    kc_charge_deinit(&OF_JOB(job)->charge);
    free(OF_JOB(job));
}

int kc_uncached_count(struct kc_caller *caller, struct kc_span fields)
{
    struct kc_user *user = caller->peer.user;
    user->counters.kinds[kc_kind_of(kc_get_text(fields, KC_TAG_BUILD_KIND), true, "")].uncached++;

    const char *reason = kc_get_text(fields, KC_TAG_REASON); /* release 0.1.0 gives none */
    KC_CLEANUP(kc_freep) struct note *note = *reason ? calloc(1, sizeof(*note)) : NULL;
    if (note && kc_user_charge(user, &note->charge, sizeof(*note)) == 0) {
        note->job = (struct kc_store_job){.run = write_note, .done = write_note_cb};
        note->uid = user->uid;
        snprintf(note->name, sizeof(note->name), "%s", kc_get_text(fields, KC_TAG_NAME));
        snprintf(note->reason, sizeof(note->reason), "%s", reason);
        kc_store_write(caller->services->catalog.store, &KC_TAKE(note)->job);
    }
    return kc_caller_report(caller, json_object());
}
