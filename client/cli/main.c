#include "client/cli/commands/commands.h"
#include "client/launcher/launcher.h"
#include "client/lib/arguments/compiler_names.h"
#include "client/lib/command/compiler.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define COMPILE_ARGUMENTS                                                                          \
    "[--arch sm_90] [--name EXPR]... [--nvrtc LIB]\n"                                              \
    "        [--emit cubin|ptx|ltoir] [--timeout 30s] [--json] [-- OPTIONS]"

#define SELECTION                                                                                  \
    "[--all | --older-than 30d] [--user USER] [--publisher USER]\n"                                \
    "        [--kind KIND] [--key KEY]..."

static const struct kc_subcommand subcommands[] = {
    {"compile", kc_cli_compile, "compile a kernel source, or get it from the cache",
     "FILE [-o OUT] " COMPILE_ARGUMENTS},
    {"explain", kc_cli_explain, "say whether a source, an entry or a job would hit, or why not",
     "FILE|NAME|KEY|MANIFEST " COMPILE_ARGUMENTS},
    {"warm", kc_cli_warm, "build all that a job will ask for, without a GPU",
     "MANIFEST|FILE... [--arch sm_90]... [--check] [--pin 48h] [--jobs N]\n"
     "        [--nvrtc LIB] [--name EXPR]... [--json] [-- OPTIONS]"},
    {"export", kc_cli_export, "write your entries to a bundle",
     "BUNDLE [--manifest MANIFEST | --key KEY...] [--json]"},
    {"import", kc_cli_import, "add the entries of a bundle, all or none", "BUNDLE [--json]"},

    {"run", kc_cli_run, "run an unmodified program, with its builds going through the cache",
     "[--record MANIFEST [--prefetch N]] [--summary] [--recheck]\n"
     "        -- COMMAND [ARGUMENT]..."},
    {"enable", kc_cli_enable_or_disable, "hook every start of this Python environment", ""},
    {"disable", kc_cli_enable_or_disable, "undo enable", ""},
    {"repair", kc_cli_repair, "build an installed package's native modules for this machine",
     "PACKAGE|--all [--source DIR|URL] [--arch sm_90]...\n"
     "        | --list | PACKAGE --export BUNDLE | PACKAGE --undo"},

    {"stats", kc_cli_stats, "show hits, builds and space", "[--json | --prometheus]"},
    {"ls", kc_cli_ls, "list the cached entries", "[--json]"},
    {"log", kc_cli_log, "list recent builds, and why each was needed", "[--json]"},
    {"ps", kc_cli_ps, "show who builds and who waits", "[--json]"},
    {"gc", kc_cli_gc, "remove entries, and give free space back", SELECTION " [--force] [--json]"},
    {"unpin", kc_cli_unpin, "lift the pins of entries", SELECTION " [--json]"},
    {"cancel", kc_cli_cancel, "end requests that are under way, and their builds",
     "[ID]... [--pid PID] [--user USER] [--json]"},
    {"tier", kc_cli_tier, "show the size of the cluster tier, or empty it", "[--purge] [--json]"},
    {"verify", kc_cli_verify, "check every entry, and drop the damaged ones", "[--json]"},
    {"doctor", kc_cli_doctor, "find what is wrong here, and the commands that fix it",
     "[MODULE|FILE.so] [--json]"},
    {"stop", kc_cli_stop, "stop the daemon, once its builds are done", "[--json]"},
};

static const struct kc_subcommand *find_subcommand(const char *name)
{
    for (size_t i = 0; name && i < KC_COUNT(subcommands); i++)
        if (strcmp(subcommands[i].name, name) == 0)
            return &subcommands[i];
    return NULL;
}

static void print_usage(FILE *stream, const char *name)
{
    const struct kc_subcommand *one = find_subcommand(name);
    if (one) {
        kc_subcommand_print_usage(one, stream);
        return;
    }
    fputs("usage: kerncache COMMAND [ARGUMENT]...\n"
          "       kerncache COMPILER [ARGUMENT]...   one command of nvcc, gcc or clang, as with "
          "ccache\n\n",
          stream);
    for (size_t i = 0; i < KC_COUNT(subcommands); i++)
        fprintf(stream, "  %-9s %s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\nkerncache COMMAND --help shows its arguments, and kerncache --version the release.\n",
          stream);
}

/* Any program may be named by its path. By a bare name, it could be a mistyped subcommand. */
static bool is_compiler(const char *word)
{
    return kc_is_compiler_name(kc_path_base(word)) ||
           kc_word_matches(word, KC_LAUNCHERS " mpicc mpicxx mpic++ mpiCC") ||
           (strchr(word, '/') && access(word, X_OK) == 0);
}

static int run(int argc, char **argv)
{
    const struct kc_subcommand *subcommand = find_subcommand(argv[0]);
    if (subcommand)
        return kc_subcommand_run(subcommand, argc, argv);
    if (argc == 0) {
        print_usage(stderr, NULL);
        return KC_EXIT_USAGE;
    }
    if (argv[0][0] != '-' && is_compiler(argv[0]))
        return kc_launch(argv, NULL);
    if (strcmp(argv[0], "--version") == 0)
        printf("kerncache %s\n", kc_version());
    else if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0 ||
             strcmp(argv[0], "help") == 0)
        print_usage(stdout, argv[1]);
    else
        return kc_cli_exit(kc_fail(KC_EINVAL, "'%s' is no command; see kerncache --help", argv[0]));
    return KC_EXIT_DONE;
}

int main(int argc, char **argv)
{
    int status = run(argc - 1, argv + 1);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == KC_EXIT_DONE)
        return kc_cli_exit(kc_fail(KC_EIO, "cannot write the output: %m"));
    return status;
}
