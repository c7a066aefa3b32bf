/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Regions, windows and invalidation
 */

#include "cases.h"

#define WINDOW_RIGHTS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

CASE(each_remote_right_is_needed_on_the_mr)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        unsigned right;
    } needs[] = {
        { IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
        { IBV_WR_ATOMIC_WRITE, IBV_ACCESS_REMOTE_WRITE },
        { IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ },
        { IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC },
        { IBV_WR_ATOMIC_CMP_AND_SWP, IBV_ACCESS_REMOTE_ATOMIC },
    };
    End *a = PAIR(), *b = a->peer;

    for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
        Request *request = REQUEST(a, .opcode = needs[i].opcode, .id = i);

        request->rkey = region(b->buf, 8, IBV_ACCESS_LOCAL_WRITE |
                                          needs[i].right)->rkey;
        OK(post_send(join(a, b), request));
        EXPECT(a, i, SUCCESS);
        request->rkey = region(b->buf, 8, MR_RIGHTS & ~needs[i].right)->rkey;
        OK(post_send(a, request));
        EXPECT(a, i, REM_ACCESS_ERR);
    }
    REFUSED(ibv_reg_mr(pd, b->buf, 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
}

/* The key must reach the first and last byte of the range, and no other */
static void check_bounds(End *a, uint32_t rkey, uint64_t iova, uint8_t *memory,
                         size_t length)
{
    size_t piece = MIN(length, 3 * PAGE), tail = length - piece;

    RUN(a, RDMA_WRITE, SUCCESS, .rkey = rkey, .remote = iova, .length = piece);
    SAME(memory, noise(), piece);
    RUN(a, RDMA_WRITE, SUCCESS, .rkey = rkey, .remote = iova + tail,
        .local = a->buf + 1, .length = piece);
    SAME(memory + tail, noise() + 1, piece);
    RUN(a, RDMA_WRITE, REM_ACCESS_ERR, .rkey = rkey, .remote = iova + tail + 1,
        .length = piece);
    SAME(memory + tail, noise() + 1, piece);
    join(a, a->peer);
    RUN(a, RDMA_READ, REM_ACCESS_ERR, .rkey = rkey, .remote = iova - 1);
    join(a, a->peer);
}

CASE(unaligned_region_ends_at_its_last_byte)
{
    uint8_t *memory = map_memory(8 * PAGE) + 4001;
    size_t length = 5 * PAGE + 77;

    check_bounds(PAIR(), region(memory, length, MR_RIGHTS)->rkey,
                 (uintptr_t)memory, memory, length);
    CHECK(is_zero(memory - 4001, 4001) && is_zero(memory + length, PAGE));
}

static void check_iova(uint8_t *memory, size_t length, uint64_t iova)
{
    struct ibv_mr *mr = MADE(ibv_reg_mr_iova2(pd, memory, length, iova,
                                              MR_RIGHTS));
    End *a = PAIR();

    check_bounds(a, mr->rkey, iova, memory, length);
    RUN(a, RDMA_WRITE, SUCCESS, .lkey = mr->lkey, .local = (void *)(iova + 5),
        .length = PAGE);
    SAME(a->peer->buf, memory + 5, PAGE);
}

CASE(iova_replaces_the_address)
{
    check_iova(map_memory(5 * PAGE), 5 * PAGE, 0);
    check_iova(map_memory(6 * PAGE) + 100, 5 * PAGE, 0x123456789000 + 100);
    check_iova(map_memory(5 * PAGE), 5 * PAGE, -6 * PAGE);
}

CASE(iova_must_have_the_offset_of_the_address_in_its_page)
{
    REFUSED(ibv_reg_mr_iova2(pd, map_memory(PAGE) + 8, 8, 0, MR_RIGHTS),
            EINVAL);
}

CASE(huge_pages_at_any_iova)
{
    uint8_t *memory = MADE(mmap(NULL, 3 * HUGE_PAGE, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB, -1,
                                0));
    uint8_t *start = memory + HUGE_PAGE - PAGE - 3;
    size_t length = HUGE_PAGE + 2 * PAGE;

    check_iova(memory, 3 * HUGE_PAGE, (uintptr_t)memory);
    check_iova(start, length, (uintptr_t)start);
    check_iova(start, length, 8 * PAGE - 3);
}

CASE(deregistered_key_is_dead_even_when_others_follow)
{
    End *a = PAIR(), *b = a->peer;

    RUN(a, RDMA_READ, SUCCESS);
    OK(ibv_dereg_mr(b->mr));
    for (int i = 0; i < 300; i++) {
        struct ibv_mr *mr = region(b->buf, 8, MR_RIGHTS);

        CHECK(mr->rkey != a->remote.rkey);
        OK(ibv_dereg_mr(mr));
    }
    RUN(a, RDMA_READ, REM_ACCESS_ERR);
}

CASE(unmapped_or_read_only_memory_is_refused)
{
    uint8_t *memory = map_memory(2 * PAGE);

    OK(munmap(memory + PAGE, PAGE));
    REFUSED(ibv_reg_mr(pd, memory, PAGE + 1, MR_RIGHTS), EFAULT);
    OK(mprotect(memory, PAGE, PROT_READ));
    REFUSED(ibv_reg_mr(pd, memory, PAGE, MR_RIGHTS), EFAULT);
    region(memory, PAGE, IBV_ACCESS_REMOTE_READ);
}

CASE(optional_access_flag_is_taken)
{
    region(map_memory(PAGE), PAGE, MR_RIGHTS | IBV_ACCESS_RELAXED_ORDERING);
}

static void check_pmem(uint8_t *memory, size_t length)
{
    End *a = PAIR(.rights = REMOTE_RIGHTS | FLUSH_RIGHTS);
    uint32_t rkey = region(memory, length, MR_RIGHTS | FLUSH_RIGHTS)->rkey;

    check_bounds(a, rkey, (uintptr_t)memory, memory, length);
    RUN(a, FLUSH, SUCCESS, .rkey = rkey, .remote = (uintptr_t)memory,
        .length = length, .placement = IBV_FLUSH_PERSISTENT);
    RUN(a, FLUSH, REM_ACCESS_ERR, .rkey = rkey, .length = 2,
        .remote = (uintptr_t)memory + length - 1,
        .placement = IBV_FLUSH_PERSISTENT);
}

CASE(pmem_region_of_odd_size_and_place)
{
    check_pmem(map_file(DAX, 0, 2 * HUGE_PAGE) + HUGE_PAGE - 4099, 20011);
}

CASE(pmem_region_over_the_whole_device)
{
    FILE *file = MADE(fopen("/sys/bus/dax/devices/dax0.0/size", "r"));
    size_t size;

    EQUAL(fscanf(file, "%zu", &size), 1);
    check_pmem(map_file(DAX, 0, size), size);
}

static struct ibv_mw *new_window(enum ibv_mw_type type)
{
    return MADE(ibv_alloc_mw(pd, type));
}

static struct ibv_mw_bind_info part_of(End *end, size_t offset, size_t length,
                                       unsigned rights)
{
    return (struct ibv_mw_bind_info) { end->mr, (uintptr_t)end->buf + offset,
                                       length, rights };
}

static uint32_t bind_window(End *end, struct ibv_mw *mw, size_t offset,
                            size_t length, unsigned rights)
{
    uint32_t rkey = post_bind(end, mw, part_of(end, offset, length, rights));

    EQUAL(EXPECT(end, 0, SUCCESS).opcode, IBV_WC_BIND_MW);
    return rkey;
}

CASE(windows_reach_their_range_only)
{
    for (int type = IBV_MW_TYPE_1; type <= IBV_MW_TYPE_2; type++) {
        End *a = PAIR(), *b = a->peer;
        uint32_t rkey = bind_window(b, new_window(type), 1001, 5000,
                                    WINDOW_RIGHTS);

        check_bounds(a, rkey, a->remote.addr + 1001, b->buf + 1001, 5000);
        CHECK(is_zero(b->buf, 1001) && is_zero(b->buf + 6001, PAGE));
    }
}

CASE(window_has_rights_of_its_own)
{
    End *a = PAIR(), *b = a->peer;
    uint32_t rkey;

    b->mr = region(b->buf, PAGE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    rkey = bind_window(b, new_window(IBV_MW_TYPE_1), 0, 8,
                       IBV_ACCESS_REMOTE_ATOMIC);
    RUN(a, ATOMIC_FETCH_AND_ADD, SUCCESS, .rkey = rkey, .operand = 3);
    EQUAL(b->buf[0], 3);
    RUN(a, RDMA_READ, REM_ACCESS_ERR, .rkey = rkey);
}

CASE(window_key_is_not_an_lkey)
{
    End *a = PAIR();
    uint32_t key = bind_window(a, new_window(IBV_MW_TYPE_1), 0, 8,
                               WINDOW_RIGHTS);

    RUN(a, RDMA_WRITE, LOC_PROT_ERR, .lkey = key);
}

CASE(type1_window_serves_its_pd_until_rebound)
{
    End *a = PAIR(), *binder = PAIR();
    struct ibv_mw *mw = new_window(IBV_MW_TYPE_1);
    uint64_t addr = (uintptr_t)binder->buf;
    uint32_t old = bind_window(binder, mw, 0, 8, WINDOW_RIGHTS), rkey;

    RUN(a, RDMA_READ, SUCCESS, .rkey = old, .remote = addr);
    rkey = bind_window(binder, mw, 0, 16, WINDOW_RIGHTS);
    RUN(a, RDMA_READ, SUCCESS, .rkey = rkey, .remote = addr + 8);
    RUN(a, RDMA_READ, REM_ACCESS_ERR, .rkey = old, .remote = addr);
    join(a, a->peer);
    rkey = bind_window(binder, mw, 0, 0, WINDOW_RIGHTS);
    RUN(a, RDMA_READ, REM_ACCESS_ERR, .rkey = rkey, .remote = addr);
    OK(ibv_dereg_mr(binder->mr));
}

CASE(type2_window_serves_only_its_qp)
{
    End *a = PAIR(), *other = PAIR();
    uint32_t rkey = bind_window(a->peer, new_window(IBV_MW_TYPE_2), 0, 8,
                                WINDOW_RIGHTS);

    RUN(other, RDMA_READ, REM_ACCESS_ERR, .rkey = rkey,
        .remote = a->remote.addr);
    RUN(a, RDMA_READ, SUCCESS, .rkey = rkey);
}

CASE(type2_window_can_be_zero_based)
{
    End *a = PAIR(), *b = a->peer;
    uint32_t rkey = bind_window(b, new_window(IBV_MW_TYPE_2), 1001, 5000,
                                WINDOW_RIGHTS | IBV_ACCESS_ZERO_BASED);

    check_bounds(a, rkey, 0, b->buf + 1001, 5000);
}

CASE(bad_binds_are_bind_errors)
{
    End *a = PAIR(.size = PAGE);
    struct ibv_mw *mw = new_window(IBV_MW_TYPE_2);
    struct ibv_mw_bind_info bad[] = {
        part_of(a, 1, PAGE, WINDOW_RIGHTS),
        { region(a->buf, 8, IBV_ACCESS_LOCAL_WRITE), (uintptr_t)a->buf, 8,
          IBV_ACCESS_REMOTE_READ },
        { region(a->buf, 8, IBV_ACCESS_MW_BIND), (uintptr_t)a->buf, 8,
          IBV_ACCESS_REMOTE_WRITE },
    };

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        post_bind(a, new_window(IBV_MW_TYPE_2), bad[i]);
        EXPECT(a, 0, MW_BIND_ERR);
        join(a, a->peer);
    }
    bind_window(a, mw, 0, 8, WINDOW_RIGHTS);
    post_bind(a, mw, part_of(a, 0, 8, WINDOW_RIGHTS));
    EXPECT(a, 0, MW_BIND_ERR);
}

CASE(region_with_a_window_cannot_be_deregistered)
{
    End *a = PAIR(), *b = a->peer;
    struct ibv_mw *mw = new_window(IBV_MW_TYPE_1);
    uint32_t rkey = bind_window(b, mw, 0, 8, WINDOW_RIGHTS);

    EQUAL(ibv_dereg_mr(b->mr), EBUSY);
    RUN(a, RDMA_READ, SUCCESS, .rkey = rkey);
    OK(ibv_dealloc_mw(mw));
    OK(ibv_dereg_mr(b->mr));
    RUN(a, RDMA_READ, REM_ACCESS_ERR, .rkey = rkey);
}

CASE(local_invalidation_frees_a_window)
{
    End *a = PAIR(), *b = a->peer;
    struct ibv_mw *mw = new_window(IBV_MW_TYPE_2);

    for (int round = 0; round < 2; round++) {
        uint32_t rkey = bind_window(b, mw, 0, 8, WINDOW_RIGHTS);

        RUN(a, RDMA_WRITE, SUCCESS, .rkey = rkey);
        EQUAL(RUN(b, LOCAL_INV, SUCCESS, .imm = rkey).opcode, IBV_WC_LOCAL_INV);
    }
    RUN(a, RDMA_WRITE, REM_ACCESS_ERR, .rkey = mw->rkey);
}

CASE(remote_invalidation_frees_a_window)
{
    End *a = PAIR(), *b = a->peer;
    uint32_t rkey = bind_window(b, new_window(IBV_MW_TYPE_2), 0, 8,
                                WINDOW_RIGHTS);
    struct ibv_wc wc;

    RECEIVE(b);
    RUN(a, SEND_WITH_INV, SUCCESS, .imm = rkey, .length = 3000);
    wc = EXPECT(b, 0, SUCCESS);
    EQUAL(wc.wc_flags & IBV_WC_WITH_INV, IBV_WC_WITH_INV);
    EQUAL(wc.invalidated_rkey, rkey);
    SAME(b->buf, noise(), 3000);
    RUN(a, RDMA_WRITE, REM_ACCESS_ERR, .rkey = rkey);
}

CASE(regions_and_type1_windows_cannot_be_invalidated)
{
    End *a = PAIR(.timeout = 10, .retry = 1), *b = a->peer;
    uint32_t keys[] = {
        b->mr->rkey,
        bind_window(b, new_window(IBV_MW_TYPE_1), 0, 8, WINDOW_RIGHTS),
    };

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        POST(b, LOCAL_INV, .imm = keys[i]);
        CHECK(next_wc(HERE, b->cq).status != IBV_WC_SUCCESS);
        join(a, b);
        RECEIVE(b);
        RUN(a, SEND_WITH_INV, RETRY_EXC_ERR, .imm = keys[i]);
        EXPECT(b, 0, MW_BIND_ERR);
        join(a, b);
        RUN(a, RDMA_READ, SUCCESS, .rkey = keys[i]);
    }
}

CASE(uc_binds_and_uses_windows)
{
    End *a = PAIR(.type = IBV_QPT_UC), *b = a->peer;
    uint32_t rkey = bind_window(b, new_window(IBV_MW_TYPE_2), 0, 8,
                                IBV_ACCESS_REMOTE_WRITE);

    RECEIVE(b);
    RUN(a, RDMA_WRITE_WITH_IMM, SUCCESS, .rkey = rkey);
    EXPECT(b, 0, SUCCESS);
    SAME(b->buf, noise(), 8);
}
