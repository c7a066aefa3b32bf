/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * RoCEv2 frames: parsing, building and the invariant CRC
 */

#include <isa-l/crc.h>
#include <netinet/in.h>

#include "hw/rdma/roce/wire/ethernet.h"
#include "hw/rdma/roce/wire/packet.h"

#define UDP_LEN         8
#define BTH_LEN         12
#define ICRC_LEN        4

#define IPV4_DONT_FRAGMENT  0x4000
#define IPV4_FRAGMENT       0x3fff
#define DEFAULT_PKEY        0xffff
#define PKEY_NUMBER         0x7fff

#define BTH_SOLICITED   0x80
#define BTH_MIGRATED    0x40
#define BTH_PAD_SHIFT   4
#define BTH_VERSION     0x0f
#define BTH_ACK_REQUEST 0x80
#define SERVICE_SHIFT   5

/* What follows the BTH and any DETH or XRCETH, in this order */
enum {
    FETH = 1 << 0,
    RETH = 1 << 1,
    ATOMIC_ETH = 1 << 2,
    AETH = 1 << 3,
    ATOMIC_ACK_ETH = 1 << 4,
    DATA = 1 << 5,
};

typedef struct Opcode {
    uint8_t op;
    uint8_t flags;
    uint8_t headers;
} Opcode;

static const Opcode opcodes[1 << SERVICE_SHIFT] = {
    [0x00] = { ROCE_OP_SEND, ROCE_FIRST, DATA },
    [0x01] = { ROCE_OP_SEND, 0, DATA },
    [0x02] = { ROCE_OP_SEND, ROCE_LAST, DATA },
    [0x03] = { ROCE_OP_SEND, ROCE_LAST | ROCE_IMM, DATA },
    [0x04] = { ROCE_OP_SEND, ROCE_ONLY, DATA },
    [0x05] = { ROCE_OP_SEND, ROCE_ONLY | ROCE_IMM, DATA },
    [0x06] = { ROCE_OP_WRITE, ROCE_FIRST, RETH | DATA },
    [0x07] = { ROCE_OP_WRITE, 0, DATA },
    [0x08] = { ROCE_OP_WRITE, ROCE_LAST, DATA },
    [0x09] = { ROCE_OP_WRITE, ROCE_LAST | ROCE_IMM, DATA },
    [0x0a] = { ROCE_OP_WRITE, ROCE_ONLY, RETH | DATA },
    [0x0b] = { ROCE_OP_WRITE, ROCE_ONLY | ROCE_IMM, RETH | DATA },
    [0x0c] = { ROCE_OP_READ, ROCE_ONLY, RETH },
    [0x0d] = { ROCE_OP_READ_RESPONSE, ROCE_FIRST, AETH | DATA },
    [0x0e] = { ROCE_OP_READ_RESPONSE, 0, DATA },
    [0x0f] = { ROCE_OP_READ_RESPONSE, ROCE_LAST, AETH | DATA },
    [0x10] = { ROCE_OP_READ_RESPONSE, ROCE_ONLY, AETH | DATA },
    [0x11] = { ROCE_OP_ACK, ROCE_ONLY, AETH },
    [0x12] = { ROCE_OP_ATOMIC_ACK, ROCE_ONLY, AETH | ATOMIC_ACK_ETH },
    [0x13] = { ROCE_OP_COMPARE_SWAP, ROCE_ONLY, ATOMIC_ETH },
    [0x14] = { ROCE_OP_FETCH_ADD, ROCE_ONLY, ATOMIC_ETH },
    [0x16] = { ROCE_OP_SEND, ROCE_LAST | ROCE_INV, DATA },
    [0x17] = { ROCE_OP_SEND, ROCE_ONLY | ROCE_INV, DATA },
    [0x1c] = { ROCE_OP_FLUSH, ROCE_ONLY, FETH | RETH },
    [0x1d] = { ROCE_OP_ATOMIC_WRITE, ROCE_ONLY, RETH | DATA },
};

static const uint8_t ipv4_gid_prefix[12] = { [10] = 0xff, [11] = 0xff };

