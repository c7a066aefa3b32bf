/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Each advertised limit works at its value, and is refused one above
 */

#include <sys/sysinfo.h>

#include "cases.h"

#define LIMIT(name) (device.orig_attr.max_##name)
#define MAX_INLINE 512

/* Makes objects until there are @limit, of which @used exist already */
#define EXHAUST(limit, used, make, destroy) ({ \
    typeof(make) last = NULL; \
    for (int made = used; made < (limit); made++) { \
        last = MADE(make); \
    } \
    REFUSED(make, ENOMEM); \
    OK(destroy(last)); \
    MADE(make); \
})

static struct ibv_qp *try_qp(const Options *options)
{
    struct ibv_qp_init_attr_ex init = qp_init_attr(options);

    return ibv_create_qp_ex(context, &init);
}

static struct ibv_srq *try_srq(uint32_t depth, uint32_t sge)
{
    struct ibv_srq_init_attr init = { .attr = { depth, sge, 0 } };

    return ibv_create_srq(pd, &init);
}

static void check_read(End *a)
{
    RUN(a, RDMA_READ, SUCCESS);
    CHECK(is_zero(a->buf, DEFAULT_LENGTH));
}

CASE(limits_are_as_documented)
{
    EQUAL(LIMIT(qp), 16384);
    EQUAL(LIMIT(cq), 16384);
    EQUAL(LIMIT(srq), 4096);
    EQUAL(LIMIT(mr), 65536);
    EQUAL(LIMIT(mw), 65536);
    EQUAL(LIMIT(ah), 65536);
    EQUAL(LIMIT(pd), 65536);
    EQUAL(LIMIT(sge), 32);
    EQUAL(LIMIT(qp_wr), 32767);
    EQUAL(LIMIT(cqe), 1048575);
    EQUAL(LIMIT(qp_rd_atom), 128);
    EQUAL(LIMIT(res_rd_atom), LIMIT(qp) * LIMIT(qp_rd_atom));
    EQUAL(LIMIT(mr_size), 64 * KIB * MIB);
    EQUAL(port.max_msg_sz, 2 * KIB * MIB);
}

CASE(max_qp)
{
    End *a = PAIR();
    Options *small = OPTIONS(.cq = a->cq, .depth = 1);

    a->qp = EXHAUST(LIMIT(qp), 2, try_qp(small), ibv_destroy_qp);
    check_read(join(a, a->peer));
}

CASE(max_cq)
{
    struct ibv_cq *cq = EXHAUST(LIMIT(cq), 0,
                                ibv_create_cq(context, 1, NULL, NULL, 0),
                                ibv_destroy_cq);

    check_read(PAIR(.cq = cq));
}

CASE(max_srq)
{
    struct ibv_srq *srq = EXHAUST(LIMIT(srq), 0, try_srq(1, 1),
                                  ibv_destroy_srq);
    End *a = PAIR(.srq = srq);

    RECEIVE(a->peer);
    RUN(a, SEND, SUCCESS);
}

CASE(max_mr)
{
    End *a = PAIR();
    struct ibv_mr *mr = EXHAUST(LIMIT(mr), 2,
                                ibv_reg_mr(pd, a->peer->buf, 8, MR_RIGHTS),
                                ibv_dereg_mr);

    RUN(a, RDMA_READ, SUCCESS, .rkey = mr->rkey);
}

CASE(max_mw)
{
    End *a = PAIR();
    struct ibv_mw *mw = EXHAUST(LIMIT(mw), 0, ibv_alloc_mw(pd, IBV_MW_TYPE_1),
                                ibv_dealloc_mw);

    post_bind(a->peer, mw, (struct ibv_mw_bind_info) {
        a->peer->mr, a->remote.addr, 8, IBV_ACCESS_REMOTE_READ });
    EXPECT(a->peer, 0, SUCCESS);
    RUN(a, RDMA_READ, SUCCESS, .rkey = mw->rkey);
}

CASE(max_ah)
{
    End *a = PAIR(.type = IBV_QPT_UD);
    struct ibv_ah_attr path = path_to(gid);

    a->ah = EXHAUST(LIMIT(ah), 2, ibv_create_ah(pd, &path), ibv_destroy_ah);
    RECEIVE(a->peer);
    RUN(a, SEND, SUCCESS);
    EXPECT(a->peer, 0, SUCCESS);
}

CASE(max_pd)
{
    pd = EXHAUST(LIMIT(pd), 1, ibv_alloc_pd(context), ibv_dealloc_pd);
    check_read(PAIR());
}

