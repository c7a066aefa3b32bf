/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Registers and doorbells
 */

#include "hw/rdma/nic/admin.h"
#include "hw/rdma/nic/ethernet.h"
#include "hw/rdma/nic/regs.h"
#include "hw/rdma/roce/transport/control.h"

#define RING_STRIDE (RXF_REG_RING(1) - RXF_REG_RING(0))

static const struct {
    size_t slot_size;
    unsigned max_log_slots;
} port_rings[RXF_NUM_PORT_RINGS] = {
    [RXF_RING_ASYNC_EQ ... RXF_RING_COMPLETION_EQ] = {
        sizeof(struct rxf_event), RXF_PORT_RING_MAX_LOG_SLOTS
    },
    [RXF_RING_ADMIN] = {
        sizeof(struct rxf_command), RXF_ADMIN_MAX_LOG_SLOTS
    },
    [RXF_RING_NET_TX ... RXF_RING_NET_RX] = {
        sizeof(struct rxf_net_desc), RXF_PORT_RING_MAX_LOG_SLOTS
    },
};

void rxf_nic_reset(RxfNic *nic)
{
    RoceLink link = { .mtu = RXF_DEFAULT_MTU,
                      .up = nic->transport.port.link.up };

    rxf_device_reset(nic);
    rxf_ethernet_reset(nic);
    memcpy(link.mac, nic->own_mac, sizeof(link.mac));
    roce_port_set_link(&nic->transport.port, &link);
    nic->rx_mode = 0;
    memset(nic->ring_regs, 0, sizeof(nic->ring_regs));
    memset(nic->rings, 0, sizeof(nic->rings));
}

bool rxf_start_port_ring(RxfNic *nic, enum rxf_port_ring index, uint64_t base,
                         uint32_t log_slots)
{
    RoceRing *ring = &nic->rings[index];
    RxfError err;

    *ring = (RoceRing) { 0 };
    if (log_slots &&
        !roce_ring_shape(&nic->host, ring, log_slots,
                         port_rings[index].max_log_slots,
                         g_bit_nth_msf(port_rings[index].slot_size, -1), 0,
                         &err)) {
        rxf_log(&nic->host, "port ring %u: %s", index, err.text);
        return false;
    }
    roce_ring_set_base(ring, base);
    return true;
}

/* Returns NULL unless @offset is one of a port ring's registers */
static RxfRingRegs *ring_at(RxfNic *nic, uint32_t offset)
{
    if (offset < RXF_REG_RING(0) ||
        offset >= RXF_REG_RING(RXF_NUM_PORT_RINGS) ||
        offset % RING_STRIDE > RXF_RING_LOG_SLOTS) {
        return NULL;
    }
    return &nic->ring_regs[(offset - RXF_REG_RING(0)) / RING_STRIDE];
}

uint32_t rxf_nic_read_reg(RxfNic *nic, uint32_t offset)
{
    const RoceLink *link = &nic->transport.port.link;
    RxfRingRegs *ring = ring_at(nic, offset);
    uint64_t mac = 0;

    if (ring) {
        offset %= RING_STRIDE;
        return offset == RXF_RING_LOG_SLOTS ? ring->log_slots
                                            : ring->base >> (8 * offset);
    }
    memcpy(&mac, link->mac, ROCE_MAC_LEN);
    switch (offset) {
    case RXF_REG_VERSION:
        return RXF_ABI_VERSION;
    case RXF_REG_STATUS:
        return (link->up ? RXF_STATUS_LINK_UP : 0) |
               (nic->fatal ? RXF_STATUS_FATAL : 0);
    case RXF_REG_RX_MODE:
        return nic->rx_mode;
    case RXF_REG_MAC_LO:
        return le64toh(mac);
    case RXF_REG_MAC_HI:
        return le64toh(mac) >> 32;
    case RXF_REG_MTU:
        return link->mtu;
    default:
        rxf_log(&nic->host, "no register to read at 0x%x", offset);
        return 0;
    }
}

