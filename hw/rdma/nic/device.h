/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The NIC's state, and the way in and out for calls from the host
 */

#ifndef HW_RDMA_NIC_DEVICE_H
#define HW_RDMA_NIC_DEVICE_H

#include "hw/rdma/nic/nic.h"
#include "hw/rdma/roce/transport/conn.h"

#define RXF_MAX_POLLED_RINGS 1024

typedef struct RxfRingRegs {
    uint64_t base;
    uint32_t log_slots;
} RxfRingRegs;

struct RxfNic {
    RxfHost host;
    PmemClient pmem;
    RoceTransport transport;

    unsigned depth;             /* of calls from the host */
    int64_t timer;              /* what set_timer() was last told */
    bool fatal;
    bool marks_due;             /* rings may not say what the faults do */
    uint32_t irqs;              /* vectors that the host has yet to raise */

    /* regs.c */
    uint8_t own_mac[ROCE_MAC_LEN];
    uint32_t rx_mode;
    RxfRingRegs ring_regs[RXF_NUM_PORT_RINGS];
    RoceRing rings[RXF_NUM_PORT_RINGS];

    /* ring-poll.c */
    struct RxfPolledRing {
        uint32_t qpn;
        int64_t until;
    } polled[RXF_MAX_POLLED_RINGS];
    unsigned num_polled;

    /* ethernet.c */
    bool net_armed;
    bool tx_waiting;            /* the transmit ring may not be empty */
    uint8_t tx_packet[RXF_NET_MAX_LENGTH];
};

/* Every call that can make work or events lies between these two */
void rxf_enter(RxfNic *nic);
void rxf_leave(RxfNic *nic);
void rxf_raise(RxfNic *nic, enum rxf_vector vector);
/* Only a reset recovers. Until then objects can be destroyed, but not made. */
void rxf_device_fail(RxfNic *nic, const char *cause);
void rxf_device_reset(RxfNic *nic);

#endif
