/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Registers and doorbells
 */

#include "hw/rdma/nic/admin.h"
#include "hw/rdma/nic/ethernet.h"
#include "hw/rdma/nic/failure.h"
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
    RocePortAttr attr = { .mtu = RXF_DEFAULT_MTU,
                          .up = nic->transport.port.attr.up };

    rxf_device_reset(nic);
    rxf_ethernet_reset(nic);
    memcpy(attr.mac, nic->own_mac, sizeof(attr.mac));
    roce_port_set_attr(&nic->transport.port, &attr);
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
    const RocePortAttr *attr = &nic->transport.port.attr;
    RxfRingRegs *ring = ring_at(nic, offset);
    uint64_t mac = 0;

    if (ring) {
        offset %= RING_STRIDE;
        return offset == RXF_RING_LOG_SLOTS ? ring->log_slots
                                            : ring->base >> (8 * offset);
    }
    memcpy(&mac, attr->mac, ROCE_MAC_LEN);
    switch (offset) {
    case RXF_REG_VERSION:
        return RXF_ABI_VERSION;
    case RXF_REG_STATUS:
        return (attr->up ? RXF_STATUS_LINK_UP : 0) |
               (nic->fatal ? RXF_STATUS_FATAL : 0);
    case RXF_REG_RX_MODE:
        return nic->rx_mode;
    case RXF_REG_MAC_LO:
        return le64toh(mac);
    case RXF_REG_MAC_HI:
        return le64toh(mac) >> 32;
    case RXF_REG_MTU:
        return attr->mtu;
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
    RocePortAttr attr = port->attr;

    if (offset == RXF_REG_MAC_LO) {
        memcpy(attr.mac, &bytes, 4);
    } else if (offset == RXF_REG_MAC_HI) {
        memcpy(attr.mac + 4, &bytes, 2);
    } else if (offset == RXF_REG_MTU && value >= RXF_MIN_MTU &&
               value <= RXF_MAX_MTU) {
        attr.mtu = value;
    } else {
        return false;
    }
    roce_port_set_attr(port, &attr);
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

/* For the doorbells that name a QP or a CQ */
static RoceObject *find_queue(RxfNic *nic, uint32_t offset, uint32_t handle)
{
    return roce_object_find(&nic->transport.verbs, offset == RXF_DB_QP
                            ? ROCE_KIND_QP : ROCE_KIND_CQ, handle);
}

static bool is_queue_doorbell(uint32_t offset)
{
    return offset == RXF_DB_QP || offset == RXF_DB_CQ_ARM ||
           offset == RXF_DB_CQ_ARM_SOLICITED;
}

static void ring_queue(RxfNic *nic, uint32_t offset, RoceObject *queue)
{
    if (offset != RXF_DB_QP) {
        roce_cq_arm((RoceCq *)queue, offset == RXF_DB_CQ_ARM
                                     ? ROCE_ARM_ALL : ROCE_ARM_SOLICITED);
        return;
    }
    rxf_enter(nic);
    roce_conn_doorbell((RoceConn *)queue);
    roce_sched_run(&nic->transport.sched);
    rxf_leave(nic);
}

/* For an event queue, entering and leaving is all it takes */
static void ring_port(RxfNic *nic, enum rxf_port_ring ring)
{
    rxf_enter(nic);
    if (ring == RXF_RING_ADMIN) {
        rxf_admin_process(nic);
        roce_sched_run(&nic->transport.sched);
    } else if (ring == RXF_RING_NET_TX) {
        rxf_ethernet_transmit(nic);
    }
    rxf_leave(nic);
}

void rxf_nic_doorbell(RxfNic *nic, uint32_t offset, uint32_t value)
{
    RoceObject *queue;

    if (is_queue_doorbell(offset)) {
        queue = find_queue(nic, offset, value);
        if (queue) {
            ring_queue(nic, offset, queue);
        } else {
            rxf_log(&nic->host, "doorbell for %s 0x%x, which does not exist",
                    offset == RXF_DB_QP ? "QP" : "CQ", value);
        }
    } else if (offset == RXF_DB_PORT_RING && value < RXF_NUM_PORT_RINGS) {
        ring_port(nic, value);
    } else if (offset == RXF_DB_NET_ARM) {
        rxf_ethernet_arm(nic);
    } else {
        rxf_log(&nic->host, "cannot write 0x%x to doorbell 0x%x", value,
                offset);
    }
}

/* Nothing is logged, or one process could bury what the log says of others */
void rxf_nic_write_context(RxfNic *nic, uint32_t offset, uint32_t value)
{
    uint32_t context = offset / RXF_CONTEXT_SIZE;
    uint32_t doorbell = offset % RXF_CONTEXT_SIZE;
    RoceObject *queue = context && is_queue_doorbell(doorbell)
                        ? find_queue(nic, doorbell, value) : NULL;

    if (queue && queue->context == context) {
        ring_queue(nic, doorbell, queue);
    } else if (context && doorbell >= RXF_DB_TRACE_SQ &&
               doorbell <= RXF_DB_TRACE_CQ) {
        RXF_RECORD(&nic->host, note, context, doorbell, value);
    }
}

uint64_t rxf_nic_read_context(RxfNic *nic, uint32_t offset)
{
    uint32_t byte = offset % RXF_CONTEXT_SIZE - RXF_CONTEXT_CLOCK;
    RxfHost *host = &nic->host;

    if (offset % RXF_CONTEXT_SIZE == RXF_CONTEXT_FAIL_POST) {
        return rxf_failure_of_post(&nic->transport, offset / RXF_CONTEXT_SIZE);
    }
    return byte < sizeof(uint64_t)
           ? (uint64_t)host->ops->now_ns(host->opaque) >> (8 * byte) : 0;
}
