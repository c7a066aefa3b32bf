/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Frames and the ICRC, against bytes written out from the specification
 */

#include "harness/pair.h"

#define IP      14
#define UDP     (IP + 20)
#define BTH     (UDP + 8)

#define RETH    "0102030405060708" "11121314" "21222324"
#define ATOMIC  "0102030405060708" "11121314" "3132333435363738" \
                "4142434445464748"
#define AETH    "1f" "515253"
#define IMM     "61626364"
#define DETH    "71727374" "00818283"

static const uint8_t smac[] = { 2, 0, 0, 0, 0, 1 };

static const RocePacket sample = {
    .op = ROCE_OP_SEND, .flags = ROCE_ONLY, .dest_qpn = 0xa1a2a3,
    .psn = 0xb1b2b3, .addr = 0x0102030405060708, .rkey = 0x11121314,
    .length = 0x21222324, .swap_add = 0x3132333435363738,
    .compare = 0x4142434445464748, .syndrome = 0x1f, .msn = 0x515253,
    .imm = 0x61626364, .qkey = 0x71727374, .src_qpn = 0x818283,
    .original = 0x9192939495969798, .placement = 2, .level = 1,
};

static struct rxf_av sample_av(bool ipv6, uint16_t vlan)
{
    struct rxf_av av = {
        .sgid = { [10] = 0xff, 0xff, 192, 0, 2, 1 },
        .dgid = { [10] = 0xff, 0xff, 192, 0, 2, 2 },
        .dmac = { 2, 0, 0, 0, 0, 2 },
        .vlan = htole16(vlan),
        .flow_label = htole32(0x12345),
        .udp_sport = htole16(0xc123),
        .hop_limit = 64,
        .traffic_class = 0x68,
    };

    av.sgid[0] = av.dgid[0] = ipv6 ? 0xfd : 0;
    return av;
}

static void build(RoceFrame *frame, struct rxf_av av, RocePacket pkt,
                  uint32_t payload_len)
{
    pkt.payload_len = payload_len;
    for (uint32_t i = 0; i < payload_len; i++) {
        frame->payload[i] = 0xd0 + i;
    }
    roce_packet_build(frame, smac, &av, &pkt);
    roce_frame_seal(frame);
}

static void assert_hex(const uint8_t *bytes, size_t len, const char *expected)
{
    g_autoptr(GString) hex = g_string_new("");

    for (size_t i = 0; i < len; i++) {
        g_string_append_printf(hex, "%02x", bytes[i]);
    }
    g_assert_cmpstr(hex->str, ==, expected);
}

/* Annex A17.3.3, one bit at a time. @len leaves the ICRC out. */
static uint32_t bitwise_icrc(const uint8_t *ip, size_t len)
{
    static const uint8_t ones4[40] = {
        [1] = 0xff, [8] = 0xff, [10] = 0xff, 0xff, [26] = 0xff, 0xff,
        [32] = 0xff,
    };
    static const uint8_t ones6[60] = {
        0x0f, 0xff, 0xff, 0xff, [7] = 0xff, [46] = 0xff, 0xff, [52] = 0xff,
    };
    bool ipv4 = ip[0] >> 4 == 4;
    int headers = ipv4 ? sizeof(ones4) : sizeof(ones6);
    uint32_t crc = UINT32_MAX;

    for (int i = -8; i < (int)len; i++) {
        crc ^= i < 0 ? 0xff :
               i < headers ? ip[i] | (ipv4 ? ones4 : ones6)[i] : ip[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        }
    }
    return ~crc;
}

static void reseal(RoceFrame *frame)
{
    uint32_t icrc = htole32(bitwise_icrc(frame->start + IP,
                                         frame->len - IP - 4));

    memcpy(frame->start + frame->len - 4, &icrc, 4);
}

