#include "client/helpers/observe/signals.h"

#include <signal.h>

#include "client/helpers/observe/address_space.h"
#include "client/helpers/observe/packets.h"

/* How the kernel's struct sigaction begins. */
struct action {
    sighandler_t handler;
    uint64_t flags;
};

#define BIT(number) (UINT64_C(1) << ((number)-1))

static uint64_t interrupting, sent = BIT(SIGCHLD); /* over all of the command's processes */

static void add(uint64_t *set, int number)
{
    if (number > 0 && number < NSIG)
        *set |= BIT(number);
    if (interrupting & sent)
        kc_packet_send_once(KC_OBSERVE_UNCACHEABLE,
                            "it uses a signal that can make its file calls fail");
}

void kc_signals_see_handler(pid_t thread, int number, uint64_t action)
{
    struct action given;
    if (!action || !kc_address_space_read(thread, action, &given, sizeof(given)) ||
        given.handler == SIG_DFL || given.handler == SIG_IGN || given.flags & SA_RESTART)
        return;
    given.flags |= SA_RESTART;
    if (number != SIGCHLD || !kc_address_space_write(thread, action, &given, sizeof(given)))
        add(&interrupting, number);
}

void kc_signals_see_sender(int number)
{
    add(&sent, number);
}
