/* Credentials from the program that a profile names as its credential_process. */
#pragma once

#include "daemon/aws/settings.h"

/* Blocks for at most a minute. No message quotes the command or what it printed. */
int kc_credential_process_run(struct kc_aws_credentials *out, const char *command);

int kc_credential_process_parse(struct kc_aws_credentials *out, struct kc_span output);