/* From a copy of the exact size, so that reading past the end shows */
static RoceParseResult parse(const RoceFrame *frame, size_t len)
{
    g_autofree uint8_t *copy = g_memdup2(frame->start, len);
    RoceRoute route;
    RocePacket pkt;

    return roce_packet_parse(copy, len, &route, &pkt);
}

static void test_ipv4_bytes(void)
{
    RocePacket pkt = sample;
    RoceFrame frame;

    pkt.solicited = pkt.ack_request = true;
    build(&frame, sample_av(false, RXF_NO_VLAN), pkt, 1);
    assert_hex(frame.start, frame.len - 4,
               "020000000002" "020000000001" "0800"
               "45680030" "00004000" "4011b651" "c0000201" "c0000202"
               "c12312b7" "001c0000" "04f0ffff" "00a1a2a3" "80b1b2b3"
               "d0000000");
}

static void test_ipv6_vlan_bytes(void)
{
    RoceFrame frame;

    build(&frame, sample_av(true, 0x6005), sample, 4);
    assert_hex(frame.start, frame.len - 4,
               "020000000002" "020000000001" "81006005" "86dd"
               "66812345" "001c1140" "fd000000000000000000ffffc0000201"
               "fd000000000000000000ffffc0000202"
               "c12312b7" "001c0000" "0440ffff" "00a1a2a3" "00b1b2b3"
               "d0d1d2d3");
}

static const struct {
    uint8_t code;
    RoceOp op;
    unsigned flags;
    const char *headers;
} opcodes[] = {
    { 0x00, ROCE_OP_SEND, ROCE_FIRST, "" },
    { 0x01, ROCE_OP_SEND, 0, "" },
    { 0x02, ROCE_OP_SEND, ROCE_LAST, "" },
    { 0x03, ROCE_OP_SEND, ROCE_LAST | ROCE_IMM, IMM },
    { 0x04, ROCE_OP_SEND, ROCE_ONLY, "" },
    { 0x05, ROCE_OP_SEND, ROCE_ONLY | ROCE_IMM, IMM },
    { 0x06, ROCE_OP_WRITE, ROCE_FIRST, RETH },
    { 0x07, ROCE_OP_WRITE, 0, "" },
    { 0x08, ROCE_OP_WRITE, ROCE_LAST, "" },
    { 0x09, ROCE_OP_WRITE, ROCE_LAST | ROCE_IMM, IMM },
    { 0x0a, ROCE_OP_WRITE, ROCE_ONLY, RETH },
    { 0x0b, ROCE_OP_WRITE, ROCE_ONLY | ROCE_IMM, RETH IMM },
    { 0x0c, ROCE_OP_READ, ROCE_ONLY, RETH },
    { 0x0d, ROCE_OP_READ_RESPONSE, ROCE_FIRST, AETH },
    { 0x0e, ROCE_OP_READ_RESPONSE, 0, "" },
    { 0x0f, ROCE_OP_READ_RESPONSE, ROCE_LAST, AETH },
    { 0x10, ROCE_OP_READ_RESPONSE, ROCE_ONLY, AETH },
    { 0x11, ROCE_OP_ACK, ROCE_ONLY, AETH },
    { 0x12, ROCE_OP_ATOMIC_ACK, ROCE_ONLY, AETH "9192939495969798" },
    { 0x13, ROCE_OP_COMPARE_SWAP, ROCE_ONLY, ATOMIC },
    { 0x14, ROCE_OP_FETCH_ADD, ROCE_ONLY, ATOMIC },
    { 0x16, ROCE_OP_SEND, ROCE_LAST | ROCE_INV, IMM },
    { 0x17, ROCE_OP_SEND, ROCE_ONLY | ROCE_INV, IMM },
    { 0x1c, ROCE_OP_FLUSH, ROCE_ONLY, "00000012" RETH },
    { 0x1d, ROCE_OP_ATOMIC_WRITE, ROCE_ONLY, RETH },
    { 0x24, ROCE_OP_SEND, ROCE_ONLY, "" },
    { 0x2b, ROCE_OP_WRITE, ROCE_ONLY | ROCE_IMM, RETH IMM },
    { 0x64, ROCE_OP_SEND, ROCE_ONLY, DETH },
    { 0x65, ROCE_OP_SEND, ROCE_ONLY | ROCE_IMM, DETH IMM },
};

