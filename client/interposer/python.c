#include "client/interposer/python.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/interposer/exports.h"

/* What follows is alike in every CPython 3, so none of its headers is needed. */
#define PY_FILE_INPUT 257
#define BUILTIN_MODULES "PyImport_Inittab"

struct builtin_module {
    const char *name;
    void *(*init)(void);
};

static struct {
    void *(*new_dict)(void);
    void *(*run)(const char *source, int start, void *globals, void *locals, void *flags);
    void (*release)(void *object);
    void (*clear_error)(void);
} python;

/* If the folder leads sys.path, its sitecustomize will run. */
#define SCRIPT                                                                                     \
    "import sys\n"                                                                                 \
    "folder = bytes.fromhex('%s').decode(sys.getfilesystemencoding(), 'surrogateescape')\n"        \
    "if sys.version_info >= (3, 8) and (sys.flags.no_site or sys.path[:1] != [folder]):\n"         \
    "    path = [entry for entry in sys.path if entry != folder]\n"                                \
    "    sys.path[:] = [folder] + path\n"                                                          \
    "    try:\n"                                                                                   \
    "        import _kerncache_hook\n"                                                             \
    "    finally:\n"                                                                               \
    "        sys.path[:] = path\n"                                                                 \
    "        sys.path_importer_cache.pop(folder, None)\n"

static char script[sizeof(SCRIPT) + (size_t)2 * PATH_MAX];
static void *(*init_signal_module)(void);

/* Python imports _signal whatever its flags, once it can import files and before it runs `site`. */
static void *run_script_then_init(void)
{
    static bool has_run; /* each subinterpreter comes here too */
    void *globals = has_run ? NULL : python.new_dict();
    has_run = true;
    if (globals) {
        python.release(python.run(script, PY_FILE_INPUT, globals, globals, NULL));
        python.clear_error();
        python.release(globals);
    }
    return init_signal_module();
}

static void *find_symbol(const struct link_map *program, const char *name)
{
    void *address = NULL;
    for (const struct link_map *object = program; object && !address; object = object->l_next)
        if (object == program || strstr(object->l_name, "libpython"))
            address = kc_exports_find(object, name);
    return address;
}

bool kc_python_is_linked(const struct link_map *program)
{
    return find_symbol(program, BUILTIN_MODULES);
}

/* The package is lib/kerncache, except in a wheel, where lib is inside the package. */
static void write_script(const char *lib_folder)
{
    char folder[PATH_MAX], hex[2 * PATH_MAX] = "";
    snprintf(folder, sizeof(folder), "%s/kerncache/_startup", lib_folder);
    if (access(folder, F_OK) < 0)
        snprintf(folder, sizeof(folder), "%.*s_startup", (int)(basename(lib_folder) - lib_folder),
                 lib_folder);
    for (size_t i = 0; folder[i]; i++)
        snprintf(hex + 2 * i, 3, "%02x", (unsigned char)folder[i]);
    snprintf(script, sizeof(script), SCRIPT, hex);
}

void kc_python_add_hook(const struct link_map *program, const char *lib_folder)
{
    struct builtin_module **modules = find_symbol(program, BUILTIN_MODULES);
    python.new_dict = find_symbol(program, "PyDict_New");
    python.run = find_symbol(program, "PyRun_StringFlags");
    python.release = find_symbol(program, "Py_DecRef");
    python.clear_error = find_symbol(program, "PyErr_Clear");
    if (!modules || !python.new_dict || !python.run || !python.release || !python.clear_error)
        return;

    for (struct builtin_module *module = *modules; module && module->name; module++) {
        if (strcmp(module->name, "_signal") == 0 && module->init) {
            write_script(lib_folder);
            init_signal_module = module->init;
            module->init = run_script_then_init;
            return;
        }
    }
}
