/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Changing a region, which keeps its key
 */

#include "harness/pair.h"

#define HALF (BUF_SIZE / 2)

/* On a new connection, since one that fails is of no more use */
static void write_to(Pair *p, DrvMr mr, enum rxf_wc_status status)
{
    DrvWr wr;

    pair_connect(p, RXF_QPT_RC);
    wr = pair_wr(p, 1, RXF_WR_WRITE, 8);
    wr.addr = mr.addr;
    wr.rkey = mr.key;
    pair_do(p, wr, status);
}

static int change(Pair *p, DrvMr mr, uint8_t what, uint32_t pd, uint32_t access)
{
    return drv_modify_mr(p->b.drv, mr, what, pd, access, false);
}

static void test_memory(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvMr old = p->b.mr, new = { old.addr + HALF + 8, 16, old.key };
    uint64_t pages = drv_counter(p->b.drv, RXF_CNT_PAGES);

    assert_ok(change(p, new, RXF_CHANGE_MEMORY, 1, 0));
    assert_counter(&p->b, PAGES, pages - BUF_SIZE / DRV_PAGE_SIZE + 1);
    host_migrate(p->b.host);
    write_to(p, old, RXF_WC_REM_ACCESS_ERR);
    assert_untouched(&p->b);
    write_to(p, new, RXF_WC_SUCCESS);
    g_assert_cmphex(end_word(&p->b, HALF + 8), ==, end_word(&p->a, 0));

    new.length = 0;
    assert_ok(change(p, new, RXF_CHANGE_MEMORY, 0, 0));
    write_to(p, new, RXF_WC_REM_ACCESS_ERR);
}

static void test_rights_and_domain(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvMr mr = p->b.mr, ignored = { .key = mr.key };

    assert_ok(change(p, ignored, RXF_CHANGE_ACCESS, 1, RXF_ACCESS_LOCAL_WRITE));
    write_to(p, mr, RXF_WC_REM_ACCESS_ERR);
    assert_logged(&p->b, "lacks the REMOTE_WRITE right");
    assert_ok(change(p, ignored, RXF_CHANGE_ACCESS | RXF_CHANGE_PD, 1,
                     DRV_ACCESS_RW));
    write_to(p, mr, RXF_WC_REM_ACCESS_ERR);
    assert_logged(&p->b, "another protection domain");
    assert_ok(change(p, ignored, RXF_CHANGE_PD, 0, 0));
    write_to(p, mr, RXF_WC_SUCCESS);
}

static void test_failure_changes_nothing(void)
{
    const uint8_t all = RXF_CHANGE_MEMORY | RXF_CHANGE_PD | RXF_CHANGE_ACCESS;
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    DrvMr mr = p->b.mr, in_ram = { mr.addr, 8, p->b.pmem.key };
    uint64_t pages = drv_counter(p->b.drv, RXF_CNT_PAGES);

    g_assert_cmpint(change(p, mr, all, 1, RXF_ACCESS_REMOTE_WRITE), ==,
                    RXF_ERR_INVALID);
    g_assert_cmpint(change(p, mr, all + 1, 1, 0), ==, RXF_ERR_INVALID);
    g_assert_cmpint(change(p, mr, RXF_CHANGE_ACCESS, 0, RXF_ACCESS_ZERO_BASED),
                    ==, RXF_ERR_INVALID);
    g_assert_cmpint(change(p, mr, RXF_CHANGE_ACCESS, 0, DRV_ACCESS_FLUSH), ==,
                    RXF_ERR_NOT_PERSISTENT);
    g_assert_cmpint(change(p, in_ram, RXF_CHANGE_MEMORY, 0, 0), ==,
                    RXF_ERR_NOT_PERSISTENT);
    assert_counter(&p->b, PAGES, pages);
    write_to(p, mr, RXF_WC_SUCCESS);
    pair_do(p, pair_flush(p, 2, 0, PMEM_SIZE), RXF_WC_SUCCESS);
}

static void test_windows(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    struct rxf_key_attr attr = { .type = RXF_KEY_WINDOW_1 };
    DrvMr window = { 0 };

    assert_ok(drv_create_key(p->a.drv, attr, &window.key));
    g_assert_cmpint(drv_modify_mr(p->a.drv, window, RXF_CHANGE_PD, 1, 0, false),
                    ==, RXF_ERR_INVALID);
    pair_do(p, (DrvWr) { .opcode = RXF_WR_BIND_MW, .rkey = window.key,
                         .mr_key = p->a.mr.key, .addr = p->a.mr.addr,
                         .length = 8 }, RXF_WC_SUCCESS);
    g_assert_cmpint(drv_modify_mr(p->a.drv, p->a.mr, RXF_CHANGE_PD, 1, 0,
                                  false), ==, RXF_ERR_BUSY);
}

static void test_on_demand(void)
{
    g_autoptr(Pair) p = pair_new(RXF_QPT_RC);
    uint64_t entry = p->b.mr.addr | RXF_PAGE_READ | RXF_PAGE_WRITE;
    DrvFault fault;

    /* The second time, it forgets the page that it was given */
    for (int id = 0; id < 2; id++) {
        assert_ok(drv_modify_mr(p->b.drv, p->b.mr, RXF_CHANGE_MEMORY, 0, 0,
                                true));
        drv_post_send(p->a.qp, pair_wr(p, id, RXF_WR_WRITE, 8));
        assert_no_cqe(p->a.cq);
        g_assert_true(drv_next_fault(p->b.drv, &fault));
        g_assert_cmphex(fault.key, ==, p->b.mr.key);
        assert_ok(drv_map_pages(p->b.drv, fault.key, 0, &entry, 1));
        drv_end_fault(p->b.drv, &fault, false);
        drv_expect(p->a.cq, id, RXF_WC_SUCCESS);
    }
    assert_ok(change(p, p->b.mr, RXF_CHANGE_MEMORY, 0, 0));
    pair_do(p, pair_wr(p, 2, RXF_WR_WRITE, BUF_SIZE), RXF_WC_SUCCESS);
    assert_counter(&p->b, PAGE_FAULTS, 2);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/reregister/memory", test_memory);
    g_test_add_func("/reregister/rights-and-domain", test_rights_and_domain);
    g_test_add_func("/reregister/failure-changes-nothing",
                    test_failure_changes_nothing);
    g_test_add_func("/reregister/windows", test_windows);
    g_test_add_func("/reregister/on-demand", test_on_demand);
    return g_test_run();
}
