#include "daemon/server/commands.h"

#include "common/base/clock.h"
#include "common/base/error.h"
#include "daemon/cache/transfer.h"
#include "daemon/server/rpc.h"
#include "daemon/server/status.h"
#include "daemon/store/reports.h"

struct kc_command {
    struct kc_store_job job;
    struct kc_connection *connection; /* NULL once that has closed */
    struct kc_store *store;
    kc_report_fn *report;
    struct kc_report_query query;
    json_t *answer;
    bool finished;
    char trouble[sizeof(((struct kc_db *)NULL)->trouble)];
};

static void run_report(struct kc_store_job *job, struct kc_db *db)
{
    struct kc_command *command = KC_CONTAINER(job, struct kc_command, job);
    command->finished = command->report(db, &command->query, command->answer);
    if (db->failure)
        memcpy(command->trouble, db->trouble, sizeof(command->trouble));
}

static void run_report_cb(struct kc_store_job *job)
{
    struct kc_command *command = KC_CONTAINER(job, struct kc_command, job);
    struct kc_connection *connection = command->connection;
    if (connection && !command->finished) {
        kc_store_write(command->store, job); /* behind whatever came meanwhile */
        return;
    }
    if (connection) {
        connection->command = NULL;
        if (*command->trouble)
            json_object_set_new(command->answer, "trouble", kc_json_text(command->trouble));
        int rc = kc_connection_report(connection, KC_TAKE(command->answer));
        if (rc < 0)
            kc_connection_refuse(connection, rc);
    }
    json_decref(command->answer);
    free(command);
}

/* Takes `answer` over, for the report to add to. */
static int ask_store(struct kc_connection *connection, kc_report_fn *report, struct kc_span fields,
                     json_t *answer)
{
    struct kc_command *command = answer ? malloc(sizeof(*command)) : NULL;
    if (!command) {
        json_decref(answer);
        return kc_fail_memory();
    }
    const struct kc_user *user = connection->peer.user;
    uint64_t now_ms = kc_wall_ms(), idle_ms = kc_get_number(fields, KC_TAG_IDLE_MS);
    *command = (struct kc_command){
        .job = {.run = run_report, .done = run_report_cb},
        .connection = connection,
        .store = connection->server->store,
        .report = report,
        .query = {.uid = kc_user_is_admin(user) ? KC_EVERYONE : user->uid,
                  .asker = user->uid,
                  .cursor = (int64_t)kc_get_number(fields, KC_TAG_CURSOR),
                  .drops_unused = kc_get(fields, KC_TAG_IDLE_MS).data != NULL,
                  .used_by_ms = now_ms - KC_MIN(idle_ms, now_ms)},
        .answer = answer,
    };
    connection->command = command;
    kc_transfer_save_uses(&connection->server->catalog);
    kc_store_write(command->store, &command->job);
    return 0;
}

static int stop(struct kc_connection *connection)
{
    if (!kc_user_is_admin(connection->peer.user))
        return kc_fail(KC_EDENIED, "only an administrator may stop a shared daemon");
    connection->awaits_exit = true;
    kc_server_drain(connection->server, "asked to");
    return kc_connection_report(connection, json_pack("{sb si}", "stopped", true, "pid", getpid()));
}

int kc_command_start(struct kc_connection *connection, enum kc_message_type type,
                     struct kc_span fields)
{
    int rc = kc_fields_check(fields);
    if (rc < 0)
        return rc;
    switch (type) {
    case KC_MSG_STATS:
        return ask_store(connection, kc_report_usage, fields,
                         kc_status_stats(connection->server, connection->peer.user));
    case KC_MSG_LIST:
        return ask_store(connection, kc_report_entries, fields, json_object());
    case KC_MSG_HISTORY:
        return ask_store(connection, kc_report_history, fields, json_object());
    case KC_MSG_GC:
        return ask_store(connection, kc_report_gc, fields, json_object());
    case KC_MSG_VERIFY:
        return ask_store(connection, kc_report_verify, fields, json_object());
    case KC_MSG_PS:
        return kc_connection_report(connection,
                                    kc_status_lookups(connection->server, connection->peer.user));
    case KC_MSG_KEEP:
        return kc_keep_start(connection, fields);
    case KC_MSG_EXPORT:
        return kc_export_start(connection, fields);
    case KC_MSG_IMPORT:
        return kc_import_start(connection);
    case KC_MSG_UNCACHED:
        connection->peer.user->counters.uncached++;
        return kc_connection_report(connection, json_object());
    case KC_MSG_STOP:
        return stop(connection);
    default:
        return kc_fail(KC_EPROTOCOL,
                       "kerncache %s does not know message %u here; upgrade the daemon", KC_VERSION,
                       type);
    }
}

void kc_command_disown(struct kc_command *command)
{
    if (command)
        command->connection = NULL;
}
