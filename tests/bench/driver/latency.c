/* hit ROUNDS FILE [OPTION]...: a hit beside a bare round trip and a bare stat of the same paths. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "client/lib/files/stamper.h"
#include "common/wire/wire.h"
#include "tests/bench/driver/bench.h"

#define BATCH 50

static int start_echo(void)
{
    int fds[2];
    check(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    if (fork() == 0) {
        close(fds[0]);
        for (char byte; read(fds[1], &byte, 1) == 1 && write(fds[1], &byte, 1) == 1;)
            ;
        _exit(0);
    }
    close(fds[1]);
    return fds[0];
}

static void round_trip(int fd)
{
    char byte = 0;
    check(write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1 ? 0 : -1);
}

static void stat_all(struct kc_span paths)
{
    struct stat status;
    KC_FIELDS_EACH (path, paths, KC_TAG_PATH)
        stat(path.data, &status);
}

#define TIME_BATCH(samples, round, statement)                                                      \
    for (size_t i = 0; i < BATCH; i++) {                                                           \
        double started_us = now_us();                                                              \
        statement;                                                                                 \
        (samples)[(round)*BATCH + i] = now_us() - started_us;                                      \
    }

void time_hit(char **arguments)
{
    size_t rounds = number_of(arguments[0]), count = rounds * BATCH;
    struct kc_request *request = request_for(arguments + 1);
    warm_up(request);
    KC_BUFFER(paths);
    size_t file_calls = observe_hit(request, &paths);

    int echo_fd = start_echo();
    KC_CLEANUP(kc_freep) double *hits = calloc(3 * count, sizeof(*hits));
    double *trips = hits + count, *stats = trips + count;
    for (size_t round = 0; round < rounds; round++) {
        TIME_BATCH(hits, round, hit(request))
        TIME_BATCH(trips, round, round_trip(echo_fd))
        TIME_BATCH(stats, round, stat_all(kc_buffer_span(&paths)))
    }
    close(echo_fd);
    wait(NULL);
    printf("{\"hit\": %f, \"round_trip\": %f, \"stat\": %f, \"file_calls\": %zu}\n",
           median(hits, count), median(trips, count), median(stats, count), file_calls);
    kc_request_free(request);
}

/* PATH...: one statx of each, relative to its open folder, and nothing else. */
void time_stamps(char **arguments)
{
    KC_CLEANUP(kc_stamper_deinit) struct kc_stamper stamper = {0};
    double start_us = now_us();
    for (char **path = arguments; *path; path++)
        check(kc_stamper_stamp(&stamper, &(struct kc_stamp){0}, *path));
    printf("{\"stamps\": %f}\n", now_us() - start_us);
}
