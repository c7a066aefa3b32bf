/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: registers and doorbells
 */

#include "qemu/osdep.h"
#include "qemu/bitops.h"
#include "qemu/defer-call.h"

#include "rxe-flush.h"
#include "trace.h"

#define RING_STRIDE (RXF_REG_RING(1) - RXF_REG_RING(0))

/* Returns NULL unless @offset is one of a port ring's registers */
static RxfRingRegs *rxf_ring_at(RxfState *s, hwaddr offset)
{
    if (offset < RXF_REG_RING(0) ||
        offset >= RXF_REG_RING(RXF_NUM_PORT_RINGS) ||
        offset % RING_STRIDE > RXF_RING_LOG_SLOTS) {
        return NULL;
    }
    return &s->rings[(offset - RXF_REG_RING(0)) / RING_STRIDE];
}

static uint32_t rxf_reg_value(RxfState *s, hwaddr offset)
{
    RxfRingRegs *ring = rxf_ring_at(s, offset);

    if (ring) {
        offset %= RING_STRIDE;
        return offset == RXF_RING_LOG_SLOTS ? ring->log_slots
                                            : ring->base >> (8 * offset);
    }
    switch (offset) {
    case RXF_REG_VERSION:
        return RXF_ABI_VERSION;
    case RXF_REG_STATUS:
        return (rxf_net_link_up(s) ? RXF_STATUS_LINK_UP : 0) |
               (roce_is_fatal(s->roce) ? RXF_STATUS_FATAL : 0);
    case RXF_REG_RX_MODE:
        return s->rx_mode;
    case RXF_REG_MAC_LO:
        return ldl_le_p(s->mac.a);
    case RXF_REG_MAC_HI:
        return lduw_le_p(s->mac.a + 4);
    case RXF_REG_MTU:
        return s->mtu;
    default:
        rxf_guest_error(s, "no register to read at 0x%" HWADDR_PRIx, offset);
        return 0;
    }
}

static uint64_t rxf_reg_read(void *opaque, hwaddr offset, unsigned size)
{
    uint32_t value = rxf_reg_value(opaque, offset);

    trace_rxf_reg_read(opaque, offset, value);
    return value;
}

static void rxf_ring_write(RxfState *s, RxfRingRegs *ring, hwaddr offset,
                           uint32_t value)
{
    if (offset != RXF_RING_LOG_SLOTS) {
        ring->base = deposit64(ring->base, 8 * offset, 32, value);
    } else if (roce_setup_port_ring(s->roce, ring - s->rings, ring->base,
                                    value)) {
        ring->log_slots = value;
    } else {
        ring->log_slots = 0;
    }
}

static void rxf_reg_write(void *opaque, hwaddr offset, uint64_t value,
                          unsigned size)
{
    RxfState *s = opaque;
    RxfRingRegs *ring = rxf_ring_at(s, offset);

    trace_rxf_reg_write(s, offset, value);
    if (ring) {
        rxf_ring_write(s, ring, offset % RING_STRIDE, value);
    } else if (offset == RXF_REG_RESET && value == 1) {
        rxf_reset(s);
    } else if (offset == RXF_REG_RX_MODE) {
        s->rx_mode = value & RXF_RX_MODE_PROMISC;
    } else if (offset == RXF_REG_MAC_LO) {
        stl_le_p(s->mac.a, value);
    } else if (offset == RXF_REG_MAC_HI) {
        stw_le_p(s->mac.a + 4, value);
    } else if (offset == RXF_REG_MTU && value >= RXF_MIN_MTU &&
               value <= RXF_MAX_MTU) {
        s->mtu = value;
    } else {
        rxf_guest_error(s, "cannot write 0x%" PRIx64 " to register 0x%"
                        HWADDR_PRIx, value, offset);
    }
    rxf_net_update_port(s);
}

static uint64_t rxf_doorbell_read(void *opaque, hwaddr offset, unsigned size)
{
    rxf_guest_error(opaque, "doorbells cannot be read");
    return 0;
}

/* The work starts right here, which saves waking the main loop */
static void rxf_doorbell_write(void *opaque, hwaddr offset, uint64_t value,
                               unsigned size)
{
    RxfState *s = opaque;

    trace_rxf_doorbell(s, offset, value);
    /* The netdev may write the frames of one doorbell together */
    defer_call_begin();
    if (offset == RXF_DB_QP) {
        roce_ring_qp(s->roce, value);
    } else if (offset == RXF_DB_CQ_ARM || offset == RXF_DB_CQ_ARM_SOLICITED) {
        roce_arm_cq(s->roce, value, offset == RXF_DB_CQ_ARM_SOLICITED);
    } else if (offset == RXF_DB_PORT_RING && value == RXF_RING_NET_TX) {
        rxf_net_transmit(s);
    } else if (offset == RXF_DB_PORT_RING && value < RXF_NUM_PORT_RINGS) {
        roce_ring_port(s->roce, value);
    } else if (offset == RXF_DB_NET_ARM) {
        s->net_armed = true;
    } else {
        rxf_guest_error(s, "cannot write 0x%" PRIx64 " to doorbell 0x%"
                        HWADDR_PRIx, value, offset);
    }
    defer_call_end();
}

const MemoryRegionOps rxf_reg_ops = {
    .read = rxf_reg_read,
    .write = rxf_reg_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { .min_access_size = 4, .max_access_size = 4 },
};

const MemoryRegionOps rxf_doorbell_ops = {
    .read = rxf_doorbell_read,
    .write = rxf_doorbell_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { .min_access_size = 4, .max_access_size = 4 },
};
