/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What most tests start from: two hosts, with a QP and some memory on each
 */

#ifndef TESTS_UNIT_HARNESS_PAIR_H
#define TESTS_UNIT_HARNESS_PAIR_H

#include "host.h"
#include "hw/rdma/roce/wire/packet.h"

#define BUF_SIZE    0x20000
#define PMEM_SIZE   0x10000
#define MTU         1024        /* the default path MTU */

#define assert_ok(status)   g_assert_cmpint(status, ==, RXF_OK)
#define assert_state(qp, s) g_assert_cmpint(drv_query_qp(qp).state, ==, s)
#define assert_counter(end, name, n) \
    g_assert_cmpuint(rxf_nic_counter((end)->host->nic, RXF_CNT_##name), ==, n)

typedef struct End {
    Host *host;
    Drv *drv;
    DrvQp *qp;
    DrvQueue *cq;
    struct rxf_qp_attr attr;    /* for pair_start() */
    uint32_t ah;                /* to the other end */
    DrvMr mr;                   /* random bytes in RAM, with every right */
    uint8_t *buf;
    uint8_t *original;          /* what buf began as */
    DrvMr pmem;                 /* all of it, zeroed, and flushable */
    uint32_t process;           /* sanitize.c: which one its notes are from */
} End;

typedef struct Pair {
    World *world;
    End a, b;
    Drv stranger;               /* addresses that no host has */
} Pair;

HostConfig pair_config(void);
/* Step by step: hosts and memory; new QPs in RESET; then as far as attr says */
Pair *pair_hosts(HostConfig a, HostConfig b);
void pair_create(Pair *p, DrvQpInit a, DrvQpInit b);
void pair_start(Pair *p);
/* The first two steps, and all three, with defaults */
Pair *pair_idle(enum rxf_qp_type type);
Pair *pair_new(enum rxf_qp_type type);
/* Replaces the QPs with connected ones */
void pair_connect(Pair *p, enum rxf_qp_type type);
void pair_free(Pair *p);

/* A request from the start of a's buffer to the start of b's, or to b's QP */
DrvWr pair_wr(Pair *p, uint64_t id, uint32_t opcode, uint32_t length);
/* A persistent FLUSH of b's pmem, and a WRITE from a's buffer to it */
DrvWr pair_flush(Pair *p, uint64_t id, uint32_t offset, uint32_t length);
DrvWr pair_pmem_write(Pair *p, uint64_t id, uint32_t offset, uint32_t length);
/* Posts @wr on a, and waits for it to complete with @status */
struct rxf_cqe pair_do(Pair *p, DrvWr wr, enum rxf_wc_status status);

void end_recv(End *end, uint64_t id, uint32_t length);
void end_set_port(End *end, bool link_up, uint32_t mtu);
uint64_t end_word(End *end, size_t offset);
/* These let all work finish that needs no time, and then check */
void assert_untouched(End *end);
void assert_no_cqe(DrvQueue *cq);
void assert_event(End *end, enum rxf_event_type type, uint32_t handle);
void assert_no_event(End *end, enum rxf_port_ring eq);
void assert_logged(End *end, const char *text);

/* peer.c: the test plays b's peer, packet by packet */
#define PEER_QPN    0x4242

/* Points b's QP at the test, and brings it up */
void peer_start(Pair *p);
Pair *peer_new(enum rxf_qp_type type);
/* A request for b to post, from the start of its buffer */
DrvWr peer_wr(Pair *p, uint64_t id, uint32_t opcode, uint32_t length);
/* Fills in the transport and the QP; the payload comes from a's buffer */
void peer_build(Pair *p, RocePacket pkt, RoceFrame *frame);
void peer_send(Pair *p, RocePacket pkt);
RocePacket peer_request(Pair *p, RoceOp op, uint32_t psn, uint32_t length);
void peer_ack(Pair *p, uint32_t psn, uint8_t syndrome);
/* The next packet that b has sent, which lasts until the next call */
RocePacket peer_expect(Pair *p, RoceOp op, uint32_t psn);
void peer_expect_ack(Pair *p, uint32_t psn, uint8_t syndrome);
/* Returns how many frames b had sent */
unsigned peer_discard(Pair *p);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pair, pair_free)

#endif
