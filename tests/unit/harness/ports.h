/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Ports of one link, all in this process
 */

#ifndef TESTS_UNIT_HARNESS_PORTS_H
#define TESTS_UNIT_HARNESS_PORTS_H

#include "hw/rdma/link/link.h"

typedef struct Ports Ports;

typedef struct Port {
    Ports *ports;
    Link link;
    bool woken;
    bool slow;                  /* takes one frame in each call */
    uint32_t rooms;             /* a bit for each port that has had room */
    int64_t timer;              /* zero if there is none */
    int capture_error;
    GQueue got;                 /* of GBytes, sealed */
} Port;

struct Ports {
    LinkMemory *memory;
    unsigned count;
    int64_t now;
    Port *at[LINK_MAX_PORTS];
};

Ports *ports_new(unsigned count);
void ports_free(Ports *ports);
/* Replaces a port, as when its process is killed and another is started */
Port *ports_restart(Ports *ports, unsigned index);
/* Serves a port for as long as it is woken, or has more */
void port_serve(Port *port);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ports, ports_free)

#endif
