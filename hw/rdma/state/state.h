/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saved state, as a host sees it
 *
 * This folder alone may write the fields of other files, when it loads them.
 */

#ifndef HW_RDMA_STATE_STATE_H
#define HW_RDMA_STATE_STATE_H

#include "hw/rdma/base/stream.h"
#include "hw/rdma/nic/nic.h"

/* Released streams must load for ever: a new field needs a new version */
#define RXF_STATE_VERSION 4
#define RXF_STATE_PMEM_VERSION 1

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

void rxf_state_pmem_set_saving(PmemDomain *domain, bool saving);
/* About how many bytes are left to save */
uint64_t rxf_state_pmem_pending(PmemDomain *domain);
/* The @last has all that is left, and needs the VM to have stopped */
bool rxf_state_pmem_save(PmemDomain *domain, RxfStream *stream, bool last);
/* Loads one piece. After a failure nothing is volatile. */
bool rxf_state_pmem_load(PmemDomain *domain, RxfStream *stream);

#endif
