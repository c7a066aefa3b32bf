/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: the netdev
 */

#ifndef HW_RDMA_RXE_FLUSH_NET_H
#define HW_RDMA_RXE_FLUSH_NET_H

#include "hw/rdma/rxe-flush.h"

void rxf_net_init(RxfState *s);
void rxf_net_cleanup(RxfState *s);
/* After a change to the link's state or the NIC's address */
void rxf_net_update(RxfState *s);
bool rxf_net_send(void *opaque, unsigned lane, const RxfFrame *frame);
bool rxf_net_is_silent(void *opaque, const uint8_t *mac);
const char *rxf_net_why_lost(void *opaque, unsigned lane);
bool rxf_net_set_rate(RxfState *s, const RxfFaults *faults, Error **errp);
unsigned rxf_net_find_lane(void *opaque, const uint8_t *mac);

#endif
