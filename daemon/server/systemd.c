#include "daemon/server/systemd.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/base/cleanup.h"
#include "common/base/units.h"

#define FIRST_PASSED_FD 3

static uint64_t number_in(const char *variable)
{
    const char *text = getenv(variable);
    uint64_t number;
    return text && kc_parse_count(&number, text) == 0 ? number : 0;
}

int kc_systemd_listener(void)
{
    if (number_in("LISTEN_PID") != (uint64_t)getpid() || number_in("LISTEN_FDS") == 0 ||
        fcntl(FIRST_PASSED_FD, F_SETFD, FD_CLOEXEC) < 0)
        return -1;
    return FIRST_PASSED_FD;
}

void kc_systemd_notify(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = path ? strlen(path) : 0;
    if (size == 0 || size > sizeof(address.sun_path))
        return;
    memcpy(address.sun_path, path, size);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    KC_CLEANUP(kc_closep) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        sendto(fd, state, strlen(state), MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&address,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size));
}

void kc_systemd_feed_watchdog(uint64_t now_ms)
{
    static uint64_t fed_ms;
    uint64_t timeout_ms = number_in("WATCHDOG_USEC") / 1000;
    if (timeout_ms == 0 || now_ms - fed_ms < timeout_ms / 4)
        return;
    fed_ms = now_ms;
    kc_systemd_notify("WATCHDOG=1");
}
