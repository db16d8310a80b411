#include "daemon/server/check.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/worker_exit.h"
#include "daemon/nvrtc/registry.h"
#include "daemon/remote/remote.h"
#include "daemon/server/reload.h"

/* Root may read what the service cannot, and could not start in the service's folder. */
static int become_service_user(const char *folder)
{
    struct stat status;
    const struct passwd *service = getpwnam(KC_SERVICE_USER);
    if (geteuid() != 0 || strcmp(folder, KC_SYSTEM_FOLDER) != 0 || !service ||
        stat(folder, &status) < 0 || status.st_uid != service->pw_uid)
        return 0;
    if (initgroups(KC_SERVICE_USER, service->pw_gid) < 0 || setgid(service->pw_gid) < 0 ||
        setuid(status.st_uid) < 0)
        return kc_fail(KC_EDENIED, "cannot act as the user " KC_SERVICE_USER ": %m");
    return 0;
}

int kc_check_start(const struct kc_launch *launch, struct kc_config *config)
{
    KC_BUFFER(worker);
    int rc = become_service_user(launch->folder.data);
    if (rc < 0 || (rc = kc_launch_check(launch, config)) < 0 ||
        (rc = kc_db_check_version(launch->folder.data)) < 0 ||
        (rc = kc_path_find_program(&worker, KC_WORKER_PROGRAM)) < 0 ||
        (rc = kc_remote_check(config, NULL)) < 0)
        return rc;
    kc_registry_check_paths(config);
    kc_log_config_warnings(config);
    return 0;
}
