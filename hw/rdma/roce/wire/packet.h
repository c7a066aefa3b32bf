/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * RoCEv2 frames
 */

#ifndef HW_RDMA_ROCE_WIRE_PACKET_H
#define HW_RDMA_ROCE_WIRE_PACKET_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "hw/rdma/base/frame.h"
#include "hw/rdma/rxe-flush-abi.h"

#define ROCE_UDP_PORT       4791
#define ROCE_MAX_PAYLOAD    4096
#define ROCE_MAC_LEN        6
#define ROCE_GID_LEN        16
#define ROCE_GRH_LEN        40
#define ROCE_ETH_LEN        14
#define ROCE_MULTICAST_QPN  0xffffff
/* PSNs, MSNs and QP numbers */
#define ROCE_24_BITS        0xffffffu
#define ROCE_PSN_HALF       0x800000u

/* The top three bits of an opcode */
typedef enum RoceService {
    ROCE_RC = 0,
    ROCE_UC = 1,
    ROCE_UD = 3,
    ROCE_XRC = 5,
} RoceService;

/* Saved state has these numbers, so new ones go at the end */
typedef enum RoceOp {
    ROCE_OP_RESERVED,
    ROCE_OP_SEND,
    ROCE_OP_WRITE,
    ROCE_OP_READ,
    ROCE_OP_COMPARE_SWAP,
    ROCE_OP_FETCH_ADD,
    ROCE_OP_FLUSH,
    ROCE_OP_ATOMIC_WRITE,
    /* Responses from here on */
    ROCE_OP_READ_RESPONSE,
    ROCE_OP_ACK,
    ROCE_OP_ATOMIC_ACK,
    ROCE_NUM_OPS,
} RoceOp;

/* With the operation, these select the opcode */
enum {
    ROCE_FIRST = 1 << 0,
    ROCE_LAST = 1 << 1,
    ROCE_ONLY = ROCE_FIRST | ROCE_LAST,
    ROCE_IMM = 1 << 2,
    ROCE_INV = 1 << 3,
};

/* AETH syndromes */
enum {
    ROCE_AETH_KIND = 0xe0,
    ROCE_AETH_VALUE = 0x1f,
    ROCE_AETH_ACK = 0x00,
    ROCE_AETH_RNR = 0x20,
    ROCE_ACK_NO_CREDITS = 0x1f,
    ROCE_NAK_SEQUENCE = 0x60,
    ROCE_NAK_INVALID = 0x61,
    ROCE_NAK_ACCESS = 0x62,
    ROCE_NAK_OPERATION = 0x63,
};

/* The transport headers. A field counts only if the opcode has its header. */
typedef struct RocePacket {
    RoceService service;
    RoceOp op;
    unsigned flags;
    bool solicited;
    bool ack_request;
    uint32_t dest_qpn;
    uint32_t psn;

    uint32_t qkey;              /* DETH */
    uint32_t src_qpn;
    uint32_t srq;               /* XRCETH */
    uint8_t placement;          /* FETH */
    uint8_t level;
    uint64_t addr;              /* RETH, AtomicETH */
    uint32_t rkey;
    uint32_t length;
    uint64_t swap_add;
    uint64_t compare;
    uint8_t syndrome;           /* AETH */
    uint32_t msn;
    uint64_t original;          /* AtomicAckETH */
    uint32_t imm;               /* ImmDt, or the IETH's key */

    const uint8_t *payload;
    uint32_t payload_len;

    bool soft_roce;             /* MigReq is clear, as no other NIC has it */
    bool soft_icrc;             /* send a FLUSH with Soft-RoCE's ICRC */
    RoceOp answers;             /* not on the wire: what a reply is for */
} RocePacket;

/* Where a received frame came from. IPv4 addresses are mapped GIDs. */
typedef struct RoceRoute {
    const uint8_t *dmac;
    const uint8_t *smac;
    uint16_t vlan;
    uint8_t sgid[ROCE_GID_LEN];
    uint8_t dgid[ROCE_GID_LEN];
    uint8_t ip_version;
    const uint8_t *ip;
    size_t ip_header_len;
} RoceRoute;

typedef enum RoceParseResult {
    ROCE_PARSE_OK,
    ROCE_PARSE_NOT_ROCE,
    ROCE_PARSE_MALFORMED,
    ROCE_PARSE_BAD_ICRC,
} RoceParseResult;

/* The payload has a fixed place, so that DMA can fill it before the headers */
typedef struct RoceFrame {
    uint8_t headroom[RXF_MAX_HEADERS];
    uint8_t payload[ROCE_MAX_PAYLOAD + sizeof(uint32_t)];
    uint8_t *start;
    uint8_t *bth;
    size_t len;
    const uint8_t *lent;        /* until it is sealed: where the payload is */
    uint32_t payload_len;
} RoceFrame;

/* @route and @pkt point into @frame afterwards */
RoceParseResult roce_packet_parse(const uint8_t *frame, size_t len,
                                  RoceRoute *route, RocePacket *pkt);
RoceParseResult roce_frame_parse(const RxfFrame *frame, RoceRoute *route,
                                 RocePacket *pkt);
/* The frame may be left open. With no pkt->payload, its own is used. */
void roce_packet_build(RoceFrame *frame, const uint8_t *smac,
                       const struct rxf_av *av, const RocePacket *pkt);
void roce_frame_seal(RoceFrame *frame);
/* For an open frame that parses. @out may be its data. */
void roce_frame_write(const RxfFrame *open, uint8_t *out);
/* @len counts from the IP header to the end of the padded payload */
uint32_t roce_icrc(const uint8_t *ip, size_t len);

const char *roce_op_name(RoceOp op);
/* @rnr is the first of five counters in the order of the NAK codes */
enum rxf_counter roce_nak_counter(uint8_t syndrome, enum rxf_counter rnr);
bool roce_gid_is_multicast(const uint8_t *gid);
int roce_gid_compare(const void *a, const void *b, void *unused);

static inline RxfFrame roce_frame_view(const RoceFrame *frame)
{
    return (RxfFrame) {
        frame->start,
        frame->lent ? (size_t)(frame->payload - frame->start) : frame->len,
        frame->lent, frame->payload_len,
    };
}

static inline bool roce_op_is_response(RoceOp op)
{
    return op >= ROCE_OP_READ_RESPONSE;
}

static inline int64_t roce_timeout_ns(uint8_t timeout)
{
    return INT64_C(4096) << timeout;
}

static inline uint32_t roce_psn_add(uint32_t psn, uint32_t n)
{
    return (psn + n) & ROCE_24_BITS;
}

/* How far @psn lies ahead of @base */
static inline uint32_t roce_psn_sub(uint32_t psn, uint32_t base)
{
    return (psn - base) & ROCE_24_BITS;
}

static inline bool roce_psn_before(uint32_t psn, uint32_t other)
{
    return roce_psn_sub(psn, other) >= ROCE_PSN_HALF;
}

#endif
