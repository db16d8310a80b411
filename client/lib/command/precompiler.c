#include "client/lib/command/precompiler.h"

#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include "client/lib/base/process.h"
#include "common/base/clock.h"
#include "common/base/units.h"

#define TIMEOUT_VARIABLE "KERNCACHE_PRECOMPILE_TIMEOUT"
#define DEFAULT_TIMEOUT_MS (300 * KC_SECOND_MS)

uint64_t kc_precompile_timeout_ms(void)
{
    const char *given = secure_getenv(TIMEOUT_VARIABLE);
    uint64_t timeout_ms;
    bool is_valid = given && kc_parse_ms(&timeout_ms, given) == 0 && timeout_ms > 0;
    return is_valid ? timeout_ms : DEFAULT_TIMEOUT_MS;
}

void kc_precompiler_init(struct kc_precompiler *precompiler, const char *header,
                         const struct kc_command *commands, size_t count, size_t jobs)
{
    const char *wanted = secure_getenv("KERNCACHE_PRECOMPILE");
    cpu_set_t cores;
    *precompiler = (struct kc_precompiler){
        .header = wanted && strcmp(wanted, "0") == 0 ? NULL : header,
        .first_queued = commands + KC_MIN(jobs, count),
        .has_spare_core =
            sched_getaffinity(0, sizeof(cores), &cores) == 0 && (size_t)CPU_COUNT(&cores) > jobs,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .fd = -1,
    };
    for (size_t i = jobs; precompiler->header && i < count; i++)
        if (kc_command_starts_with(&commands[i], header))
            precompiler->last_queued_user = &commands[i];
}

void kc_precompiler_deinit(struct kc_precompiler *precompiler)
{
    kc_closep(&precompiler->fd);
}

static void add_environment(struct kc_words *out, const struct kc_command *command)
{
    kc_words_extend(out, kc_words_list(&command->environment.given));
    /* All but the last lead it to the same daemon. */
    KC_STRINGS_EACH (name, KC_STRINGS("KERNCACHE_SOCKET", "KERNCACHE_DIR", "HOME", "XDG_CACHE_HOME",
                                      "XDG_CONFIG_HOME", TIMEOUT_VARIABLE)) {
        const char *value = secure_getenv(name);
        if (value && !kc_words_value(out, name))
            kc_words_printf(out, "%s=%s", name, value);
    }
}

/* Gives a descriptor that hangs up when the program ends, or -1. */
static int spawn(const struct kc_header_command *missing, const char *priority)
{
    KC_WORDS(arguments);
    KC_WORDS(environment);
    kc_words_extend(&arguments, KC_STRINGS(KC_PRECOMPILE_PROGRAM, priority, missing->folder.data,
                                           missing->header));
    kc_words_extend(&arguments, kc_words_list(&missing->command.argv));
    add_environment(&environment, &missing->command);
    int ends[2];
    if (arguments.failed || environment.failed ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;

    pid_t pid;
    if (kc_process_spawn(&pid, arguments.items, environment.items, ends[1], false) == 0)
        kc_process_reap(pid); /* it forks at once */
    close(ends[1]);
    return ends[0];
}

/* The program keeps its own deadline, unless it is suspended. */
static void await_end(int fd, struct kc_deadline *deadline)
{
    uint64_t since_ms = kc_now_ms(), timeout_ms = kc_precompile_timeout_ms();
    kc_deadline_set_status(deadline, "precompiling");
    while (poll(&(struct pollfd){fd, POLLIN, 0}, 1, KC_TICK_MS) <= 0)
        if (kc_now_ms() - since_ms > timeout_ms || kc_deadline_check(deadline) < 0)
            return;
}

bool kc_precompiler_before(struct kc_precompiler *precompiler,
                           const struct kc_header_command *missing,
                           const struct kc_command *command, struct kc_deadline *deadline)
{
    pthread_mutex_lock(&precompiler->lock);
    bool starts = !precompiler->has_started && precompiler->last_queued_user &&
                  command < precompiler->last_queued_user;
    if (starts) {
        precompiler->has_started = true;
        precompiler->fd = spawn(missing, KC_PRECOMPILE_URGENT);
    }
    int fd = precompiler->fd;
    pthread_mutex_unlock(&precompiler->lock);

    /* Without a spare core, the source that starts it leaves it its job slot. */
    bool waits =
        fd >= 0 && (starts ? !precompiler->has_spare_core : command >= precompiler->first_queued);
    if (waits)
        await_end(fd, deadline);
    return waits;
}

void kc_precompiler_after(struct kc_precompiler *precompiler,
                          const struct kc_header_command *missing)
{
    pthread_mutex_lock(&precompiler->lock);
    int fd = precompiler->has_started ? -1 : spawn(missing, KC_PRECOMPILE_IDLE);
    precompiler->has_started = true;
    pthread_mutex_unlock(&precompiler->lock);
    kc_closep(&fd);
}
