/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A socketpair as a NIC's wire. Each frame follows its 32-bit length.
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"

#include "hw/rdma/roce/wire/probe-frame.h"
#include "wire.h"

RxfNic *rxf_vm_add_socket_nic(RxfVm *vm, int fd, const char *props)
{
    g_autofree char *all = g_strdup_printf("netdev=wire%d%s%s", fd,
                                           *props ? "," : "", props);

    rxf_vm_add_args(vm, "-netdev stream,id=wire%d,server=off,addr.type=fd,"
                    "addr.str=%d", fd, fd);
    return rxf_vm_add_nic(vm, all);
}

RxfWire *rxf_wire_new(RxfVm *vm, const char *props)
{
    RxfWire *wire = g_new(RxfWire, 1);
    int fds[2];

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    qemu_set_cloexec(fds[0]);
    *wire = (RxfWire) {
        .nic = rxf_vm_add_socket_nic(vm, fds[1], props),
        .fd = fds[0],
        .qemu_fd = fds[1],
        .peer.mac = { 0x02, 0, 0, 0, 0, 1 },
        .peer.gid = { [10] = 0xff, 0xff, 192, 0, 2, 1 },
    };
    return wire;
}

void rxf_wire_free(RxfWire *wire)
{
    close(wire->fd);
    close(wire->qemu_fd);
    g_free(wire);
}

void rxf_wire_send_frame(RxfWire *wire, const void *frame, size_t len)
{
    uint32_t header = cpu_to_be32(len);

    g_assert_cmpint(qemu_write_full(wire->fd, &header, sizeof(header)), ==,
                    sizeof(header));
    g_assert_cmpint(qemu_write_full(wire->fd, frame, len), ==, len);
}

bool rxf_wire_has_input(RxfWire *wire)
{
    char byte;

    return recv(wire->fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

size_t rxf_wire_receive_frame(RxfWire *wire)
{
    uint32_t len;

    RXF_WAIT_FOR(rxf_wire_has_input(wire));
    g_assert_cmpint(recv(wire->fd, &len, sizeof(len), MSG_WAITALL), ==,
                    sizeof(len));
    len = be32_to_cpu(len);
    g_assert_cmpuint(len, <=, sizeof(wire->frame));
    g_assert_cmpint(recv(wire->fd, wire->frame, len, MSG_WAITALL), ==, len);
    return len;
}

void rxf_wire_assert_idle(RxfWire *wire)
{
    RoceProbe probe;

    rxf_settle(wire->nic->vm);
    while (rxf_wire_has_input(wire)) {
        g_assert_true(roce_probe_parse(wire->frame,
                                       rxf_wire_receive_frame(wire), &probe));
    }
}

RxfPair rxf_wire_pair(RxfWire *wire)
{
    RxfNic *nic = wire->nic;
    RxfPair pair = { .from = nic, .remote = { 0x10000, 1 * GiB, 0x4242 } };

    pair.local = rxf_reg_ram(nic, RXF_BUFFER_SIZE);
    pair.requester = rxf_create_qp(nic);
    drv_bring_up(pair.requester,
                 drv_default_attr(drv_av(&nic->drv, &wire->peer),
                                  RXF_PEER_QPN));
    return pair;
}

void rxf_wire_post(RxfWire *wire, DrvQp *qp, RocePacket pkt)
{
    struct rxf_av av = drv_av(&wire->peer, qp->drv);
    g_autofree RoceFrame *frame = g_new0(RoceFrame, 1);

    pkt.dest_qpn = qp->qpn;
    roce_packet_build(frame, wire->peer.mac, &av, &pkt);
    roce_frame_seal(frame);
    rxf_wire_send_frame(wire, frame->start, frame->len);
}

void rxf_wire_send(RxfWire *wire, DrvQp *qp, RocePacket pkt)
{
    uint64_t seen = drv_counter(qp->drv, RXF_CNT_RX_PACKETS);

    rxf_wire_post(wire, qp, pkt);
    RXF_WAIT_FOR(drv_counter(qp->drv, RXF_CNT_RX_PACKETS) > seen);
}

RocePacket rxf_request(RoceOp op, uint32_t psn, DrvMr mr, uint64_t offset,
                       uint32_t len)
{
    return (RocePacket) {
        .op = op,
        .flags = ROCE_ONLY,
        .ack_request = true,
        .psn = psn,
        .addr = mr.addr + offset,
        .rkey = mr.key,
        .length = len,
        .placement = RXF_FLUSH_PERSISTENT,
        .payload_len = op == ROCE_OP_WRITE ? len : 0,
    };
}

void rxf_wire_ack(RxfWire *wire, DrvQp *qp, uint32_t psn, uint8_t syndrome)
{
    rxf_wire_send(wire, qp, (RocePacket) {
        .op = ROCE_OP_ACK,
        .flags = ROCE_ONLY,
        .psn = psn,
        .syndrome = syndrome,
    });
}

RocePacket rxf_wire_expect(RxfWire *wire, RoceOp op, uint32_t psn)
{
    RoceParseResult result;
    RoceRoute route;
    RocePacket pkt;

    /* After a migration, QEMU announces the NIC with RARP frames */
    do {
        result = roce_packet_parse(wire->frame, rxf_wire_receive_frame(wire),
                                   &route, &pkt);
    } while (result == ROCE_PARSE_NOT_ROCE);
    g_assert_cmpint(result, ==, ROCE_PARSE_OK);
    g_assert_cmpmem(route.dmac, ROCE_MAC_LEN, wire->peer.mac, ROCE_MAC_LEN);
    g_assert_cmpstr(roce_op_name(pkt.op), ==, roce_op_name(op));
    g_assert_cmpuint(pkt.psn, ==, psn);
    g_assert_cmphex(pkt.dest_qpn, ==, RXF_PEER_QPN);
    return pkt;
}