const char *roce_op_name(RoceOp op)
{
    static const char *const names[ROCE_NUM_OPS] = {
        [ROCE_OP_RESERVED] = "reserved opcode",
        [ROCE_OP_SEND] = "SEND",
        [ROCE_OP_WRITE] = "WRITE",
        [ROCE_OP_READ] = "READ",
        [ROCE_OP_COMPARE_SWAP] = "COMPARE SWAP",
        [ROCE_OP_FETCH_ADD] = "FETCH ADD",
        [ROCE_OP_FLUSH] = "FLUSH",
        [ROCE_OP_ATOMIC_WRITE] = "ATOMIC WRITE",
        [ROCE_OP_READ_RESPONSE] = "READ RESPONSE",
        [ROCE_OP_ACK] = "ACK",
        [ROCE_OP_ATOMIC_ACK] = "ATOMIC ACK",
    };

    return names[op];
}

enum rxf_counter roce_nak_counter(uint8_t syndrome, enum rxf_counter rnr)
{
    if ((syndrome & ROCE_AETH_KIND) == ROCE_AETH_RNR) {
        return rnr;
    }
    if (syndrome < ROCE_NAK_SEQUENCE || syndrome > ROCE_NAK_OPERATION) {
        return RXF_CNT_RX_DROPPED;
    }
    return rnr + 1 + syndrome - ROCE_NAK_SEQUENCE;
}

static bool gid_is_ipv4(const uint8_t *gid)
{
    return !memcmp(gid, ipv4_gid_prefix, sizeof(ipv4_gid_prefix));
}

bool roce_gid_is_multicast(const uint8_t *gid)
{
    return gid[0] == 0xff || (gid_is_ipv4(gid) && gid[12] >> 4 == 0xe);
}

int roce_gid_compare(const void *a, const void *b, void *unused)
{
    return memcmp(a, b, ROCE_GID_LEN);
}

/* Fields that a router may change count as all ones */
uint32_t roce_icrc(const uint8_t *ip, size_t len)
{
    enum { LRH_LEN = 8 };
    uint8_t masked[LRH_LEN + IPV6_LEN + UDP_LEN + BTH_LEN];
    uint8_t *header = masked + LRH_LEN;
    uint8_t *udp;
    size_t done;

    memset(masked, 0xff, LRH_LEN);
    if (ip[0] >> 4 == 4) {
        memcpy(header, ip, IPV4_LEN + UDP_LEN + BTH_LEN);
        header[1] = 0xff;               /* type of service */
        header[8] = 0xff;               /* time to live */
        memset(header + 10, 0xff, 2);   /* checksum */
        udp = header + IPV4_LEN;
    } else {
        memcpy(header, ip, IPV6_LEN + UDP_LEN + BTH_LEN);
        header[0] |= 0x0f;              /* traffic class and flow label */
        memset(header + 1, 0xff, 3);
        header[7] = 0xff;               /* hop limit */
        udp = header + IPV6_LEN;
    }
    memset(udp + 6, 0xff, 2);           /* checksum */
    udp[UDP_LEN + 4] = 0xff;            /* the BTH's congestion bits */

    done = udp + UDP_LEN + BTH_LEN - header;
    return crc32_gzip_refl(crc32_gzip_refl(0, masked, LRH_LEN + done),
                           ip + done, len - done);
}

/*
 * Soft-RoCE's opcode table gives FLUSH no payload offset, so its ICRC goes on
 * over the transport headers a second time. It accepts no other.
 */
static uint32_t soft_icrc(uint32_t icrc, const uint8_t *bth, const uint8_t *end)
{
    return crc32_gzip_refl(icrc, bth, end - bth);
}

static bool check_icrc(const uint8_t *ip, const uint8_t *bth,
                       const uint8_t *end)
{
    uint32_t found, icrc = roce_icrc(ip, end - ip);

    memcpy(&found, end, ICRC_LEN);
    return le32toh(found) == icrc ||
           (*bth < G_N_ELEMENTS(opcodes) && opcodes[*bth].op == ROCE_OP_FLUSH &&
            le32toh(found) == soft_icrc(icrc, bth, end));
}

static bool has_xrceth(const RocePacket *pkt)
{
    return pkt->service == ROCE_XRC && !roce_op_is_response(pkt->op);
}

static size_t extensions_len(const RocePacket *pkt, unsigned headers)
{
    return (pkt->service == ROCE_UD ? 8 : 0) +
           (has_xrceth(pkt) ? 4 : 0) +
           (headers & FETH ? 4 : 0) +
           (headers & RETH ? 16 : 0) +
           (headers & ATOMIC_ETH ? 28 : 0) +
           (headers & AETH ? 4 : 0) +
           (headers & ATOMIC_ACK_ETH ? 8 : 0) +
           (pkt->flags & (ROCE_IMM | ROCE_INV) ? 4 : 0);
}

