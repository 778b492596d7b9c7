#include "lib/launch/port.h"

#include "lib/base/random.h"

#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Below the ports that Linux hands out, one of which could be taken while a model loads, and below
 * Kubernetes' node ports. */
enum {
    FIRST_PORT = 20000,
    LAST_PORT = 29999,
    ATTEMPTS = 100,
};

static bool can_bind(int number, int reuse)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)number), {htonl(INADDR_LOOPBACK)}};
    int trial = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (trial < 0) {
        return false;
    }
    setsockopt(trial, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
    bool bound = bind(trial, (struct sockaddr *)&address, sizeof address) == 0;
    close(trial);
    return bound;
}

enum port_state port_state(const struct port *port)
{
    return can_bind(port->number, 0)   ? PORT_FREE
           : can_bind(port->number, 1) ? PORT_LINGERING
                                       : PORT_TAKEN;
}

bool port_reserve(struct port *port, struct error *error)
{
    struct random random = random_stream(random_entropy(), "port");
    port->claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (int i = 0; port->claim >= 0 && i < ATTEMPTS; i++) {
        port->number = (int)random_between(&random, FIRST_PORT, LAST_PORT);
        struct sockaddr_un name = {AF_UNIX}; /* abstract, so that it goes with the process */
        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "weir-port-%d", port->number);
        if (can_bind(port->number, 0) &&
            bind(port->claim, (struct sockaddr *)&name, sizeof name) == 0) {
            return true;
        }
    }
    error_format(error, "cannot reserve a port from %d to %d: %m", FIRST_PORT, LAST_PORT);
    port_release(port);
    return false;
}

void port_release(struct port *port)
{
    if (port->claim >= 0) {
        close(port->claim);
    }
}
