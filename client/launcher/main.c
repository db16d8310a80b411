/*
 * kerncache-launcher COMPILER ARGV0 [ARGUMENT]... is what the audit library turns a compiler into.
 * It needs only libc, so it starts wherever that library loads.
 */
#include <stdio.h>

#include "client/launcher/launcher.h"

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("kerncache-launcher is for the audit library to run; see kerncache --help\n", stderr);
        return 2;
    }
    return kc_launch(argv + 2, argv[1]);
}
