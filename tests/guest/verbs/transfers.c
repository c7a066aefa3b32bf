/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Moving data on RC, UC and UD, by both of the provider's posting interfaces
 */

#include <netinet/ip.h>

#include "cases.h"

#define IMM 0x01020304
#define SPAN (10 * KIB)

/* Cuts @length bytes into three unaligned pieces with gaps between them */
static void scatter(End *end, uint32_t length, uint32_t first,
                    struct ibv_sge sgl[3])
{
    uint32_t lengths[] = { first, length / 2, length - first - length / 2 };

    for (int i = 0; i < 3; i++) {
        sgl[i] = (struct ibv_sge) { (uintptr_t)end->buf + i * SPAN + 4093 + i,
                                    lengths[i], end->mr->lkey };
    }
}

static void fill_pieces(const struct ibv_sge *sgl, const uint8_t *data)
{
    for (int i = 0; i < 3; data += sgl[i++].length) {
        memcpy((void *)sgl[i].addr, data, sgl[i].length);
    }
}

/* Leaves the buffer as zeros, having checked that the rest of it was */
static void check_pieces(End *end, const struct ibv_sge *sgl, int count,
                         const uint8_t *data)
{
    for (int i = 0; i < count; data += sgl[i++].length) {
        SAME((void *)sgl[i].addr, data, sgl[i].length);
        memset((void *)sgl[i].addr, 0, sgl[i].length);
    }
    CHECK(is_zero(end->buf, end->options.size));
}

static void move_pieces(End *a, uint32_t length)
{
    End *b = a->peer;
    const uint8_t *data = noise() + length;
    struct ibv_sge from[3], to[3], flat = { a->remote.addr + 4091, length, 0 };

    memset(a->buf, 0, a->options.size);
    scatter(a, length, 1, from);
    scatter(b, length, 7, to);
    fill_pieces(from, data);
    RECEIVE(b, .sgl = to, .num_sge = 3);
    RUN(a, SEND, SUCCESS, .sgl = from, .num_sge = 3);
    EQUAL(EXPECT(b, 0, SUCCESS).byte_len, length);
    check_pieces(b, to, 3, data);

    RECEIVE(b, .length = 0);
    RUN(a, RDMA_WRITE_WITH_IMM, SUCCESS, .sgl = from, .num_sge = 3,
        .remote = flat.addr);
    EQUAL(EXPECT(b, 0, SUCCESS).byte_len, length);
    if (a->options.type == IBV_QPT_RC) {
        check_pieces(a, from, 3, data);
        EQUAL(RUN(a, RDMA_READ, SUCCESS, .sgl = from, .num_sge = 3,
                  .remote = flat.addr).byte_len, length);
        check_pieces(a, from, 3, data);
    }
    check_pieces(b, &flat, 1, data);
}

static void move_at_every_mtu(enum ibv_qp_type type)
{
    for (int mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++) {
        End *a = PAIR(.type = type, .mtu = mtu, .sge = 3, .size = 4 * SPAN);
        uint32_t bytes = 128 << mtu;

        move_pieces(a, bytes - 1);
        move_pieces(a, bytes);
        move_pieces(a, bytes + 1);
        move_pieces(a, 2 * bytes + 3);
    }
}

CASE(rc_lengths_around_every_mtu)
{
    move_at_every_mtu(IBV_QPT_RC);
}

CASE(uc_lengths_around_every_mtu)
{
    move_at_every_mtu(IBV_QPT_UC);
}

