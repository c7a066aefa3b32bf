/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Checksums and TCP segmentation, for the guest's own Ethernet traffic
 */

#include "hw/rdma/roce/wire/offload.h"

#define MAX_FRAME       (RXF_MAX_MTU + RXF_FRAME_OVERHEAD)

#define IPV4_LENGTH     2
#define IPV4_ID         4
#define IPV4_CHECKSUM   10
#define IPV6_LENGTH     4
#define UDP_CHECKSUM    6
#define TCP_SEQUENCE    4
#define TCP_DATA_OFFSET 12
#define TCP_FLAGS       13
#define TCP_CHECKSUM    16
#define TCP_LEN         20
#define TCP_MAX_LEN     60

#define TCP_FIN         0x01
#define TCP_PSH         0x08
#define TCP_CWR         0x80

/* The offsets of a TCP packet's parts */
typedef struct Layout {
    size_t ip, tcp, data, end;
    bool is_ipv6;
} Layout;

static void set16(uint8_t *field, uint16_t value)
{
    put(&field, value, 2);
}

static void add(uint8_t *field, uint64_t amount, size_t len)
{
    const uint8_t *old = field;

    put(&field, get(&old, len) + amount, len);
}

/* The field holds the sum of the pseudo-header */
static void finish_checksum(uint8_t *header, size_t len, size_t field)
{
    uint16_t checksum = internet_checksum(header, len);

    /* To UDP, 0 means that there is none */
    set16(header + field,
          checksum || field != UDP_CHECKSUM ? checksum : UINT16_MAX);
}

static bool find_layout(const uint8_t *packet, Layout *at)
{
    const uint8_t *ip = packet;
    uint16_t vlan, type;

    if (at->tcp + TCP_LEN > at->end) {
        return false;
    }
    type = get_ethernet(&ip, &vlan);
    at->ip = ip - packet;
    at->data = at->tcp + 4 * (packet[at->tcp + TCP_DATA_OFFSET] >> 4);
    at->is_ipv6 = type == ETH_P_IPV6;
    return (at->is_ipv6 || type == ETH_P_IP) &&
           at->ip + (at->is_ipv6 ? IPV6_LEN : IPV4_LEN) <= at->tcp &&
           at->tcp + TCP_LEN <= at->data && at->data < at->end;
}

/* Makes the packet's headers those of one segment, which ends at @len */
static void adapt_headers(const Layout *at, uint8_t *frame, size_t len,
                          unsigned index, size_t skipped)
{
    uint8_t *ip = frame + at->ip, *tcp = frame + at->tcp;
    uint16_t whole = fold_sum(at->end - at->tcp);

    if (at->is_ipv6) {
        set16(ip + IPV6_LENGTH, len - at->ip - IPV6_LEN);
    } else {
        set16(ip + IPV4_LENGTH, len - at->ip);
        add(ip + IPV4_ID, index, 2);
        set16(ip + IPV4_CHECKSUM, 0);
        set16(ip + IPV4_CHECKSUM, internet_checksum(ip, at->tcp - at->ip));
    }
    add(tcp + TCP_SEQUENCE, skipped, 4);
    if (index) {
        tcp[TCP_FLAGS] &= ~TCP_CWR;
    }
    if (skipped + len < at->end) {
        tcp[TCP_FLAGS] &= ~(TCP_FIN | TCP_PSH);
    }
    /* The pseudo-header had the length of the whole */
    set16(tcp + TCP_CHECKSUM, fold_sum(peek16(tcp + TCP_CHECKSUM) +
                                       (UINT16_MAX - whole) + len - at->tcp));
    finish_checksum(tcp, len - at->tcp, TCP_CHECKSUM);
}

static unsigned segment(uint8_t *packet, Layout *at, size_t mss,
                        RxfFrameSink *sink, void *opaque)
{
    uint8_t headers[UINT8_MAX + TCP_MAX_LEN];
    unsigned count = 0;

    if (!find_layout(packet, at) || at->data + mss > MAX_FRAME ||
        at->end - at->data > mss * RXF_NET_MAX_SEGMENTS) {
        return 0;
    }
    memcpy(headers, packet, at->data);
    for (size_t done = 0; at->data + done < at->end; done += mss) {
        /* What lies before this segment's data has been sent */
        uint8_t *frame = memcpy(packet + done, headers, at->data);
        size_t len = MIN(at->data + mss, at->end - done);

        adapt_headers(at, frame, len, count++, done);
        sink(opaque, frame, len);
    }
    return count;
}

unsigned rxf_offload(const struct rxf_net_desc *desc, uint8_t *packet,
                     size_t len, RxfFrameSink *sink, void *opaque)
{
    size_t start = desc->transport;
    size_t field = desc->flags & RXF_NET_TCP ? TCP_CHECKSUM : UDP_CHECKSUM;

    if (desc->flags & RXF_NET_TCP && desc->mss) {
        return segment(packet, &(Layout) { .tcp = start, .end = len },
                       le16toh(desc->mss), sink, opaque);
    }
    if (len < ETH_HLEN || len > MAX_FRAME) {
        return 0;
    }
    if (desc->flags & (RXF_NET_TCP | RXF_NET_UDP)) {
        if (start + field + sizeof(uint16_t) > len) {
            return 0;
        }
        finish_checksum(packet + start, len - start, field);
    }
    sink(opaque, packet, len);
    return 1;
}
