#include "client/lib/command/environment.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#define INCLUDE_PATHS "CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH"
#define READ_BY_ALL                                                                                \
    "CCC_OVERRIDE_OPTIONS COMPILER_PATH CONDA_BUILD_SYSROOT GCC_EXEC_PREFIX GNUTARGET "            \
    "SOURCE_DATE_EPOCH BINUTILS_ROOT G++_ROOT GCC_ROOT GCC_COMPARE_DEBUG "                         \
    "GCC_EXTRA_DIAGNOSTIC_OUTPUT CLANG_NO_DEFAULT_CONFIG"
#define READ_BY_NVCC                                                                               \
    "CUDAFE_FLAGS INCLUDES LIBRARIES NVCC_APPEND_FLAGS NVCC_CCBIN NVCC_PREPEND_FLAGS PTXAS_FLAGS " \
    "SYSTEM_INCLUDES EDG_BASE USR_INCLUDE LIBNVVM_* NVVM_* NVLINK_FLAGS OCG_FLAGS"
#define READ_BY_LINKERS "LD_RUN_PATH LDEMULATION LIBRARY_PATH LPATH COLLECT_NO_DEMANGLE"

/* They shape the messages. Only a launched command gets them. */
#define LOCALE "LANG LANGUAGE LC_ALL LC_CTYPE LC_MESSAGES LOCPATH NLSPATH"

/* These are dropped or replaced, so that a build runs without our hooks and other caches. */
#define REPLACED "_ CCACHE_DISABLE KERNCACHE_DISABLE LD_AUDIT TMPDIR TZ"
#define REPLACEMENTS KC_STRINGS("CCACHE_DISABLE=1", "KERNCACHE_DISABLE=1")

/* Even for an opaque wrapper these count only if it has their name, or nothing would ever hit. */
#define OF_ONE_PROCESS                                                                             \
    "PWD OLDPWD SHLVL TMP TEMP HOST HOSTNAME TERM* DISPLAY LS_COLORS SSH_* TMUX* XDG_SESSION_* "   \
    "XDG_RUNTIME_DIR DBUS_* *RANK* *WORLD_SIZE MASTER_* ROLE_NAME TORCHELASTIC_* SLURM* SRUN_* "   \
    "PBS_* LSB_* PMI* OMPI_COMM_* OMPI_MCA_* __KMP_* CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL "     \
    "NVIDIA_VISIBLE_DEVICES OMP_NUM_THREADS JOB_ID SGE_* FLUX_* RAY_* WANDB_* INVOCATION_ID "      \
    "JOURNAL_STREAM SYSTEMD_EXEC_PID PYTEST_CURRENT_TEST "                                         \
    "MAKEFLAGS MAKELEVEL MAX_JOBS TORCH_EXTENSIONS_DIR KERNCACHE_*"
/* Nor do these, which must stay out of manifests and logs. */
#define SECRETS "*TOKEN* *SECRET* *PASS* *_KEY *_KEY_* *CREDENTIAL* *AUTH* *_proxy *_PROXY *_URL"

/* What builds leave in their folder. A program that one left is told by its hard link. */
#define BUILD_PRODUCTS ".* *.so *.o *.d *.ninja main.cpp cuda.cu lock"

void kc_environment_deinit(struct kc_environment *environment)
{
    kc_words_deinit(&environment->given);
    kc_words_deinit(&environment->counted);
    kc_words_deinit(&environment->include_paths);
}

static bool has_files(const char *path, bool skips_products)
{
    DIR *folder = opendir(path);
    if (!folder)
        return errno != ENOTDIR && access(path, F_OK) == 0;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(folder));) {
        struct stat status;
        bool is_program =
            !strchr(entry->d_name, '.') && fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 &&
            S_ISREG(status.st_mode) && status.st_mode & S_IXUSR && status.st_nlink > 1;
        bool is_product = !kc_text_after(entry->d_name, "lib") &&
                          (is_program || kc_word_matches(entry->d_name, BUILD_PRODUCTS));
        found = skips_products ? !is_product : !kc_word_matches(entry->d_name, ". ..");
    }
    closedir(folder);
    return found;
}

bool kc_folder_has_inputs(const char *path)
{
    return has_files(path, true);
}

