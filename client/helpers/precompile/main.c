/* kerncache-precompile HOME HEADER COMPILER [OPTION]...: precompiles a header in the background. */
#include <stdio.h>
#include <sys/resource.h>

#include "client/lib/command/precompiled.h"

static void write_setting(const char *path, const char *value)
{
    FILE *file = fopen(path, "we");
    if (file) {
        fputs(value, file);
        fclose(file);
    }
}

int main(int argc, char **argv)
{
    if (argc < 4 || daemon(0, 0) < 0)
        return 2;

    /* It only takes what the job leaves over. */
    setpriority(PRIO_PROCESS, 0, 19);
    write_setting("/proc/self/autogroup", "19");
    write_setting("/proc/self/oom_score_adj", "1000");
    return kc_precompiled_build((const char *const *)argv + 1) < 0;
}