/* Fills @a's send queue and its peer's receive queue, and empties them */
static void fill_queues(End *a, int sends, int receives)
{
    OK(set_state(a, IBV_QPS_SQD));
    for (int id = 0; id < receives; id++) {
        RECEIVE(a->peer, .id = id);
    }
    EQUAL(TRY_RECEIVE(a->peer), ENOMEM);
    for (int id = 0; id < sends; id++) {
        POST(a, SEND, .id = id);
    }
    EQUAL(TRY_POST(a, SEND), ENOMEM);
    OK(set_state(a, IBV_QPS_RTS));
    for (int id = 0; id < sends; id++) {
        EXPECT(a, id, SUCCESS);
        EXPECT(a->peer, id, SUCCESS);
    }
}

CASE(max_qp_wr)
{
    End *a = PAIR(.depth = LIMIT(qp_wr));

    fill_queues(a, LIMIT(qp_wr), LIMIT(qp_wr));
    REFUSED(try_qp(OPTIONS(.cq = a->cq, .depth = LIMIT(qp_wr) + 1)), EINVAL);
}

CASE(queues_hold_exactly_what_was_granted)
{
    End *a = PAIR(.depth = 100);

    CHECK(a->cap.max_send_wr >= 100 && a->cap.max_recv_wr >= 100);
    fill_queues(a, a->cap.max_send_wr, a->cap.max_recv_wr);
}

CASE(max_srq_wr)
{
    struct ibv_srq *srq = new_srq(LIMIT(srq_wr), 1);
    struct ibv_srq_attr larger = { .max_wr = LIMIT(srq_wr) + 1 };

    fill_queues(PAIR(.srq = srq), 15, LIMIT(srq_wr));
    REFUSED(try_srq(larger.max_wr, 1), EINVAL);
    EQUAL(ibv_modify_srq(srq, &larger, IBV_SRQ_MAX_WR), EINVAL);
}

/* Flushed receives are the cheapest completions. No one queue holds enough. */
CASE(max_cqe)
{
    struct ibv_cq *cq = new_cq(LIMIT(cqe));
    int depth = LIMIT(qp_wr), polled[64] = { 0 };

    REFUSED(ibv_create_cq(context, LIMIT(cqe) + 1, NULL, NULL, 0), EINVAL);
    EQUAL(ibv_resize_cq(cq, LIMIT(cqe) + 1), EINVAL);
    for (int id = 0; id <= LIMIT(cqe);) {
        struct ibv_qp_init_attr init = {
            .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC,
            .cap.max_recv_wr = depth,
        };
        End a = { .options = *OPTIONS(), .qp = MADE(ibv_create_qp(pd, &init)) };

        advance(&a, IBV_QPS_INIT);
        do {
            struct ibv_recv_wr *bad, wr = { .wr_id = id++ };

            OK(ibv_post_recv(a.qp, &wr, &bad));
        } while (id % depth && id <= LIMIT(cqe));
        OK(set_state(&a, IBV_QPS_ERR));
    }
    EVENT(CQ_ERR, cq);
    for (int i = 0; i < LIMIT(cqe); i++) {
        struct ibv_wc wc = next_wc(HERE, cq);

        EQUAL(wc.status, IBV_WC_WR_FLUSH_ERR);
        EQUAL(wc.wr_id % depth, polled[wc.wr_id / depth]++);
    }
    CHECK(is_quiet(cq));
}

/* Each SGE is three bytes, and they run backwards through the buffer */
static struct ibv_sge *reversed(End *end, int count)
{
    struct ibv_sge *sgl = MADE(calloc(count + 1, sizeof(*sgl)));

    for (int i = 0; i < count; i++) {
        sgl[i] = (struct ibv_sge) { (uintptr_t)end->buf + 3 * (count - 1 - i),
                                    3, end->mr->lkey };
    }
    return sgl;
}

static void check_sges(End *a, int count)
{
    End *b = a->peer;
    struct ibv_sge *from = reversed(a, count), *to = reversed(b, count);

    RECEIVE(b, .sgl = to, .num_sge = count);
    RUN(a, SEND, SUCCESS, .sgl = from, .num_sge = count);
    EXPECT(b, 0, SUCCESS);
    SAME(b->buf, noise(), 3 * count);
    RUN(a, RDMA_WRITE, SUCCESS, .sgl = from, .num_sge = count);
    memset(a->buf, 0, 3 * count);
    RUN(a, RDMA_READ, SUCCESS, .sgl = from, .num_sge = count);
    SAME(a->buf, noise(), 3 * count);
    EQUAL(TRY_POST(a, SEND, .sgl = from, .num_sge = count + 1), ENOMEM);
    EQUAL(TRY_RECEIVE(b, .sgl = to, .num_sge = count + 1), EINVAL);
}

