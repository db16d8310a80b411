/*
 * Tells a suspended daemon from a slow one. Silence alone does not: a daemon that drains, starts or
 * lacks a core is silent too. But that one uses CPU time or is ready to, and a suspended one,
 * whether by a signal or by its cgroup, does neither.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Watches one silence. Zeroed is its start. */
struct kc_suspension {
    uint64_t ticked_ms, cpu_ns;
    uint64_t silent_ms, still_ms; /* neither counts time in which this process was suspended */
};

/*
 * Call it at least every tick. KC_ETIMEOUT once the process has stood still for some seconds,
 * unless `is_patient`, or been silent for much longer. A `pid` of 0 is one that cannot be seen from
 * here.
 */
int kc_suspension_tick(struct kc_suspension *suspension, const char *socket, pid_t pid,
                       bool is_patient);

/*
 * KC_ETIMEOUT if the daemon of this socket was found suspended and has not run since. A link beside
 * the socket tells other processes, so that only the first has to wait.
 */
int kc_suspension_recall(const char *socket);

/* The daemon that has locked this socket, for a client that cannot connect to it. 0 for none. */
pid_t kc_suspension_find_daemon(const char *socket);
