#include "common/cuda/nvrtc_install.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/error.h"
#include "common/fs/paths.h"
#include "common/wire/wire.h"

#define GLOB(name) KC_CLEANUP(globfree) glob_t name = {0}

#define LIBRARY_NAME "libnvrtc.so"
#define BUILTINS_NAME "libnvrtc-builtins.so."
#define BOTH_NAMES "libnvrtc*.so.*" /* so that a folder is listed once */

const char *const kc_nvrtc_variables[] = {"CUDA_HOME",   "CUDA_PATH",    "CUDA_ROOT",
                                          "VIRTUAL_ENV", "CONDA_PREFIX", NULL};

static const char usual_places[] =
    "{/usr/local/cuda{,-*},/opt/{cuda,nvrtc}{,-*},/opt/nvidia/hpc_sdk/*/*/cuda/[0-9]*,"
    "/opt/conda,/usr/local/lib/python3*/*-packages,/usr/lib/*-linux-gnu/libnvrtc.so.[0-9][0-9]}";

/* Below a toolkit, an environment, its site-packages, or the wheels' own folder. */
static const char library_pattern[] =
    "/{.,lib64,lib,targets/*/lib,lib/*-linux-gnu,"
    "{.,nvidia,lib/python3*/*-packages/nvidia}/{cu[0-9][0-9],cuda_nvrtc}/lib}/" BOTH_NAMES;

/* From the library's folder. Before CUDA 13, each wheel has a folder of its own. */
static const char split_wheels_pattern[] = "/../../*/include";
static const char toolkit_pattern[] = "/../{targets/*/include,include}";
static const char multiarch_pattern[] = "/../../include";

static int lacks_memory(const char *folder, int error)
{
    (void)folder;
    return error == ENOMEM;
}

/*
 * Matches `pattern` behind `folder`, whose own characters mean nothing special. A lack of memory is
 * an error, as finding nothing would choose another compiler.
 */
static int find_paths(glob_t *found, struct kc_span folder, const char *pattern)
{
    KC_BUFFER(escaped);
    for (size_t i = 0; i < folder.size; i++) {
        if (strchr("*?[]{},\\", folder.data[i]))
            kc_buffer_append(&escaped, kc_span_text("\\"));
        kc_buffer_append(&escaped, KC_SPAN(folder.data + i, 1));
    }
    kc_buffer_append(&escaped, kc_span_text(pattern));
    int code = escaped.failed ? GLOB_NOSPACE : glob(escaped.data, GLOB_BRACE, lacks_memory, found);
    if (code != 0)
        found->gl_pathc = 0;
    return code == 0 || code == GLOB_NOMATCH ? 0 : kc_fail_memory();
}

static struct kc_span folder_of(const char *path)
{
    return KC_SPAN(path, kc_path_folder_size(path));
}

static bool has_file(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return (size_t)snprintf(path, sizeof(path), "%s/%s", folder, name) < sizeof(path) &&
           access(path, F_OK) == 0;
}

/* "13.0" gives 13000, and "13" too. */
static unsigned parse_version(const char *text)
{
    char *end;
    unsigned long major = strtoul(text, &end, 10);
    unsigned long minor = *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
    return major < 100 && minor < 100 ? (unsigned)(1000 * major + 10 * minor) : 0;
}

static void add_folder(struct kc_nvrtc_install *install, const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return;
    struct kc_span folders = kc_buffer_span(&install->folders);
    KC_FIELDS_EACH (known, folders, KC_TAG_FOLDER)
        if (strcmp(known.data, real) == 0)
            return;
    if (kc_fields_count(folders, KC_TAG_FOLDER) < KC_MAX_TOOLKIT_FOLDERS)
        kc_put_text(&install->folders, KC_TAG_FOLDER, real);
}

static void find_header_folders(struct kc_nvrtc_install *install)
{
    const char *library = install->library.data;
    bool split = strstr(library, "/cuda_nvrtc/lib/") != NULL;
    bool multiarch = strstr(library, "-linux-gnu/" LIBRARY_NAME) != NULL;
    GLOB(found);
    const char *pattern = split       ? split_wheels_pattern
                          : multiarch ? multiarch_pattern
                                      : toolkit_pattern;
    install->folders.failed |= find_paths(&found, folder_of(library), pattern) < 0;

    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *folder = found.gl_pathv[i];
        bool fits = split ? !strstr(folder + kc_path_folder_size(library), "/cu1")
                          : has_file(folder, "cuda_fp16.h") || has_file(folder, "nvrtc.h");
        if (!fits)
            continue;
        KC_BUFFER(cccl);
        kc_buffer_printf(&cccl, "%s/cccl", folder);
        install->folders.failed |= cccl.failed;
        add_folder(install, folder);
        add_folder(install, kc_buffer_text(&cccl));
        if (!split)
            break;
    }
}

/*
 * NVRTC opens libnvrtc-builtins.so.MAJOR.MINOR by name. Its own name may tell only the major
 * version, so take the latest of that; a worker checks the choice once the library is loaded.
 */
static bool choose_builtins(struct kc_nvrtc_install *install, const char *library,
                            const glob_t *found)
{
    const char *suffix = kc_text_after(kc_path_base(library), LIBRARY_NAME ".");
    unsigned major = suffix ? parse_version(suffix) / 1000 : 0;
    for (size_t i = 0; i < found->gl_pathc; i++) {
        const char *path = found->gl_pathv[i];
        const char *digits = kc_text_after(kc_path_base(path), BUILTINS_NAME);
        if (!digits || !strchr(digits, '.') || !kc_span_equal(folder_of(path), folder_of(library)))
            continue;
        unsigned version = parse_version(digits);
        if (version > install->version && (major == 0 || version / 1000 == major)) {
            install->version = version;
            kc_buffer_truncate(&install->builtins, 0);
            kc_buffer_append(&install->builtins, kc_span_text(path));
        }
    }
    return install->version > 0;
}