/* Adds a list of folders without those that supply nothing. An empty item means `folder`. */
static void add_folder_list(struct kc_words *out, const char *name, const char *list,
                            const char *folder)
{
    KC_BUFFER(kept);
    for (const char *item = *list ? list : NULL, *end; item; item = *end ? end + 1 : NULL) {
        end = strchrnul(item, ':');
        bool is_relative = item[0] != '/';
        KC_BUFFER(path);
        kc_buffer_printf(&path, "%s%s%.*s", is_relative ? folder : "",
                         is_relative && end > item ? "/" : "", (int)(end - item), item);
        out->failed |= path.failed;
        if ((*folder || !is_relative) && has_files(kc_buffer_text(&path), is_relative))
            kc_buffer_printf(&kept, ":%s", kc_buffer_text(&path));
    }
    if (kept.size > 0)
        kc_words_printf(out, "%s=%s", name, kept.data + 1);
    out->failed |= kept.failed;
}

static bool has_relative_item(const char *list)
{
    for (const char *colon = list; (colon = strchr(colon, ':'));)
        if (*++colon != '/')
            return true;
    return *list && *list != '/';
}

static bool is_read_by(const struct kc_compiler *compiler, const char *name)
{
    if (compiler->wrapper == KC_WRAPPER_OPAQUE &&
        !kc_word_matches(name, OF_ONE_PROCESS " " SECRETS))
        return true;
    if (strcmp(name, "BASH_ENV") == 0 && kc_compiler_mentions(compiler, "bash"))
        return true;
    if (compiler->family == KC_FAMILY_NVCC || compiler->wrapper != KC_WRAPPER_NONE)
        return kc_word_matches(name, READ_BY_NVCC) || kc_compiler_mentions(compiler, name);
    return false;
}

/* A system folder that is also an ordinary one is searched later, which no probe would show. */
static bool demotes_folder(const char *list, const struct kc_environment *environment,
                           const struct kc_words *options)
{
    const char *ordinary = kc_words_value(&environment->given, "CPATH");
    KC_WORDS(folders);
    kc_words_split(&folders, list, ":");
    KC_WORDS_EACH (folder, &folders) {
        size_t size = strlen(folder) - (strlen(folder) > 1 && folder[strlen(folder) - 1] == '/');
        KC_WORDS_EACH (option, options)
            if (memmem(option, strlen(option), folder, size))
                return true;
        if (ordinary && memmem(ordinary, strlen(ordinary), folder, size))
            return true;
    }
    return folders.failed;
}

void kc_environment_select(struct kc_environment *environment, const struct kc_compiler *compiler,
                           const struct kc_compiler *host, const struct kc_words *options,
                           const char *folder)
{
    bool links = environment->links;
    struct kc_words *counted = &environment->counted;
    const char *listed = kc_words_value(&environment->given, "KERNCACHE_BUILD_ENV");
    KC_WORDS(users);
    kc_words_split(&users, listed ? listed : "", ", ");
    counted->failed |= users.failed;
    environment->is_wrapped = compiler->wrapper || host->wrapper;

    KC_WORDS_EACH (variable, &environment->given) {
        const char *equals = strchr(variable, '=');
        KC_CLEANUP(kc_freep) char *name = equals ? strndup(variable, equals - variable) : NULL;
        counted->failed |= equals && !name;
        if (!name || kc_word_matches(name, REPLACED))
            continue;
        /* Only the dynamic linker knows what $ORIGIN and the like stand for. */
        bool is_unresolved = strcmp(name, "LD_LIBRARY_PATH") == 0 && strchr(equals, '$');
        bool counts_whole = is_unresolved || kc_words_have(&users, kc_span_text(name)) ||
                            (environment->is_launched && kc_word_matches(name, LOCALE)) ||
                            is_read_by(compiler, name) || is_read_by(host, name);
        /* A compiler writes a relative folder as it is, so a launched command must get it so. */
        if (environment->is_launched && has_relative_item(equals + 1) &&
            kc_word_matches(name, links ? INCLUDE_PATHS " LIBRARY_PATH" : INCLUDE_PATHS)) {
            counts_whole = environment->has_relative_folder = true;
        } else if (kc_word_matches(name, INCLUDE_PATHS)) {
            add_folder_list(&environment->include_paths, name, equals + 1, folder);
            counts_whole |=
                strcmp(name, "CPATH") != 0 && demotes_folder(equals + 1, environment, options);
        }
        if (!counts_whole && links && strcmp(name, "LIBRARY_PATH") == 0)
            add_folder_list(counted, name, equals + 1, folder);
        else if (counts_whole ||
                 kc_word_matches(name, links ? READ_BY_ALL " " READ_BY_LINKERS : READ_BY_ALL))
            kc_words_add(counted, kc_span_text(variable));
    }
    counted->failed |= environment->include_paths.failed;
    kc_words_sort(counted);
}