static void parse_extensions(const uint8_t **p, unsigned headers,
                             RocePacket *pkt)
{
    if (pkt->service == ROCE_UD) {
        pkt->qkey = get(p, 4);
        pkt->src_qpn = get(p, 4) & ROCE_24_BITS;
    }
    if (has_xrceth(pkt)) {
        pkt->srq = get(p, 4) & ROCE_24_BITS;
    }
    if (headers & FETH) {
        uint32_t feth = get(p, 4);

        pkt->placement = feth & 0xf;
        pkt->level = (feth >> 4) & 0x3;
    }
    if (headers & (RETH | ATOMIC_ETH)) {
        pkt->addr = get(p, 8);
        pkt->rkey = get(p, 4);
    }
    if (headers & RETH) {
        pkt->length = get(p, 4);
    }
    if (headers & ATOMIC_ETH) {
        pkt->swap_add = get(p, 8);
        pkt->compare = get(p, 8);
    }
    if (headers & AETH) {
        pkt->syndrome = get(p, 1);
        pkt->msn = get(p, 3);
    }
    if (headers & ATOMIC_ACK_ETH) {
        pkt->original = get(p, 8);
    }
    if (pkt->flags & (ROCE_IMM | ROCE_INV)) {
        pkt->imm = get(p, 4);
    }
}

static void put_extensions(uint8_t **p, unsigned headers, const RocePacket *pkt)
{
    if (pkt->service == ROCE_UD) {
        put(p, pkt->qkey, 4);
        put(p, pkt->src_qpn, 4);
    }
    if (has_xrceth(pkt)) {
        put(p, pkt->srq, 4);
    }
    if (headers & FETH) {
        put(p, pkt->level << 4 | pkt->placement, 4);
    }
    if (headers & (RETH | ATOMIC_ETH)) {
        put(p, pkt->addr, 8);
        put(p, pkt->rkey, 4);
    }
    if (headers & RETH) {
        put(p, pkt->length, 4);
    }
    if (headers & ATOMIC_ETH) {
        put(p, pkt->swap_add, 8);
        put(p, pkt->compare, 8);
    }
    if (headers & AETH) {
        put(p, pkt->syndrome, 1);
        put(p, pkt->msn, 3);
    }
    if (headers & ATOMIC_ACK_ETH) {
        put(p, pkt->original, 8);
    }
    if (pkt->flags & (ROCE_IMM | ROCE_INV)) {
        put(p, pkt->imm, 4);
    }
}

/* From the BTH, which is known to be there, up to the ICRC at @end */
static bool parse_transport(const uint8_t *p, const uint8_t *end,
                            RocePacket *pkt)
{
    uint8_t code = get(&p, 1);
    uint8_t bits = get(&p, 1);
    uint16_t pkey = get(&p, 2);
    const Opcode *opcode = &opcodes[code % G_N_ELEMENTS(opcodes)];
    size_t pad = (bits >> BTH_PAD_SHIFT) & 0x3;

    *pkt = (RocePacket) {
        .service = code >> SERVICE_SHIFT,
        .op = opcode->op,
        .flags = opcode->flags,
        .solicited = bits & BTH_SOLICITED,
        .soft_roce = !(bits & BTH_MIGRATED),
    };
    pkt->dest_qpn = get(&p, 4) & ROCE_24_BITS;
    pkt->ack_request = get(&p, 1) & BTH_ACK_REQUEST;
    pkt->psn = get(&p, 3);

    if ((bits & BTH_VERSION) || (pkey & PKEY_NUMBER) != PKEY_NUMBER ||
        (size_t)(end - p) < extensions_len(pkt, opcode->headers) + pad) {
        return false;
    }
    parse_extensions(&p, opcode->headers, pkt);
    pkt->payload = p;
    pkt->payload_len = end - p - pad;
    if (opcode->headers & DATA || pkt->op == ROCE_OP_RESERVED) {
        return pkt->payload_len <= ROCE_MAX_PAYLOAD;
    }
    return pkt->payload_len == 0;
}

static void map_ipv4(uint8_t *gid, const uint8_t *address)
{
    put_bytes(&gid, ipv4_gid_prefix, sizeof(ipv4_gid_prefix));
    put_bytes(&gid, address, 4);
}

