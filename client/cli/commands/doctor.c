/* kerncache doctor. Only the user's Python can tell what it imports, so the checks run there. */
#include "client/cli/base/python.h"
#include "client/cli/commands/commands.h"
#include "common/fs/paths.h"

int kc_cli_doctor(int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {0}};
    char *form = "text";
    while (kc_cli_next_option(argc, argv, "", options) >= 0)
        form = "json";
    char *target = optind < argc ? argv[optind++] : NULL;

    KC_BUFFER(command);
    int rc = kc_cli_check_no_operands(argc, argv);
    if (rc == 0)
        rc = kc_path_find_program(&command, "kerncache");
    if (rc == 0)
        rc = kc_cli_exec_python(NULL, "kerncache._doctor",
                                (char *[]){command.data, form, target, NULL});
    return kc_cli_exit(rc);
}