CASE(max_sge)
{
    EQUAL(LIMIT(sge_rd), LIMIT(sge));
    EQUAL(LIMIT(srq_sge), LIMIT(sge));
    check_sges(PAIR(.sge = LIMIT(sge)), LIMIT(sge));
    check_sges(PAIR(.sge = LIMIT(sge), .srq = new_srq(1, LIMIT(srq_sge))),
               LIMIT(sge));
    REFUSED(try_qp(OPTIONS(.cq = new_cq(1), .sge = LIMIT(sge) + 1)), EINVAL);
    REFUSED(try_srq(1, LIMIT(srq_sge) + 1), EINVAL);
}

CASE(inline_sizes_up_to_the_limit)
{
    unsigned flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;

    for (uint32_t asked = 0; asked <= MAX_INLINE; asked += 32) {
        End *a = PAIR(.inline_size = asked);
        uint32_t granted = a->cap.max_inline_data;

        CHECK(granted >= asked);
        RUN(a, RDMA_WRITE, SUCCESS, .flags = flags, .length = granted,
            .lkey = BAD_KEY);
        SAME(a->peer->buf, noise(), granted);
        EQUAL(TRY_POST(a, RDMA_WRITE, .flags = flags, .length = granted + 1),
              ENOMEM);
    }
    REFUSED(try_qp(OPTIONS(.cq = new_cq(1), .inline_size = MAX_INLINE + 1)),
            EINVAL);
}

static void refuse_rd_atomic(End *end, enum ibv_qp_state to, int count)
{
    struct ibv_qp_attr attr;
    int mask = transition_attr(end, to, &attr);

    attr.max_rd_atomic = attr.max_dest_rd_atomic = count;
    EQUAL(ibv_modify_qp(end->qp, &attr, mask), EINVAL);
    advance(end, to);
}

CASE(max_rd_atom)
{
    End *a = PAIR(.rd_atomic = LIMIT(qp_rd_atom), .depth = 511);
    uint64_t *old = (uint64_t *)a->buf;

    advance(a, IBV_QPS_RESET);
    advance(a, IBV_QPS_INIT);
    refuse_rd_atomic(a, IBV_QPS_RTR, LIMIT(qp_rd_atom) + 1);
    refuse_rd_atomic(a, IBV_QPS_RTS, LIMIT(qp_init_rd_atom) + 1);
    OK(set_state(a, IBV_QPS_SQD));
    for (int id = 0; id < 400; id += 2) {
        POST(a, ATOMIC_FETCH_AND_ADD, .id = id, .local = old + id,
             .operand = 1);
        POST(a, RDMA_READ, .id = id + 1, .local = old + id + 1,
             .remote = a->remote.addr + 8);
    }
    OK(set_state(a, IBV_QPS_RTS));
    for (int id = 0; id < 400; id++) {
        EXPECT(a, id, SUCCESS);
        EQUAL(old[id], id % 2 ? 0 : id / 2);
    }
}

static int attach(struct ibv_qp *qp, int group)
{
    union ibv_gid mgid = { .raw = { 0xff, 0x0e, [14] = group >> 8, group } };

    return ibv_attach_mcast(qp, &mgid, 0);
}

CASE(max_mcast)
{
    Options *ud = OPTIONS(.type = IBV_QPT_UD, .cq = new_cq(1), .depth = 1);
    struct ibv_qp *qp = NULL;

    EQUAL(LIMIT(total_mcast_qp_attach),
          LIMIT(mcast_grp) * LIMIT(mcast_qp_attach));
    for (int i = 0; i < LIMIT(mcast_qp_attach); i++) {
        qp = MADE(try_qp(ud));
        for (int group = 0; group < LIMIT(mcast_grp); group++) {
            OK(attach(qp, group));
        }
    }
    EQUAL(attach(qp, LIMIT(mcast_grp)), ENOMEM);
    EQUAL(attach(MADE(try_qp(ud)), 0), ENOMEM);
}

CASE(one_port_and_one_pkey)
{
    __be16 pkey;

    EQUAL(device.orig_attr.phys_port_cnt, 1);
    EQUAL(ibv_query_port(context, 2, &(struct ibv_port_attr) { 0 }), EINVAL);
    EQUAL(port.pkey_tbl_len, 1);
    OK(ibv_query_pkey(context, 1, 0, &pkey));
    EQUAL(pkey, 0xffff);
    CHECK(ibv_query_pkey(context, 1, 1, &pkey));
    REFUSED(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors),
            EINVAL);
}

CASE(gid_table_fills_to_its_length)
{
    struct ibv_gid_entry entry;
    char command[160];

    snprintf(command, sizeof(command), "seq -f \"address add 2001:db8:f::%%g"
             "/128 dev $RXF_NETDEV\" %d | ip -batch -", port.gid_tbl_len - 2);
    OK(system(command));
    gid_index = port.gid_tbl_len - 1;
    UNTIL(ibv_query_gid_ex(context, 1, gid_index, &entry, 0) == 0);
    gid = entry.gid;
    check_read(PAIR());
    EQUAL(ibv_query_gid_ex(context, 1, gid_index + 1, &entry, 0), EINVAL);
    OK(system("ip address flush dev $RXF_NETDEV to 2001:db8:f::/64"));
}

