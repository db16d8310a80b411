/* The subcommands. Each is a row in main.c's table. */
#pragma once

#include "client/cli/base/cli.h"

kc_cli_fn kc_cli_compile, kc_cli_explain, kc_cli_stats, kc_cli_ls, kc_cli_log, kc_cli_ps, kc_cli_gc,
    kc_cli_unpin, kc_cli_cancel, kc_cli_tier, kc_cli_verify, kc_cli_doctor, kc_cli_stop;
kc_cli_fn kc_cli_warm, kc_cli_export, kc_cli_import;
kc_cli_fn kc_cli_run, kc_cli_enable_or_disable, kc_cli_repair;