CASE(completions_describe_their_requests)
{
    End *a = PAIR(), *b = a->peer;
    struct ibv_wc wc;

    RECEIVE(b);
    RECEIVE(b);
    RECEIVE(b);
    EQUAL(RUN(a, SEND, SUCCESS).opcode, IBV_WC_SEND);
    wc = EXPECT(b, 0, SUCCESS);
    EQUAL(wc.opcode, IBV_WC_RECV);
    EQUAL(wc.wc_flags, 0);
    EQUAL(RUN(a, SEND_WITH_IMM, SUCCESS, .imm = IMM).opcode, IBV_WC_SEND);
    wc = EXPECT(b, 0, SUCCESS);
    EQUAL(wc.opcode, IBV_WC_RECV);
    EQUAL(wc.wc_flags, IBV_WC_WITH_IMM);
    EQUAL(wc.imm_data, IMM);
    EQUAL(RUN(a, RDMA_WRITE_WITH_IMM, SUCCESS, .imm = IMM).opcode,
          IBV_WC_RDMA_WRITE);
    wc = EXPECT(b, 0, SUCCESS);
    EQUAL(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    EQUAL(wc.wc_flags, IBV_WC_WITH_IMM);
    EQUAL(wc.imm_data, IMM);
    EQUAL(RUN(a, RDMA_WRITE, SUCCESS).opcode, IBV_WC_RDMA_WRITE);
    EQUAL(RUN(a, RDMA_READ, SUCCESS).opcode, IBV_WC_RDMA_READ);
}

CASE(zero_bytes_need_no_key)
{
    End *a = PAIR(), *b = a->peer;
    struct ibv_sge unused;

    a->remote.rkey = BAD_KEY;
    a->remote.addr = 1;
    for (int num_sge = 0; num_sge <= 1; num_sge++) {
        struct ibv_sge *sgl = num_sge ? NULL : &unused;

        RECEIVE(b, .id = 1, .sgl = sgl);
        RECEIVE(b, .id = 2, .sgl = sgl);
        RUN(a, RDMA_WRITE, SUCCESS, .sgl = sgl, .length = 0);
        RUN(a, RDMA_READ, SUCCESS, .sgl = sgl, .length = 0);
        RUN(a, SEND, SUCCESS, .sgl = sgl, .length = 0);
        RUN(a, RDMA_WRITE_WITH_IMM, SUCCESS, .sgl = sgl, .length = 0);
        EQUAL(EXPECT(b, 1, SUCCESS).byte_len, 0);
        EQUAL(EXPECT(b, 2, SUCCESS).opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    }
    CHECK(is_quiet(b->cq));
}

CASE(unsignalled_requests_free_their_slots_silently)
{
    End *a = PAIR(.depth = 7), *all = PAIR(.signal_all = true);

    for (int i = 1; i <= 70; i++) {
        POST(a, RDMA_WRITE, .id = i, .flags = i % 7 ? 0 : IBV_SEND_SIGNALED);
        if (i % 7 == 0) {
            EXPECT(a, i, SUCCESS);
        }
    }
    RUN(all, RDMA_WRITE, SUCCESS, .flags = 0);
}

CASE(atomics_return_the_old_value)
{
    End *a = PAIR();
    uint64_t *old = (uint64_t *)a->buf, *word = (uint64_t *)a->peer->buf;
    struct ibv_wc wc;

    *word = UINT64_MAX - 1;
    wc = RUN(a, ATOMIC_FETCH_AND_ADD, SUCCESS, .operand = 0x100000007);
    EQUAL(wc.opcode, IBV_WC_FETCH_ADD);
    EQUAL(wc.byte_len, 8);
    EQUAL(*old, UINT64_MAX - 1);
    EQUAL(*word, 0x100000005);
    RUN(a, ATOMIC_CMP_AND_SWP, SUCCESS, .operand = 5, .swap = 9);
    EQUAL(*old, 0x100000005);
    EQUAL(*word, 0x100000005);
    wc = RUN(a, ATOMIC_CMP_AND_SWP, SUCCESS, .operand = *word, .swap = 9);
    EQUAL(wc.opcode, IBV_WC_COMP_SWAP);
    EQUAL(word[0], 9);
    EQUAL(word[1], 0);
}

CASE(misaligned_atomics_are_invalid)
{
    End *a = PAIR();
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);
    uint64_t odd = a->remote.addr + 4;

    /* ibv_post_send() would refuse it before the device could */
    ibv_wr_start(qp);
    qp->wr_id = 0;
    ibv_wr_atomic_fetch_add(qp, a->remote.rkey, odd, 1);
    ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buf, 8);
    OK(ibv_wr_complete(qp));
    EXPECT(a, 0, REM_INV_REQ_ERR);
    join(a, a->peer);
    RUN(a, ATOMIC_WRITE, REM_INV_REQ_ERR, .remote = odd);
    CHECK(is_zero(a->peer->buf, 16));
}

CASE(fence_waits_for_a_read)
{
    End *a = PAIR(.size = 2 * NOISE_SIZE), *b = a->peer;
    size_t last = NOISE_SIZE - 8;

    /* The WRITE sends back the last bytes that the READ brings */
    POST(b, RDMA_READ, .id = 1, .length = NOISE_SIZE);
    POST(b, RDMA_WRITE, .id = 2, .flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE,
         .local = b->buf + last, .remote = b->remote.addr + NOISE_SIZE);
    EXPECT(b, 1, SUCCESS);
    EXPECT(b, 2, SUCCESS);
    SAME(a->buf + NOISE_SIZE, noise() + last, 8);
}

