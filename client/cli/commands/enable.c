/* kerncache enable and disable. Only Python knows where its start-up files go. */
#include "client/cli/base/python.h"
#include "client/cli/commands/commands.h"

int kc_cli_enable_or_disable(int argc, char **argv)
{
    while (kc_cli_next_option(argc, argv, "", (struct option[]){{0}}) >= 0)
        continue;
    int rc = kc_cli_check_no_operands(argc, argv);
    return kc_cli_exit(
        rc < 0 ? rc : kc_cli_exec_python(NULL, "kerncache._enable", (char *[]){argv[0], NULL}));
}