/* Accepts whole UDP datagrams with no IP options, and gives the IP length */
static bool parse_ip(uint16_t ethertype, size_t room, RoceRoute *route,
                     size_t *len)
{
    const uint8_t *ip = route->ip;

    if (ethertype == ETH_P_IP && room >= IPV4_LEN + UDP_LEN) {
        route->ip_version = 4;
        route->ip_header_len = IPV4_LEN;
        map_ipv4(route->sgid, ip + 12);
        map_ipv4(route->dgid, ip + 16);
        *len = peek16(ip + 2);
        return ip[0] == 0x45 && ip[9] == IPPROTO_UDP &&
               !(peek16(ip + 6) & IPV4_FRAGMENT);
    }
    if (ethertype == ETH_P_IPV6 && room >= IPV6_LEN + UDP_LEN) {
        route->ip_version = 6;
        route->ip_header_len = IPV6_LEN;
        memcpy(route->sgid, ip + 8, ROCE_GID_LEN);
        memcpy(route->dgid, ip + 24, ROCE_GID_LEN);
        *len = IPV6_LEN + peek16(ip + 4);
        return ip[0] >> 4 == 6 && ip[6] == IPPROTO_UDP;
    }
    return false;
}

/* Of an open frame, it reads only the headers */
static RoceParseResult parse(const uint8_t *frame, size_t len, bool sealed,
                             RoceRoute *route, RocePacket *pkt)
{
    const uint8_t *p = frame, *udp;
    uint16_t ethertype;
    size_t room, ip_len;

    if (len < ROCE_ETH_LEN + VLAN_LEN) {
        return ROCE_PARSE_NOT_ROCE;
    }
    route->dmac = frame;
    route->smac = frame + ROCE_MAC_LEN;
    ethertype = get_ethernet(&p, &route->vlan);
    route->ip = p;
    room = frame + len - p;
    if (!parse_ip(ethertype, room, route, &ip_len)) {
        return ROCE_PARSE_NOT_ROCE;
    }
    udp = p + route->ip_header_len;
    if (peek16(udp + 2) != ROCE_UDP_PORT) {
        return ROCE_PARSE_NOT_ROCE;
    }

    if (ip_len > room ||
        ip_len < route->ip_header_len + UDP_LEN + BTH_LEN + ICRC_LEN ||
        (sealed && route->ip_version == 4 && internet_checksum(p, IPV4_LEN))) {
        return ROCE_PARSE_MALFORMED;
    }
    if (sealed && !check_icrc(p, udp + UDP_LEN, p + ip_len - ICRC_LEN)) {
        return ROCE_PARSE_BAD_ICRC;
    }
    if (peek16(udp + 4) != ip_len - route->ip_header_len ||
        !parse_transport(udp + UDP_LEN, p + ip_len - ICRC_LEN, pkt)) {
        return ROCE_PARSE_MALFORMED;
    }
    return ROCE_PARSE_OK;
}

RoceParseResult roce_packet_parse(const uint8_t *frame, size_t len,
                                  RoceRoute *route, RocePacket *pkt)
{
    return parse(frame, len, true, route, pkt);
}

RoceParseResult roce_frame_parse(const RxfFrame *frame, RoceRoute *route,
                                 RocePacket *pkt)
{
    if (!frame->payload) {
        return roce_packet_parse(frame->data, frame->len, route, pkt);
    }
    if (parse(frame->data, rxf_frame_len(frame), false, route, pkt) ||
        pkt->payload != frame->data + frame->len ||
        pkt->payload_len != frame->payload_len) {
        return ROCE_PARSE_MALFORMED;
    }
    pkt->payload = frame->payload;
    return ROCE_PARSE_OK;
}

void roce_frame_write(const RxfFrame *open, uint8_t *out)
{
    const uint8_t *ip = out;
    uint8_t *p = out + open->len;
    uint16_t vlan;
    uint32_t icrc;

    memmove(out, open->data, open->len);
    memmove(p, open->payload, open->payload_len);
    p += open->payload_len;
    put(&p, 0, -open->payload_len & 0x3);
    if (get_ethernet(&ip, &vlan) == ETH_P_IP) {
        uint8_t *checksum = (uint8_t *)ip + 10;

        put(&checksum, internet_checksum(ip, IPV4_LEN), 2);
    }
    icrc = htole32(roce_icrc(ip, p - ip));
    put_bytes(&p, &icrc, ICRC_LEN);
}