CASE(no_receive_exhausts_rnr_retries)
{
    End *a = PAIR(.rnr_retry = 0), *patient = PAIR(.rnr_retry = 3);

    RUN(a, RDMA_WRITE_WITH_IMM, RNR_RETRY_EXC_ERR);
    EQUAL(STATE(a->peer), IBV_QPS_RTS);
    RUN(patient, SEND, RNR_RETRY_EXC_ERR);
}

CASE(late_receive_gets_the_message_once)
{
    End *a = PAIR(), *b = a->peer;

    POST(a, SEND, .length = 3000);
    CHECK(is_quiet(a->cq));
    RECEIVE(b, .id = 1);
    RECEIVE(b, .id = 2);
    EXPECT(a, 0, SUCCESS);
    EQUAL(EXPECT(b, 1, SUCCESS).byte_len, 3000);
    SAME(b->buf, noise(), 3000);
    CHECK(is_quiet(b->cq));
}

CASE(silent_peer_exhausts_seven_retries)
{
    End *a = PAIR(.timeout = 8);

    OK(ibv_destroy_qp(a->peer->qp));
    POST(a, RDMA_WRITE, .id = 1);
    POST(a, RDMA_WRITE, .id = 2);
    EXPECT(a, 1, RETRY_EXC_ERR);
    EXPECT(a, 2, WR_FLUSH_ERR);
}

CASE(unequal_path_mtus_are_an_invalid_request)
{
    End *a = join(new_end(OPTIONS(.mtu = IBV_MTU_2048)), new_end(OPTIONS()));

    RUN(a, RDMA_WRITE, SUCCESS, .length = 1024);
    RUN(a, RDMA_WRITE, REM_INV_REQ_ERR, .length = 1025);
}

/* A requester's zero counts as one, as on NICs that store a logarithm */
CASE(read_needs_resources_at_the_responder)
{
    End *a = join(new_end(OPTIONS(.rd_atomic = 0)), new_end(OPTIONS()));

    RUN(a->peer, RDMA_READ, REM_INV_REQ_ERR);
    join(a, a->peer);
    RUN(a, RDMA_READ, SUCCESS);
}

CASE(uc_drops_what_it_cannot_take_and_goes_on)
{
    End *a = PAIR(.type = IBV_QPT_UC), *b = a->peer;

    RUN(a, SEND, SUCCESS, .length = 3000);
    RUN(a, RDMA_WRITE, SUCCESS, .length = 3000, .rkey = BAD_KEY);
    settle();
    RECEIVE(b);
    RUN(a, SEND_WITH_IMM, SUCCESS, .imm = IMM);
    EQUAL(EXPECT(b, 0, SUCCESS).imm_data, IMM);
    CHECK(is_zero(b->buf + 8, 3000));
}

CASE(uc_has_no_read)
{
    End *a = PAIR(.type = IBV_QPT_UC);

    RUN(a, RDMA_READ, LOC_QP_OP_ERR);
}

CASE(ud_receive_has_the_header_and_can_be_answered)
{
    End *a = PAIR(.type = IBV_QPT_UD), *b = a->peer;
    struct iphdr *ip = (struct iphdr *)(b->buf + GRH - sizeof(*ip));
    struct ibv_wc wc;

    RECEIVE(b);
    RUN(a, SEND_WITH_IMM, SUCCESS, .length = 4096, .imm = IMM);
    wc = EXPECT(b, 0, SUCCESS);
    EQUAL(wc.byte_len, GRH + 4096);
    EQUAL(wc.wc_flags, IBV_WC_GRH | IBV_WC_WITH_IMM);
    EQUAL(wc.src_qp, a->qp->qp_num);
    EQUAL(ip->version, 4);
    EQUAL(ip->protocol, IPPROTO_UDP);
    SAME(&ip->saddr, gid.raw + 12, 4);
    SAME(b->buf + GRH, noise(), 4096);

    b->ah = MADE(ibv_create_ah_from_wc(pd, &wc, (struct ibv_grh *)b->buf, 1));
    RECEIVE(a);
    RUN(b, SEND, SUCCESS, .length = 0);
    EQUAL(EXPECT(a, 0, SUCCESS).byte_len, GRH);
}

CASE(ud_checks_the_qkey)
{
    End *a = PAIR(.type = IBV_QPT_UD), *b = a->peer;

    RECEIVE(b);
    RUN(a, SEND, SUCCESS, .length = 1, .qkey = QKEY + 1);
    /* The top bit asks for the sending QP's own Q_Key */
    RUN(a, SEND, SUCCESS, .length = 2, .qkey = 0x80000000);
    EQUAL(EXPECT(b, 0, SUCCESS).byte_len, GRH + 2);
}