static bool find_builtins(struct kc_nvrtc_install *install, const char *library)
{
    GLOB(found);
    install->builtins.failed |= find_paths(&found, folder_of(library), "/" BOTH_NAMES) < 0;
    return choose_builtins(install, library, &found);
}

static int check_install(const struct kc_nvrtc_install *install)
{
    return install->library.failed || install->builtins.failed || install->folders.failed
               ? kc_fail_memory()
               : 0;
}

/* KC_ENOENT if the builtins are missing. They may be among the paths `found`. */
static int visit_library(const char *library, const glob_t *found, kc_nvrtc_visit_fn *visit,
                         void *context)
{
    KC_CLEANUP(kc_nvrtc_install_deinit) struct kc_nvrtc_install install = {0};
    int rc = kc_path_absolute(&install.library, library);
    if (rc < 0)
        return rc;

    /* Links stay in the path, so that a swap is noticed, unless one leads out of the install. */
    char real[PATH_MAX];
    if (!choose_builtins(&install, install.library.data, found) &&
        !find_builtins(&install, install.library.data)) {
        if (!realpath(library, real) || !find_builtins(&install, real))
            return install.builtins.failed
                       ? kc_fail_memory()
                       : kc_fail(KC_ENOENT, "there is no libnvrtc-builtins beside %s", library);
        kc_buffer_truncate(&install.library, 0);
        kc_buffer_append(&install.library, kc_span_text(real));
    }
    rc = check_install(&install);
    if (rc < 0)
        return rc;
    find_header_folders(&install);
    rc = check_install(&install);
    return rc < 0 ? rc : visit(context, &install);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static int visit_matches(const char *place, const char *pattern, kc_nvrtc_visit_fn *visit,
                         void *context)
{
    struct stat status;
    if (stat(place, &status) < 0)
        return 0;
    if (!S_ISDIR(status.st_mode))
        return visit_library(place, &(glob_t){0}, visit, context);

    GLOB(found);
    if (find_paths(&found, kc_span_text(place), pattern) < 0)
        return KC_ENOMEM;
    struct stat seen[16];
    size_t seen_count = 0;
    for (size_t i = 0; i < found.gl_pathc && seen_count < KC_COUNT(seen); i++) {
        bool skip = !kc_text_after(kc_path_base(found.gl_pathv[i]), LIBRARY_NAME ".") ||
                    stat(found.gl_pathv[i], &status) < 0;
        for (size_t j = 0; j < seen_count && !skip; j++)
            skip = is_same_file(&seen[j], &status);
        if (skip)
            continue;
        seen[seen_count++] = status;
        int rc = visit_library(found.gl_pathv[i], &found, visit, context);
        if (rc < 0 && rc != KC_ENOENT)
            return rc;
    }
    return 0;
}

int kc_nvrtc_install_each(const char *place, kc_nvrtc_visit_fn *visit, void *context)
{
    return visit_matches(place, library_pattern, visit, context);
}

void kc_nvrtc_put_usual_places(struct kc_buffer *places)
{
    GLOB(found);
    if (glob(usual_places, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            kc_put_text(places, KC_TAG_PATH, found.gl_pathv[i]);
}

static int keep_newest(void *context, struct kc_nvrtc_install *install)
{
    struct kc_nvrtc_install *newest = context;
    if (install->version > newest->version) {
        kc_nvrtc_install_deinit(newest);
        *newest = *install;
        *install = (struct kc_nvrtc_install){0};
    }
    return 0;
}

int kc_nvrtc_install_find(struct kc_nvrtc_install *out, const char *place)
{
    struct kc_nvrtc_install newest = {0};
    /* A toolkit skips the full search, which would take longer than a hit. */
    int rc = visit_matches(place, "/lib64/" BOTH_NAMES, keep_newest, &newest);
    if (rc == 0 && newest.version == 0)
        rc = kc_nvrtc_install_each(place, keep_newest, &newest);
    if (rc == 0 && newest.version == 0)
        rc = kc_fail(KC_ENOENT, "there is no libnvrtc with its libnvrtc-builtins at %s", place);
    if (rc < 0)
        kc_nvrtc_install_deinit(&newest);
    else
        *out = newest;
    return rc;
}

int kc_nvrtc_install_copy(struct kc_nvrtc_install *out, const struct kc_nvrtc_install *install)
{
    struct kc_nvrtc_install copy = {.version = install->version};
    kc_buffer_append(&copy.library, kc_buffer_span(&install->library));
    kc_buffer_append(&copy.builtins, kc_buffer_span(&install->builtins));
    kc_buffer_append(&copy.folders, kc_buffer_span(&install->folders));
    int rc = check_install(&copy);
    if (rc < 0)
        kc_nvrtc_install_deinit(&copy);
    else
        *out = copy;
    return rc;
}

void kc_nvrtc_install_deinit(struct kc_nvrtc_install *install)
{
    kc_buffer_deinit(&install->library);
    kc_buffer_deinit(&install->builtins);
    kc_buffer_deinit(&install->folders);
    install->version = 0;
}
