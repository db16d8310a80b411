#include "client/cli/base/python.h"

#include <limits.h>

#include "common/base/error.h"
#include "common/fs/paths.h"

/* Takes the package's folder, then the module. Nothing is imported from the working folder. */
static const char run_module[] =
    "import sys\n"
    "if sys.version_info < (3, 9):\n"
    "    sys.stderr.write('kerncache: this command needs Python 3.9 or later, which %s is not; '\n"
    "                     'name another in KERNCACHE_PYTHON\\n' % sys.executable)\n"
    "    sys.exit(3)\n"
    "sys.path[:] = filter(None, sys.path)\n"
    "import importlib.util, runpy\n"
    "spec = importlib.util.spec_from_file_location('kerncache', sys.argv[1] + '/__init__.py')\n"
    "del sys.argv[:2]\n"
    "package = sys.modules['kerncache'] = importlib.util.module_from_spec(spec)\n"
    "spec.loader.exec_module(package)\n"
    "runpy.run_module(sys.argv[0], run_name='__main__', alter_sys=True)\n";

int kc_cli_find_python_package(struct kc_buffer *out)
{
    /* A wheel has this command inside the package. */
    KC_BUFFER(found);
    if (kc_path_find_program(&found, "../_startup") < 0 &&
        kc_path_find_program(&found, "../lib/kerncache/_startup") < 0)
        return kc_fail(KC_ENOENT, "the Python package is not in lib/kerncache beside this command");

    char real[PATH_MAX];
    kc_buffer_truncate(&found, kc_path_folder_size(found.data));
    if (!realpath(found.data, real))
        return kc_fail(KC_EIO, "cannot find %s: %m", found.data);
    kc_buffer_append(out, kc_span_text(real));
    return kc_buffer_check(out);
}

int kc_cli_exec_python(const char *python, const char *module, char *const arguments[])
{
    KC_BUFFER(package);
    int rc = kc_cli_find_python_package(&package);
    if (rc < 0)
        return rc;
    if (!python)
        python = getenv("KERNCACHE_PYTHON");
    if (!python || !*python)
        python = "python3";

    KC_BUFFER(words);
    const char *first[] = {python, "-c", run_module, package.data, module};
    kc_buffer_append(&words, KC_SPAN_OF(first));
    do
        kc_buffer_append(&words, KC_SPAN_OF(*arguments));
    while (*arguments++);
    if (words.failed)
        return kc_fail_memory();
    execvp(python, (char **)words.data);
    return kc_fail(KC_ETOOLCHAIN, "cannot run %s: %m", python);
}
