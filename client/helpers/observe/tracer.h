/* Follows the command with ptrace, where there are no notifications. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The child and its descendants then die with this process. */
bool kc_tracer_attach(pid_t child);

/* Reports calls until the child ends, attached or not. Returns its wait status, or -1. */
int kc_tracer_follow(pid_t child);
