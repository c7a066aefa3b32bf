/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush-link: what our own NIC may use, beside the netdev
 */

#ifndef HW_RDMA_RXE_FLUSH_LINK_H
#define HW_RDMA_RXE_FLUSH_LINK_H

#include "net/net.h"

#include "hw/rdma/base/frame.h"

typedef struct RxfLink RxfLink;

typedef struct RxfLinkClient {
    /* Frames come between these two. The second also does the NIC's work. */
    void (*begin)(void *opaque);
    void (*end)(void *opaque);
    void (*receive)(void *opaque, const RxfFrame *frame);
    void (*lane_ready)(void *opaque, unsigned lane);
} RxfLinkClient;

/* Returns NULL if @netdev is no link. With no @client, it lets go. */
RxfLink *rxf_link_attach(NetClientState *netdev, const RxfLinkClient *client,
                         void *opaque);
/* Zero: use the netdev */
unsigned rxf_link_find_lane(RxfLink *s, const uint8_t *mac);
bool rxf_link_send(RxfLink *s, unsigned lane, const RxfFrame *frame);
/* Whether the port that has @mac is known to be unable to answer */
bool rxf_link_is_silent(RxfLink *s, const uint8_t *mac);
const char *rxf_link_why_lost(RxfLink *s, unsigned lane);
void rxf_link_set_rate(RxfLink *s, uint64_t rate, uint64_t mac);
/* Asks for begin() and end(), unless the main loop would be no slower */
bool rxf_link_call_back(RxfLink *s);

#endif
