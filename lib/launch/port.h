/* A loopback port for a server that has yet to start, and may start again. */
#ifndef WEIR_LAUNCH_PORT_H
#define WEIR_LAUNCH_PORT_H

#include "lib/base/error.h"

struct port {
    int number;
    int claim; /* a socket whose name keeps other launches, of any process, off this number */
};

bool port_reserve(struct port *port, struct error *error);
void port_release(struct port *port);

enum port_state {
    PORT_FREE,
    PORT_LINGERING, /* closed connections hold it for a minute, against a bind without SO_REUSEADDR
                     */
    PORT_TAKEN,
};

enum port_state port_state(const struct port *port);

#endif
