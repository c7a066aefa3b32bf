/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The NIC in its own thread, where a doorbell is not seen to at once
 */

#include "qemu/osdep.h"
#include "hw/pci/pci_regs.h"

#include "monitor.h"
#include "pair.h"
#include "tests.h"

/* The thread may take any of them before the test's next access, or after */
#define ROUNDS      30
/* More than can have an eventfd */
#define NUM_QPS     40

/* From its second on, a QP's doorbells go to an eventfd */
static RxfPair rung_pair(RxfNic *nic)
{
    RxfPair pair = rxf_pair(nic, nic);

    rxf_write(&pair, 0, 8, 1);
    return pair;
}

static void post_write(RxfPair *pair, uint64_t id)
{
    DrvWr wr = rxf_wr(pair, RXF_WR_WRITE, 0, 8);

    wr.id = id;
    wr.flags |= RXF_SEND_SIGNALED;
    g_assert_true(drv_queue_send(pair->requester, &wr));
    if (!drv_ring_is_busy(&pair->requester->sq)) {
        drv_ring_qp(pair->requester);
    }
}

static void test_many_qps(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("thread=on", &nic);
    RxfPair pairs[NUM_QPS];

    for (int i = 0; i < NUM_QPS; i++) {
        pairs[i] = rung_pair(nic);
    }
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < NUM_QPS; i++) {
            post_write(&pairs[i], round);
        }
        for (int i = 0; i < NUM_QPS; i++) {
            drv_expect(pairs[i].requester->send_cq, round, RXF_WC_SUCCESS);
        }
    }
}

static void test_command_does_not_overtake(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("thread=on", &nic);

    for (int round = 0; round < ROUNDS; round++) {
        RxfPair pair = rung_pair(nic);

        post_write(&pair, round);
        g_assert_cmpint(drv_set_state(pair.responder, RXF_QPS_ERR), ==, RXF_OK);
        drv_expect(pair.requester->send_cq, round, RXF_WC_SUCCESS);
    }
}

/* It takes the eventfds away, and the next doorbell brings one back */
static void test_config_write_loses_no_doorbell(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("thread=on", &nic);
    RxfPair pair = rung_pair(nic);

    for (int round = 0; round < ROUNDS; round++) {
        post_write(&pair, round);
        if (round % 2 == 0) {
            qpci_config_writeb(nic->pdev, PCI_CACHE_LINE_SIZE, 16);
        }
        drv_expect(pair.requester->send_cq, round, RXF_WC_SUCCESS);
    }
}

/* Neither an eventfd nor the polling of a ring is saved */
static void test_migration(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("thread=on", &nic);
    RxfPair pair = rung_pair(nic);

    post_write(&pair, 2);
    rxf_vm_save(vm);
    g_assert_false(drv_ring_is_busy(&pair.requester->sq));
    g_assert_true(rxf_vm_load(vm));
    drv_expect(pair.requester->send_cq, 2, RXF_WC_SUCCESS);
    rxf_write(&pair, 0, RXF_BUFFER_SIZE, 3);
}

static void test_interrupt(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("thread=on", &nic);
    RxfPair pair = rung_pair(nic);
    DrvQueue *cq = pair.requester->send_cq;

    for (int round = 0; round < ROUNDS; round++) {
        drv_arm_cq(cq, false);
        post_write(&pair, round);
        RXF_WAIT_FOR(rxf_take_interrupt(nic, RXF_VECTOR_COMPLETION));
        rxf_expect_event(nic, RXF_EVENT_COMPLETION, cq->handle);
        drv_expect(cq, round, RXF_WC_SUCCESS);
    }
}

/* The sync is another thread's, which only the main loop can start */
static void test_flush(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("thread=on", &nic);
    RxfPair pair = rxf_pmem_pair(nic, nic);

    for (int round = 1; round <= 3; round++) {
        rxf_write(&pair, 0, 64, round);
        rxf_assert_unflushed(nic, 64);
        rxf_run(&pair, rxf_flush_wr(&pair, 0, 64), RXF_WC_SUCCESS);
        rxf_assert_unflushed(nic, 0);
    }
}

/* QEMU would take its big lock to refuse these, while another holds it */
static void test_dma_outside_ram(void)
{
    const uint64_t targets[] = { 4 * GiB - DRV_PAGE_SIZE, RXF_NOWHERE };
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("thread=on", &nic);

    for (int i = 0; i < ARRAY_SIZE(targets); i++) {
        RxfPair pair = rung_pair(nic);

        pair.remote = drv_reg_mr(&nic->drv, 0, targets[i], 8, DRV_ACCESS_RW);
        post_write(&pair, 2);
        drv_expect(pair.requester->send_cq, 2, RXF_WC_REM_OP_ERR);
    }
}

static void test_unplug(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("thread=on", &nic);
    RxfPair pair = rung_pair(nic);

    drv_post_send(pair.requester,
                  rxf_wr(&pair, RXF_WR_WRITE, 0, RXF_BUFFER_SIZE));
    rxf_nic_unplug(nic);
    rxf_nic_plug(nic);
    rxf_assert_works(nic);
}

void rxf_add_thread_tests(void)
{
    qtest_add_func("rxe-flush/thread/many-qps", test_many_qps);
    qtest_add_func("rxe-flush/thread/command-does-not-overtake",
                   test_command_does_not_overtake);
    qtest_add_func("rxe-flush/thread/config-write-loses-no-doorbell",
                   test_config_write_loses_no_doorbell);
    qtest_add_func("rxe-flush/thread/migration", test_migration);
    qtest_add_func("rxe-flush/thread/interrupt", test_interrupt);
    qtest_add_func("rxe-flush/thread/flush", test_flush);
    qtest_add_func("rxe-flush/thread/dma-outside-ram", test_dma_outside_ram);
    qtest_add_func("rxe-flush/thread/unplug", test_unplug);
}
