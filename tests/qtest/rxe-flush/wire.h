/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A socketpair as a NIC's wire, with the test as its peer
 */

#ifndef TESTS_QTEST_RXE_FLUSH_WIRE_H
#define TESTS_QTEST_RXE_FLUSH_WIRE_H

#include "hw/rdma/roce/wire/packet.h"

#include "pair.h"

#define RXF_PEER_QPN 0x77

typedef struct RxfWire {
    RxfNic *nic;
    int fd;
    int qemu_fd;
    Drv peer;                   /* only its addresses */
    uint8_t frame[RXF_MAX_MTU + RXF_FRAME_OVERHEAD];    /* the last received */
} RxfWire;

/* Adds a NIC whose netdev is a connected stream socket */
RxfNic *rxf_vm_add_socket_nic(RxfVm *vm, int fd, const char *props);
/* Adds wire->nic to a machine that has yet to start */
RxfWire *rxf_wire_new(RxfVm *vm, const char *props);
void rxf_wire_free(RxfWire *wire);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RxfWire, rxf_wire_free)

void rxf_wire_send_frame(RxfWire *wire, const void *frame, size_t len);
/* Waits for wire->frame, and returns its length */
size_t rxf_wire_receive_frame(RxfWire *wire);
/* Unlike the next, it asks nothing of QEMU */
bool rxf_wire_has_input(RxfWire *wire);
void rxf_wire_assert_idle(RxfWire *wire);

/* A pair whose responder is the test, as QP RXF_PEER_QPN. PSNs begin at 0. */
RxfPair rxf_wire_pair(RxfWire *wire);
/* Sends an RC packet */
void rxf_wire_post(RxfWire *wire, DrvQp *qp, RocePacket pkt);
/* The same, and waits until the device has seen it */
void rxf_wire_send(RxfWire *wire, DrvQp *qp, RocePacket pkt);
/* The whole of a one-packet request for @mr. A WRITE needs a payload too. */
RocePacket rxf_request(RoceOp op, uint32_t psn, DrvMr mr, uint64_t offset,
                       uint32_t len);
void rxf_wire_ack(RxfWire *wire, DrvQp *qp, uint32_t psn, uint8_t syndrome);
/* Waits for the next packet, which must be this one */
RocePacket rxf_wire_expect(RxfWire *wire, RoceOp op, uint32_t psn);

#endif
