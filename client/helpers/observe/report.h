/* Decides which paths are inputs of the command, and tells the library of each one once. */
#pragma once

#include "client/helpers/observe/protocol.h"

/* All paths are absolute. */

void kc_report_init(const char *scratch);

/* The command is about to read the path or ask what is there. */
void kc_report_input(const char *path);

/* It is about to make the file anew, so what it reads there later is its own. */
void kc_report_output(const char *path);

/* It is about to ask where a link leads, and may go on by the answer. */
void kc_report_link(const char *path);

/* As kc_report_link() for each folder on the way, whose links the kernel will resolve for it. */
void kc_report_links_along(const char *path);

void kc_report_send(enum kc_observe_packet kind, const char *text);