static void write_ring(RxfNic *nic, RxfRingRegs *ring, uint32_t offset,
                       uint32_t value)
{
    if (offset == RXF_RING_BASE_LO) {
        ring->base = ring->base >> 32 << 32 | value;
    } else if (offset == RXF_RING_BASE_HI) {
        ring->base = (uint64_t)value << 32 | (uint32_t)ring->base;
    } else if (rxf_start_port_ring(nic, ring - nic->ring_regs, ring->base,
                                   value)) {
        ring->log_slots = value;
    } else {
        ring->log_slots = 0;
    }
}

static bool write_link(RocePort *port, uint32_t offset, uint32_t value)
{
    uint32_t bytes = htole32(value);
    RoceLink link = port->link;

    if (offset == RXF_REG_MAC_LO) {
        memcpy(link.mac, &bytes, 4);
    } else if (offset == RXF_REG_MAC_HI) {
        memcpy(link.mac + 4, &bytes, 2);
    } else if (offset == RXF_REG_MTU && value >= RXF_MIN_MTU &&
               value <= RXF_MAX_MTU) {
        link.mtu = value;
    } else {
        return false;
    }
    roce_port_set_link(port, &link);
    return true;
}

void rxf_nic_write_reg(RxfNic *nic, uint32_t offset, uint32_t value)
{
    RxfRingRegs *ring = ring_at(nic, offset);

    rxf_enter(nic);
    if (ring) {
        write_ring(nic, ring, offset % RING_STRIDE, value);
    } else if (offset == RXF_REG_RESET && value == 1) {
        rxf_nic_reset(nic);
    } else if (offset == RXF_REG_RX_MODE) {
        nic->rx_mode = value & RXF_RX_MODE_PROMISC;
    } else if (!write_link(&nic->transport.port, offset, value)) {
        rxf_log(&nic->host, "cannot write 0x%x to register 0x%x", value,
                offset);
    }
    rxf_leave(nic);
}

static void *find(RxfNic *nic, RoceKind kind, uint32_t handle)
{
    void *obj = roce_object_find(&nic->transport.verbs, kind, handle);

    if (!obj) {
        rxf_log(&nic->host, "doorbell for %s 0x%x, which does not exist",
                kind == ROCE_KIND_QP ? "QP" : "CQ", handle);
    }
    return obj;
}

/* For an event queue, entering and leaving is all it takes */
static void start_work(RxfNic *nic, uint32_t offset, uint32_t value)
{
    RoceConn *conn = offset == RXF_DB_QP ? find(nic, ROCE_KIND_QP, value)
                                         : NULL;

    rxf_enter(nic);
    if (conn) {
        roce_conn_doorbell(conn);
        roce_sched_run(&nic->transport.sched);
    } else if (offset == RXF_DB_PORT_RING && value == RXF_RING_ADMIN) {
        rxf_admin_process(nic);
        roce_sched_run(&nic->transport.sched);
    } else if (offset == RXF_DB_PORT_RING && value == RXF_RING_NET_TX) {
        rxf_ethernet_transmit(nic);
    }
    rxf_leave(nic);
}

void rxf_nic_doorbell(RxfNic *nic, uint32_t offset, uint32_t value)
{
    RoceCq *cq;

    if (offset == RXF_DB_QP ||
        (offset == RXF_DB_PORT_RING && value < RXF_NUM_PORT_RINGS)) {
        start_work(nic, offset, value);
    } else if (offset == RXF_DB_CQ_ARM || offset == RXF_DB_CQ_ARM_SOLICITED) {
        cq = find(nic, ROCE_KIND_CQ, value);
        if (cq) {
            roce_cq_arm(cq, offset == RXF_DB_CQ_ARM ? ROCE_ARM_ALL
                                                    : ROCE_ARM_SOLICITED);
        }
    } else if (offset == RXF_DB_NET_ARM) {
        rxf_ethernet_arm(nic);
    } else {
        rxf_log(&nic->host, "cannot write 0x%x to doorbell 0x%x", value,
                offset);
    }
}
