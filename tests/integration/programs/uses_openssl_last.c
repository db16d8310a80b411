/* For LD_PRELOAD: uses OpenSSL while the process exits, as a thread that was stuck may. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

__attribute__((destructor)) static void use_openssl(void)
{
    int (*init)(uint64_t options, const void *settings);
    *(void **)&init = dlsym(RTLD_DEFAULT, "OPENSSL_init_crypto");
    if (init && !init(0, NULL))
        _exit(1);
}
