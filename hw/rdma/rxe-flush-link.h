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
    /* Whether those can be called with no BQL. The VM must be running. */
    bool (*suits_thread)(void *opaque);
} RxfLinkClient;

bool rxf_is_link(NetClientState *netdev);
/* Returns NULL if @netdev is no link. With no @client, it lets go. */
RxfLink *rxf_link_attach(NetClientState *netdev, const RxfLinkClient *client,
                         void *opaque);
/* From now on, the thread serves it and the links that share its wake-ups */
void rxf_link_use_thread(RxfLink *s);
/* Whether QEMU's net layer has no need to see its frames */
bool rxf_link_is_direct(RxfLink *s);
/* Zero: use the netdev */
unsigned rxf_link_find_lane(RxfLink *s, const uint8_t *mac);
bool rxf_link_send(RxfLink *s, unsigned lane, const RxfFrame *frame);
/* For a sealed frame to any address. False: use the netdev. */
bool rxf_link_forward(RxfLink *s, const uint8_t *frame, size_t len);
/* Whether the port that has @mac is known to be unable to answer */
bool rxf_link_is_silent(RxfLink *s, const uint8_t *mac);
const char *rxf_link_why_lost(RxfLink *s, unsigned lane);
void rxf_link_set_rate(RxfLink *s, uint64_t rate, uint64_t mac);
/* Asks for begin() and end(), unless the main loop would be no slower */
bool rxf_link_call_back(RxfLink *s);

#endif
