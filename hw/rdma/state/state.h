/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saved state
 *
 * This folder alone may write the fields of other files, when it loads them.
 */

#ifndef HW_RDMA_STATE_STATE_H
#define HW_RDMA_STATE_STATE_H

#include "hw/rdma/base/stream.h"
#include "hw/rdma/nic/nic.h"

/* Released streams must load for ever: a new field needs a new version */
#define RXF_STATE_VERSION 4

/* Why the link is down. The host keeps these. */
typedef struct RxfCarrier {
    bool backend;
    bool injected;
} RxfCarrier;

/*
 * Saves a NIC, or replaces its state, after its domain's. The configuration and
 * the faults stay. A NIC that fails to load is left reset. Version 1 does not
 * begin with its number, so for that the caller sets stream->version.
 */
bool rxf_state_migrate(RxfNic *nic, RxfCarrier *carrier, RxfStream *stream);

#endif
