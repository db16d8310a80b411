/* kerncache repair. It is done in the user's Python, whose packages and pip it is about. */
#include "client/cli/base/python.h"
#include "client/cli/commands/commands.h"
#include "client/lib/files/job_folders.h"
#include "common/fs/paths.h"

int kc_cli_repair(int argc, char **argv)
{
    /* Python takes the options. Here they get the help and the errors of every other command. */
    static const struct option options[] = {{"source", required_argument, NULL, 's'},
                                            {"arch", required_argument, NULL, 'a'},
                                            {"export", required_argument, NULL, 'e'},
                                            {"all", no_argument, NULL, 'A'},
                                            {"list", no_argument, NULL, 'l'},
                                            {"undo", no_argument, NULL, 'u'},
                                            {0}};
    while (kc_cli_next_option(argc, argv, "", options) >= 0)
        continue;

    /* The job begins here, so that the copy of the source is in a folder that no key names. */
    KC_BUFFER(command);
    int rc = kc_job_begin();
    if (rc < 0 || (rc = kc_path_find_program(&command, "kerncache")) < 0)
        return kc_cli_exit(rc);
    argv[0] = command.data;
    return kc_cli_exit(kc_cli_exec_python(NULL, "kerncache._repair", argv));
}
