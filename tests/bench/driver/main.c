#include <time.h>

#include "common/fs/stamp.h"
#include "common/wire/protocol.h"
#include "tests/bench/driver/bench.h"

double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

void check(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "kerncache-bench: %s (%m)\n", kc_error_message());
        exit(EXIT_FAILURE);
    }
}

unsigned long number_of(const char *text)
{
    return strtoul(text, NULL, 10);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(double *samples, size_t count)
{
    qsort(samples, count, sizeof(*samples), compare);
    return samples[count / 2];
}

struct kc_request *request_for(char **words)
{
    KC_BUFFER(source);
    struct kc_request *request;
    check(kc_stamp_load(&(struct kc_stamp){0}, *words, &source, KC_MAX_SOURCE_BYTES));
    check(kc_request_new(&request, *words, source.data, source.size));
    while (*++words)
        check(kc_request_add_option(request, *words));
    return request;
}

void hit(const struct kc_request *request)
{
    struct kc_result *result;
    check(kc_compile(request, &result));
    if (kc_result_outcome(result) != KC_OUTCOME_HIT) {
        fputs("kerncache-bench: that was no hit\n", stderr);
        exit(EXIT_FAILURE);
    }
    kc_result_free(result);
}

void warm_up(const struct kc_request *request)
{
    struct kc_result *result;
    check(kc_compile(request, &result));
    kc_result_free(result);
    for (int i = 0; i < 3; i++)
        hit(request);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int least_arguments;
        mode_fn *run;
    } modes[] = {
        {"hit", 2, time_hit},       {"throughput", 2, time_throughput}, {"load", 2, time_load},
        {"fill", 2, fill_store},    {"entries", 2, time_entries},       {"hold", 2, hold_clients},
        {"flood", 1, flood_builds}, {"repeat", 2, repeat_hits},         {"stamps", 1, time_stamps},
    };
    for (size_t i = 0; i < KC_COUNT(modes); i++) {
        if (argc >= 2 + modes[i].least_arguments && strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run(argv + 2);
            return EXIT_SUCCESS;
        }
    }
    fputs("kerncache-bench is run by the benchmarks in tests/bench\n", stderr);
    return EXIT_FAILURE;
}