/*
 * Returns @length bytes and a spare huge page, of which the first and last
 * huge pages are their own, and all between repeat the same @period bytes.
 */
static uint8_t *map_aliased(size_t length, size_t period)
{
    int fd = memfd_create("aliased", MFD_HUGETLB);
    uint8_t *base = MADE(mmap(NULL, length + 2 * HUGE_PAGE, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    size_t last = length - HUGE_PAGE;

    base = (uint8_t *)roundup((uintptr_t)base, HUGE_PAGE);
    OK(ftruncate(fd, period + 3 * HUGE_PAGE));
    for (size_t at = 0, size; at <= last; at += size) {
        size_t offset = !at ? 0 : at < last ? HUGE_PAGE : HUGE_PAGE + period;

        size = !at ? HUGE_PAGE : at < last ? MIN(period, last - at)
                                           : 2 * HUGE_PAGE;
        MADE(mmap(base + at, size, PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_FIXED, fd, offset));
    }
    return base;
}

CASE(max_msg_sz)
{
    size_t size = port.max_msg_sz, tail = size - PAGE;
    size_t places[] = { 0, HUGE_PAGE, tail };
    End *a = PAIR(.mtu = IBV_MTU_4096, .sge = 2), *b = a->peer;

    a->buf = map_aliased(size, HUGE_PAGE);
    b->buf = map_aliased(size, HUGE_PAGE);
    a->mr = region(a->buf, size + 1, MR_RIGHTS);
    b->mr = region(b->buf, size + 1, MR_RIGHTS);
    join(a, b);
    for (int i = 0; i < 3; i++) {
        memcpy(a->buf + places[i], noise() + i, PAGE);
    }
    a->buf[size] = 1;
    RECEIVE(b, .length = size + 1);
    RUN(a, SEND, SUCCESS, .length = size);
    EQUAL(EXPECT(b, 0, SUCCESS).byte_len, size);
    SAME(b->buf, a->buf, 2 * HUGE_PAGE);
    SAME(b->buf + tail, noise() + 2, PAGE);
    EQUAL(b->buf[size], 0);

    memset(a->buf + tail, 0, PAGE);
    EQUAL(RUN(a, RDMA_READ, SUCCESS, .length = size).byte_len, size);
    SAME(a->buf + tail, noise() + 2, PAGE);
    RUN(a, RDMA_WRITE, LOC_LEN_ERR, .length = size + 1);
}

static void probe(uint8_t *memory, size_t size, size_t stride)
{
    struct ibv_mr *mr = region(memory, size, MR_RIGHTS);
    End *a = PAIR();

    for (size_t back = 8; back <= size; back += stride) {
        uint8_t *target = memory + size - back;

        memcpy(a->buf, &back, 8);
        RUN(a, RDMA_WRITE, SUCCESS, .rkey = mr->rkey,
            .remote = (uintptr_t)target);
        SAME(target, &back, 8);
    }
}

CASE(max_mr_size)
{
    size_t size = LIMIT(mr_size);
    uint8_t *memory = map_aliased(size, 16 * HUGE_PAGE);

    REFUSED(ibv_reg_mr(pd, memory, size + 1, MR_RIGHTS), EINVAL);
    probe(memory, size, size / 61);
}

CASE(one_region_over_nearly_all_memory)
{
    struct sysinfo info;
    size_t size;

    OK(system("echo 0 > /proc/sys/vm/nr_hugepages && "
              "echo 3 > /proc/sys/vm/drop_caches"));
    OK(sysinfo(&info));
    size = info.freeram - 64 * MIB;
    /* A kernel with KASAN keeps nearly a fifth for itself. */
    CHECK(size > info.totalram / 3 * 2);
    probe(map_memory(size), size, size / 509);
}

/* The host measures QEMU at each step */
PART(objects_come_and_go)
{
    struct ibv_cq *cq = new_cq(1);
    uint8_t *memory = map_memory(4 * MIB);

    for (int round = 0; round < 5; round++) {
        struct ibv_qp *qps[1000];
        struct ibv_mr *mrs[ARRAY_SIZE(qps)];

        hand_over();
        for (size_t i = 0; i < ARRAY_SIZE(qps); i++) {
            qps[i] = MADE(try_qp(OPTIONS(.cq = cq)));
            mrs[i] = region(memory, 4 * MIB, MR_RIGHTS);
        }
        hand_over();
        for (size_t i = 0; i < ARRAY_SIZE(qps); i++) {
            OK(ibv_destroy_qp(qps[i]));
            OK(ibv_dereg_mr(mrs[i]));
        }
    }
}