/* What is parsed builds the same bytes again, so no field is lost */
static void test_opcodes(void)
{
    struct rxf_av av = sample_av(false, RXF_NO_VLAN);

    for (size_t i = 0; i < G_N_ELEMENTS(opcodes); i++) {
        RocePacket pkt = sample;
        RoceFrame frame, again;
        RoceRoute route;

        pkt.service = opcodes[i].code >> 5;
        pkt.op = opcodes[i].op;
        pkt.flags = opcodes[i].flags;
        build(&frame, av, pkt, 0);
        g_assert_cmphex(frame.start[BTH], ==, opcodes[i].code);
        assert_hex(frame.start + BTH + 12, frame.len - BTH - 16,
                   opcodes[i].headers);
        g_assert_cmpint(roce_packet_parse(frame.start, frame.len, &route, &pkt),
                        ==, ROCE_PARSE_OK);
        build(&again, av, pkt, 0);
        g_assert_cmpmem(again.start, again.len, frame.start, frame.len);
    }
}

/* Soft-RoCE covers the transport headers of a FLUSH twice, and of no other */
static void test_soft_icrc(void)
{
    enum { HEADERS = 20 + 8, TRANSPORT = 12 + 4 + 16 };
    uint8_t twice[HEADERS + 2 * TRANSPORT];
    RocePacket pkt = sample;
    RoceFrame frame;
    uint32_t icrc;

    pkt.soft_icrc = true;
    build(&frame, sample_av(false, RXF_NO_VLAN), pkt, 0);
    g_assert_cmpint(parse(&frame, frame.len), ==, ROCE_PARSE_BAD_ICRC);

    pkt.op = ROCE_OP_FLUSH;
    build(&frame, sample_av(false, RXF_NO_VLAN), pkt, 0);
    memcpy(twice, frame.start + IP, HEADERS + TRANSPORT);
    memcpy(twice + HEADERS + TRANSPORT, frame.bth, TRANSPORT);
    memcpy(&icrc, frame.start + frame.len - 4, 4);
    g_assert_cmphex(le32toh(icrc), ==, bitwise_icrc(twice, sizeof(twice)));
    g_assert_cmpint(parse(&frame, frame.len), ==, ROCE_PARSE_OK);
}

static void test_icrc(void)
{
    for (uint32_t len = 0; len <= ROCE_MAX_PAYLOAD; len += len < 300 ? 1 : 73) {
        for (int ipv6 = 0; ipv6 < 2; ipv6++) {
            RoceFrame frame;
            RoceRoute route;
            RocePacket pkt;
            uint32_t icrc;

            build(&frame, sample_av(ipv6, RXF_NO_VLAN), sample, len);
            memcpy(&icrc, frame.start + frame.len - 4, 4);
            g_assert_cmphex(le32toh(icrc), ==,
                            bitwise_icrc(frame.start + IP, frame.len - IP - 4));
            g_assert_cmpint(roce_packet_parse(frame.start, frame.len, &route,
                                              &pkt), ==, ROCE_PARSE_OK);
            g_assert_cmpmem(pkt.payload, pkt.payload_len, frame.payload, len);
        }
    }
}

/* Only what a router may change can change */
static void test_flipped_bits(void)
{
    RoceFrame frame;

    build(&frame, sample_av(true, RXF_NO_VLAN), sample, 5);
    for (size_t bit = 0; bit < 8 * (frame.len - IP); bit++) {
        size_t at = bit / 8;
        bool variant = bit < 4 || (at >= 1 && at <= 3) || at == 7 ||
                       at == 46 || at == 47 || at == 52;

        frame.start[IP + at] ^= 1 << bit % 8;
        g_assert_cmpint(parse(&frame, frame.len) == ROCE_PARSE_OK, ==, variant);
        frame.start[IP + at] ^= 1 << bit % 8;
    }
}