bool kc_environment_is_on(const struct kc_environment *environment, const char *name)
{
    const char *value = kc_words_value(&environment->given, name);
    return value && *value && strcmp(value, "0") != 0;
}

const char *kc_search_variable(enum kc_search search)
{
    static const char *const names[] = {[KC_SEARCH_PROGRAMS] = "PATH",
                                        [KC_SEARCH_LIBRARIES] = "LD_LIBRARY_PATH",
                                        [KC_SEARCH_HEADERS] = "CPATH",
                                        [KC_SEARCH_C_HEADERS] = "C_INCLUDE_PATH",
                                        [KC_SEARCH_CXX_HEADERS] = "CPLUS_INCLUDE_PATH"};
    return names[search];
}

const char *kc_environment_search_path(const struct kc_environment *environment,
                                       enum kc_search search)
{
    const char *value = kc_words_value(search >= KC_SEARCH_HEADERS ? &environment->include_paths
                                                                   : &environment->given,
                                       kc_search_variable(search));
    return value ? value : search == KC_SEARCH_PROGRAMS ? "/bin:/usr/bin" : "";
}

void kc_environment_for_build(struct kc_words *out, const struct kc_environment *environment,
                              const struct kc_buffer first[KC_SEARCH_COUNT])
{
    bool gets_all = environment->is_wrapped || environment->is_launched;
    KC_WORDS_EACH (variable, gets_all ? &environment->given : &environment->counted) {
        KC_CLEANUP(kc_freep) char *name = strndup(variable, strcspn(variable, "="));
        out->failed |= !name;
        if (name && !kc_word_matches(name, REPLACED " PATH LD_LIBRARY_PATH " INCLUDE_PATHS))
            kc_words_add(out, kc_span_text(variable));
    }
    kc_words_extend(out, REPLACEMENTS);
    /* An empty zone is UTC too, but the observer knows a use of the date by the zone's name. */
    const char *zone = environment->is_launched ? kc_words_value(&environment->given, "TZ") : "";
    if (zone)
        kc_words_printf(out, "TZ=%s", zone[*zone == ':'] ? zone : "UTC0");
    const char *jobserver = kc_words_value(&environment->given, "MAKEFLAGS");
    if (jobserver && !kc_words_value(out, "MAKEFLAGS"))
        kc_words_printf(out, "MAKEFLAGS=%s", jobserver);

    for (enum kc_search search = 0; search < KC_SEARCH_COUNT; search++) {
        const char *name = kc_search_variable(search);
        const char *list = kc_environment_search_path(environment, search);
        const char *counted = kc_words_value(&environment->counted, name);
        if (counted)
            kc_words_printf(out, "%s=%s", name, counted);
        else
            kc_words_printf(out, "%s=%s%s%s", name, first[search].data, *list ? ":" : "", list);
    }
}

void kc_environment_for_manifest(struct kc_words *out, const struct kc_environment *environment)
{
    kc_words_extend(out, kc_words_list(&environment->counted));
    KC_STRINGS_EACH (name, KC_STRINGS("KERNCACHE_BUILD_ENV", "KERNCACHE_EXACT_PATHS")) {
        const char *value = kc_words_value(&environment->given, name);
        if (value && !kc_words_value(&environment->counted, name))
            kc_words_printf(out, "%s=%s", name, value);
    }
    for (enum kc_search search = 0; search < KC_SEARCH_COUNT; search++) {
        const char *name = kc_search_variable(search);
        const char *list = kc_environment_search_path(environment, search);
        if (*list && !kc_words_value(&environment->counted, name))
            kc_words_printf(out, "%s=%s", name, list);
    }
}
