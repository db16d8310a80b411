#include "daemon/aws/libcurl.h"

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>

#include "common/base/error.h"

#define LIBRARY "libcurl.so.4"

/* Before 7.86 it leaves the x-amz- headers unsigned, and before 7.87 it ignores the body's hash. */
#define SIGNS_FOR_S3 0x075700

/* Before 8.3 it sends a date that it is given twice, which breaks the signature. */
#define SIGNS_GIVEN_DATE 0x080300

/* Fewer in a folder are an operator's additions, and not the system's whole set. */
#define FEWEST_AUTHORITIES 32

static struct kc_libcurl curl;
static char failure[512];

#define FIND(name) (__typeof__(curl_##name) *)dlsym(library, "curl_" #name)

/* From a folder, a connection reads the one authority that it needs. A file it parses whole. */
static const char *find_authorities_folder(void)
{
    static const char *const folders[] = {"/etc/pki/ca-trust/extracted/pem/directory-hash",
                                          "/etc/ssl/certs"};
    for (size_t i = 0; i < KC_COUNT(folders); i++) {
        char pattern[128];
        snprintf(pattern, sizeof(pattern), "%s/????????.0", folders[i]);
        glob_t found = {0};
        size_t count = glob(pattern, GLOB_NOSORT, NULL, &found) == 0 ? found.gl_pathc : 0;
        globfree(&found);
        if (count >= FEWEST_AUTHORITIES)
            return folders[i];
    }
    return NULL;
}

static int load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return kc_fail(KC_ENOENT, "S3 needs libcurl 7.87 or later: %s", dlerror());
    __auto_type version_info = FIND(version_info);
    const curl_version_info_data *info = version_info ? version_info(CURLVERSION_FIRST) : NULL;
    if (!info || info->version_num < SIGNS_FOR_S3)
        return kc_fail(KC_ENOENT,
                       "S3 needs libcurl 7.87 or later to sign its requests, and " LIBRARY " is %s",
                       info ? info->version : "something else");
    curl = (struct kc_libcurl){
        .easy_init = FIND(easy_init),
        .easy_reset = FIND(easy_reset),
        .easy_setopt = FIND(easy_setopt),
        .easy_perform = FIND(easy_perform),
        .easy_getinfo = FIND(easy_getinfo),
        .easy_strerror = FIND(easy_strerror),
        .easy_cleanup = FIND(easy_cleanup),
        .signs_given_date = info->version_num >= SIGNS_GIVEN_DATE,
        .authorities_folder = find_authorities_folder(),
    };
    curl.authorities_file = curl.authorities_folder ? NULL : kc_libcurl_system_authorities();
    CURLcode code = (FIND(global_init))(CURL_GLOBAL_DEFAULT);
    return code ? kc_fail(KC_EIO, "libcurl cannot start: %s", curl.easy_strerror(code)) : 0;
}

static void load_once(void)
{
    if (load() < 0)
        snprintf(failure, sizeof(failure), "%s", kc_error_message());
}

const struct kc_libcurl *kc_libcurl(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (*failure)
        kc_error_set("%s", failure);
    return *failure ? NULL : &curl;
}

/* A libcurl that comes with a package knows only the place on the system that built it. */
const char *kc_libcurl_system_authorities(void)
{
    static const char *const files[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Red Hat */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE */
    };
    for (size_t i = 0; i < KC_COUNT(files); i++)
        if (access(files[i], R_OK) == 0)
            return files[i];
    return NULL;
}
