#pragma once

#include <jansson.h>

/* Prints the daemon's stats in the text format that Prometheus and node_exporter read. */
void kc_prometheus_print(json_t *stats);
