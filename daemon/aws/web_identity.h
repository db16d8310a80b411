/* Credentials from STS, in exchange for a web identity token such as Kubernetes gives a pod. */
#pragma once

#include "daemon/aws/settings.h"

/* Reads the token's file anew, and fills in the settings' credentials. It blocks. */
int kc_web_identity_exchange(struct kc_aws_settings *settings, const char *ca_file);
