#include <getopt.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/base/descriptors.h"
#include "common/base/error.h"
#include "common/base/limits.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"
#include "daemon/remote/remote.h"
#include "daemon/server/check.h"
#include "daemon/server/server.h"

enum {
    EXIT_USAGE = 2,
    EXIT_SERVICE = 3
};

static const char usage[] =
    "usage: kerncached [OPTION]...\n"
    "Compiles kernels and caches them. As root or the user " KC_SERVICE_USER
    " it serves everyone.\n"
    "\n"
    "  --config FILE            the configuration; SIGHUP reads it again\n"
    "  --socket PATH            where to listen (default: DIR/socket, or " KC_SYSTEM_SOCKET ")\n"
    "  --dir DIR                the folder of the store, on a local disk\n"
    "  --set SECTION.KEY=VALUE  a setting that overrides the configuration\n"
    "  --private                serve only this user, even as root\n"
    "  --detach                 as --private, in the background, and exit when idle\n"
    "  --check                  start nothing, but say what a start would refuse or warn of\n"
    "  --help, --version\n";

static int set_path(struct kc_buffer *out, const char *path)
{
    kc_buffer_truncate(out, 0);
    return kc_path_absolute(out, path);
}

static int parse_arguments(struct kc_launch *launch, int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"socket", required_argument, NULL, 's'},
        {"dir", required_argument, NULL, 'd'},    {"set", required_argument, NULL, 'S'},
        {"private", no_argument, NULL, 'p'},      {"detach", no_argument, NULL, 'D'},
        {"check", no_argument, NULL, 'C'},        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},      {0}};
    int rc = 0;
    for (int option; rc == 0 && (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'c' || option == 's' || option == 'd') {
            rc = set_path(option == 'c'   ? &launch->config_path
                          : option == 's' ? &launch->socket
                                          : &launch->folder,
                          optarg);
        } else if (option == 'S') {
            kc_put_text(&launch->assignments, KC_TAG_TEXT, optarg);
        } else if (option == 'p' || option == 'D') {
            launch->is_private = true;
            launch->detached |= option == 'D';
        } else if (option == 'C') {
            launch->only_checking = true;
        } else if (option == 'h' || option == 'V') {
            fputs(option == 'h' ? usage : "kerncached " KC_VERSION "\n", stdout);
            return KC_ECANCELED;
        } else {
            rc = kc_fail(KC_EINVAL, "see kerncached --help");
        }
    }
    if (rc == 0 && optind < argc)
        rc = kc_fail(KC_EINVAL, "unexpected argument '%s'; see kerncached --help", argv[optind]);
    return rc < 0 ? rc : kc_launch_complete(launch);
}

static void raise_limit(int resource)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0)
        setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Sheds what a job's process hands down: its descriptors, its session, its cores and its limits. */
static int detach(void)
{
    kc_close_inherited();
    pid_t child = fork();
    if (child < 0)
        return kc_fail(KC_EIO, "cannot fork: %m");
    if (child > 0)
        _exit(EXIT_SUCCESS);
    setsid();
    if (chdir("/") < 0 || !freopen("/dev/null", "r+", stdin) || !freopen("/dev/null", "w", stdout))
        return kc_fail(KC_EIO, "cannot detach: %m");
    kc_limits_lift();
    return 0;
}

static int run(int argc, char **argv)
{
    KC_CLEANUP(kc_launch_deinit) struct kc_launch launch;
    kc_launch_init(&launch);
    struct kc_config config;
    int rc = parse_arguments(&launch, argc, argv);
    if (rc == 0)
        rc = kc_launch_read_config(&launch, &config);
    if (rc == 0 && launch.only_checking)
        return kc_check_start(&launch, &config);
    if (rc < 0 || (rc = kc_remote_check(&config, NULL)) < 0)
        return rc;
    kc_remote_wipe_unused_variables(&config);
    if (launch.detached && (rc = detach()) < 0)
        return rc;

    umask(0077);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a write past the limit fails as on a full disk */
    raise_limit(RLIMIT_NOFILE);
    rc = kc_launch_claim(&launch, &config);
    return rc < 0 ? rc : kc_server_run(&launch, &config);
}

int main(int argc, char **argv)
{
    /* Threads may still run while the process exits. Only the first call to OpenSSL can say so. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    int rc = run(argc, argv);
    if (rc == 0 || rc == KC_ECANCELED)
        return EXIT_SUCCESS;
    fprintf(stderr, "kerncached: %s\n", kc_error_message());
    return rc == KC_EINVAL ? EXIT_USAGE : EXIT_SERVICE;
}
