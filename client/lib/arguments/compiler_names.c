#include "client/lib/arguments/compiler_names.h"

#include <string.h>

bool kc_is_compiler_name(const char *name)
{
    static const char *const drivers[] = {"nvcc", "gcc", "g++", "cc", "c++", "clang", "clang++"};
    size_t end = strlen(name);
    while (end > 0 && strchr("0123456789.-", name[end - 1]))
        end--;
    const char *dash = memrchr(name, '-', end), *start = dash ? dash + 1 : name;
    size_t size = (size_t)(name + end - start);
    for (size_t i = 0; i < sizeof(drivers) / sizeof(*drivers); i++)
        if (strlen(drivers[i]) == size && memcmp(start, drivers[i], size) == 0)
            return true;
    return false;
}