void roce_frame_seal(RoceFrame *frame)
{
    RxfFrame view = roce_frame_view(frame);

    if (frame->lent) {
        roce_frame_write(&view, frame->start);
        frame->lent = NULL;
    }
}

/* No receiver could tell from an open frame that it needs this ICRC */
static void seal_for_soft_roce(RoceFrame *frame)
{
    uint8_t *end = frame->start + frame->len - ICRC_LEN;
    uint32_t icrc;

    roce_frame_seal(frame);
    memcpy(&icrc, end, ICRC_LEN);
    icrc = htole32(soft_icrc(le32toh(icrc), frame->bth, end));
    put_bytes(&end, &icrc, ICRC_LEN);
}

static void put_ipv4(uint8_t **p, const struct rxf_av *av, size_t udp_len)
{
    put(p, 0x45, 1);
    put(p, av->traffic_class, 1);
    put(p, IPV4_LEN + udp_len, 2);
    put(p, 0, 2);
    put(p, IPV4_DONT_FRAGMENT, 2);
    put(p, av->hop_limit, 1);
    put(p, IPPROTO_UDP, 1);
    put(p, 0, 2);
    put_bytes(p, av->sgid + 12, 4);
    put_bytes(p, av->dgid + 12, 4);
}

static void put_ipv6(uint8_t **p, const struct rxf_av *av, size_t udp_len)
{
    put(p, 6 << 28 | av->traffic_class << 20 |
           (le32toh(av->flow_label) & 0xfffff), 4);
    put(p, udp_len, 2);
    put(p, IPPROTO_UDP, 1);
    put(p, av->hop_limit, 1);
    put_bytes(p, av->sgid, ROCE_GID_LEN);
    put_bytes(p, av->dgid, ROCE_GID_LEN);
}

static uint8_t find_opcode(const RocePacket *pkt)
{
    for (size_t i = 0; i < G_N_ELEMENTS(opcodes); i++) {
        if (opcodes[i].op == pkt->op && opcodes[i].flags == pkt->flags) {
            return i;
        }
    }
    g_assert_not_reached();
}

void roce_packet_build(RoceFrame *frame, const uint8_t *smac,
                       const struct rxf_av *av, const RocePacket *pkt)
{
    uint8_t code = find_opcode(pkt);
    unsigned headers = opcodes[code].headers;
    size_t pad = -pkt->payload_len & 0x3;
    size_t headers_len = UDP_LEN + BTH_LEN + extensions_len(pkt, headers);
    size_t udp_len = headers_len + pkt->payload_len + pad + ICRC_LEN;
    bool ipv4 = gid_is_ipv4(av->sgid);
    uint16_t vlan = le16toh(av->vlan);
    uint8_t *ip = frame->headroom + sizeof(frame->headroom) - headers_len -
                  (ipv4 ? IPV4_LEN : IPV6_LEN);
    uint8_t *p = ip - ROCE_ETH_LEN - (is_tagged(vlan) ? VLAN_LEN : 0);

    frame->start = p;
    put_ethernet(&p, av->dmac, smac, vlan, ipv4 ? ETH_P_IP : ETH_P_IPV6);
    (ipv4 ? put_ipv4 : put_ipv6)(&p, av, udp_len);

    put(&p, le16toh(av->udp_sport), 2);
    put(&p, ROCE_UDP_PORT, 2);
    put(&p, udp_len, 2);
    put(&p, 0, 2);      /* The ICRC stands in for the checksum */

    frame->bth = p;
    put(&p, pkt->service << SERVICE_SHIFT | code, 1);
    put(&p, (pkt->solicited ? BTH_SOLICITED : 0) |
            (pkt->soft_roce ? 0 : BTH_MIGRATED) | pad << BTH_PAD_SHIFT, 1);
    put(&p, DEFAULT_PKEY, 2);
    put(&p, pkt->dest_qpn, 4);
    put(&p, pkt->ack_request ? BTH_ACK_REQUEST : 0, 1);
    put(&p, pkt->psn, 3);
    put_extensions(&p, headers, pkt);

    frame->lent = pkt->payload ?: frame->payload;
    frame->payload_len = pkt->payload_len;
    frame->len = p + pkt->payload_len + pad + ICRC_LEN - frame->start;
    if (pkt->soft_icrc) {
        seal_for_soft_roce(frame);
    }
}