CASE(ud_message_above_the_mtu_is_a_length_error)
{
    End *a = PAIR(.type = IBV_QPT_UD);

    RUN(a, SEND, LOC_LEN_ERR, .length = (128 << port.active_mtu) + 1);
}

CASE(ud_receive_needs_room_for_the_header)
{
    End *a = PAIR(.type = IBV_QPT_UD), *b = a->peer;

    RECEIVE(b, .length = GRH + 7);
    RUN(a, SEND, SUCCESS);
    CHECK(is_quiet(b->cq) && is_zero(b->buf + GRH + 7, 8));
    RUN(a, SEND, SUCCESS, .length = 7);
    EQUAL(EXPECT(b, 0, SUCCESS).byte_len, GRH + 7);
}

CASE(inline_data_is_copied_when_posted)
{
    for (int type = IBV_QPT_RC; type <= IBV_QPT_UD; type++) {
        End *a = PAIR(.type = type, .inline_size = 100, .sge = 2), *b = a->peer;
        uint8_t data[100];
        struct ibv_sge sgl[] = { { (uintptr_t)data, 33, BAD_KEY },
                                 { (uintptr_t)data + 33, 67, BAD_KEY } };

        memcpy(data, noise(), sizeof(data));
        RECEIVE(b);
        POST(a, SEND, .sgl = sgl, .num_sge = 2,
             .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE);
        explicit_bzero(data, sizeof(data));
        EXPECT(a, 0, SUCCESS);
        EXPECT(b, 0, SUCCESS);
        SAME(b->buf + (type == IBV_QPT_UD ? GRH : 0), noise(), sizeof(data));
    }
}

/* A yes would let a program poll a message's data, and not its completion */
CASE(data_is_promised_in_no_order)
{
    static const enum ibv_wr_opcode opcodes[] = {
        IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND,
    };
    struct ibv_qp *qp = PAIR()->qp;

    for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
        EQUAL(ibv_query_qp_data_in_order(qp, opcodes[i], 0), 0);
        EQUAL(ibv_query_qp_data_in_order(
            qp, opcodes[i], IBV_QUERY_QP_DATA_IN_ORDER_RETURN_CAPS), 0);
    }
}

/* Whether the receiver saw a WRITE's last byte while its first was missing */
static bool lands_backwards(End *a)
{
    volatile uint8_t *target = a->peer->buf; /* the NIC writes it */
    double start = now();
    bool backwards;

    memset(a->buf, 1, PAGE);
    memset(a->peer->buf, 0, PAGE);
    POST(a, RDMA_WRITE, .length = PAGE);
    while (!target[PAGE - 1]) {
        CHECK(now() - start < PATIENCE);
    }
    backwards = !target[0];
    EXPECT(a, 0, SUCCESS);
    SAME(a->peer->buf, a->buf, PAGE);
    return backwards;
}

PART(shuffled_write_is_seen_out_of_order)
{
    End *a = PAIR();

    UNTIL(lands_backwards(a));
}

CASE(provider_inline_data_without_the_flag)
{
    End *a = PAIR(.inline_size = 64);
    struct ibv_qp_ex *qp = start_write(a);

    ibv_wr_set_inline_data(qp, noise() + 1, 61);
    OK(ibv_wr_complete(qp));
    EXPECT(a, 0, SUCCESS);
    SAME(a->peer->buf, noise() + 1, 61);
    CHECK(is_zero(a->peer->buf + 61, 64));
}

CASE(provider_sge_list_with_a_wrong_total)
{
    End *a = PAIR(.sge = 3, .size = 4 * SPAN);
    struct ibv_sge sgl[3], flat = { a->remote.addr, 3000, 0 };
    struct ibv_qp_ex *qp = start_write(a);

    scatter(a, 3000, 5, sgl);
    fill_pieces(sgl, noise());
    ibv_wr_set_sge_list(qp, 3, sgl);
    OK(ibv_wr_complete(qp));
    EXPECT(a, 0, SUCCESS);
    check_pieces(a->peer, &flat, 1, noise());
}

CASE(provider_aborted_batch_is_never_run)
{
    End *a = PAIR();
    struct ibv_qp_ex *qp = start_write(a);

    ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buf, 8);
    ibv_wr_abort(qp);
    RUN(a, RDMA_READ, SUCCESS);
    CHECK(is_zero(a->buf, 8));
    CHECK(is_quiet(a->cq));
}