static void test_truncated(void)
{
    for (int i = 0; i < 4; i++) {
        RoceFrame frame;

        build(&frame, sample_av(i & 1, i & 2 ? 5 : RXF_NO_VLAN), sample, 8);
        for (size_t len = 0; len < frame.len; len++) {
            g_assert_cmpint(parse(&frame, len), !=, ROCE_PARSE_OK);
        }
        /* Ethernet may pad a frame */
        memset(frame.start + frame.len, 0, 6);
        g_assert_cmpint(parse(&frame, frame.len + 6), ==, ROCE_PARSE_OK);
    }
}

static void test_odd_headers(void)
{
    static const struct {
        size_t at;
        uint8_t value;
        RoceParseResult result;
    } cases[] = {
        { 13, 0x06, ROCE_PARSE_NOT_ROCE },          /* ARP */
        { IP, 0x46, ROCE_PARSE_NOT_ROCE },          /* options */
        { IP + 6, 0x20, ROCE_PARSE_NOT_ROCE },      /* a fragment */
        { IP + 9, 6, ROCE_PARSE_NOT_ROCE },         /* TCP */
        { UDP + 3, 0xb8, ROCE_PARSE_NOT_ROCE },     /* another port */
        { IP + 3, 40, ROCE_PARSE_MALFORMED },       /* no room for an ICRC */
        { IP + 10, 0, ROCE_PARSE_MALFORMED },       /* the IP checksum */
        { UDP + 5, 0x20, ROCE_PARSE_MALFORMED },    /* the UDP length */
        { BTH, 0x0a, ROCE_PARSE_MALFORMED },        /* no room for a RETH */
        { BTH + 1, 0x41, ROCE_PARSE_MALFORMED },    /* the version */
        { BTH + 3, 0xfe, ROCE_PARSE_MALFORMED },    /* another partition */
        { BTH, 0x11, ROCE_PARSE_MALFORMED },        /* an ACK with data */
        { BTH + 1, 0x00, ROCE_PARSE_OK },           /* MigReq clear */
        { BTH + 2, 0x7f, ROCE_PARSE_OK },           /* a limited member */
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        RoceFrame frame;

        build(&frame, sample_av(false, RXF_NO_VLAN), sample, 12);
        frame.start[cases[i].at] = cases[i].value;
        reseal(&frame);
        g_test_message("case %zu", i);
        g_assert_cmpint(parse(&frame, frame.len), ==, cases[i].result);
    }
}

static void test_reserved_opcode(void)
{
    g_autoptr(Pair) p = peer_new(RXF_QPT_RC);
    RoceFrame frame;

    peer_build(p, peer_request(p, ROCE_OP_SEND, 0, 8), &frame);
    frame.start[BTH] = 0x15;
    reseal(&frame);
    rxf_nic_receive(p->b.host->nic, frame.start, frame.len);
    peer_expect_ack(p, 0, ROCE_NAK_INVALID);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/packet/ipv4-bytes", test_ipv4_bytes);
    g_test_add_func("/packet/ipv6-vlan-bytes", test_ipv6_vlan_bytes);
    g_test_add_func("/packet/opcodes", test_opcodes);
    g_test_add_func("/packet/icrc", test_icrc);
    g_test_add_func("/packet/soft-icrc", test_soft_icrc);
    g_test_add_func("/packet/flipped-bits", test_flipped_bits);
    g_test_add_func("/packet/truncated", test_truncated);
    g_test_add_func("/packet/odd-headers", test_odd_headers);
    g_test_add_func("/packet/reserved-opcode", test_reserved_opcode);
    return g_test_run();
}
