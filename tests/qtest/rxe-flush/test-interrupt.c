/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * MSI-X and the event queues
 */

#include "qemu/osdep.h"
#include "hw/pci/pci_regs.h"

#include "pair.h"
#include "tests.h"

static void assert_no_event(RxfNic *nic, enum rxf_port_ring eq)
{
    struct rxf_event event;

    rxf_settle(nic->vm);
    g_assert_false(drv_next_event(&nic->drv, eq, &event));
}

static void test_completion(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pair(nic, nic);
    DrvQueue *cq = pair.requester->send_cq;

    rxf_write(&pair, 0, 8, 1);
    drv_arm_cq(cq, false);
    g_assert_false(rxf_take_interrupt(nic, RXF_VECTOR_COMPLETION));

    rxf_write(&pair, 0, 8, 2);
    RXF_WAIT_FOR(rxf_take_interrupt(nic, RXF_VECTOR_COMPLETION));
    rxf_expect_event(nic, RXF_EVENT_COMPLETION, cq->handle);

    rxf_write(&pair, 0, 8, 3);
    assert_no_event(nic, RXF_RING_COMPLETION_EQ);
    for (int vector = 0; vector < RXF_NUM_VECTORS; vector++) {
        g_assert_false(rxf_take_interrupt(nic, vector));
    }
}

static void test_solicited(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pair(nic, nic);
    DrvQueue *cq = pair.responder->recv_cq;
    DrvWr send = rxf_wr(&pair, RXF_WR_SEND, 0, 8);

    for (int i = 0; i < 3; i++) {
        drv_post_recv(pair.responder, i, drv_sge(pair.remote, 0, 8));
    }
    drv_arm_cq(cq, true);
    rxf_run(&pair, send, RXF_WC_SUCCESS);
    assert_no_event(nic, RXF_RING_COMPLETION_EQ);

    send.flags = RXF_SEND_SOLICITED;
    rxf_run(&pair, send, RXF_WC_SUCCESS);
    rxf_expect_event(nic, RXF_EVENT_COMPLETION, cq->handle);

    /* An error counts as solicited */
    drv_arm_cq(cq, true);
    g_assert_cmpint(drv_set_state(pair.responder, RXF_QPS_ERR), ==, RXF_OK);
    rxf_expect_event(nic, RXF_EVENT_COMPLETION, cq->handle);
}

static void mask_vector(RxfNic *nic, enum rxf_vector vector, bool masked)
{
    qpci_io_writel(nic->pdev, nic->pdev->msix_table_bar,
                   vector * PCI_MSIX_ENTRY_SIZE + PCI_MSIX_ENTRY_VECTOR_CTRL,
                   masked);
}

static void test_masked(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);

    mask_vector(nic, RXF_VECTOR_ASYNC, true);
    rxf_set_link(nic, false);
    RXF_WAIT_FOR(qpci_msix_pending(nic->pdev, RXF_VECTOR_ASYNC));
    g_assert_false(rxf_take_interrupt(nic, RXF_VECTOR_ASYNC));
    mask_vector(nic, RXF_VECTOR_ASYNC, false);
    RXF_WAIT_FOR(rxf_take_interrupt(nic, RXF_VECTOR_ASYNC));
    rxf_expect_event(nic, RXF_EVENT_LINK_CHANGE, 0);

    qpci_msix_disable(nic->pdev);
    rxf_set_link(nic, true);
    rxf_expect_event(nic, RXF_EVENT_LINK_CHANGE, 0);
    g_assert_false(rxf_take_interrupt(nic, RXF_VECTOR_ASYNC));
}

/* Events wait for a slot, in order, and go away with their object */
static void test_full_queue(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    Drv *drv = &nic->drv;
    uint32_t cqs[4];

    drv_start_port_ring(drv, RXF_RING_COMPLETION_EQ, 1);
    for (int i = 0; i < ARRAY_SIZE(cqs); i++) {
        RxfPair pair = rxf_pair(nic, nic);

        cqs[i] = pair.requester->send_cq->handle;
        drv_arm_cq(pair.requester->send_cq, false);
        rxf_write(&pair, 0, 8, 1);
        g_assert_cmpint(drv_command_on(drv, RXF_CMD_DESTROY_QP,
                                       pair.requester->qpn), ==, RXF_OK);
    }
    g_assert_cmpint(drv_command_on(drv, RXF_CMD_DESTROY_CQ, cqs[2]), ==,
                    RXF_OK);
    for (int i = 0; i < ARRAY_SIZE(cqs); i++) {
        if (i != 2) {
            RXF_WAIT_FOR(rxf_take_interrupt(nic, RXF_VECTOR_COMPLETION));
            rxf_expect_event(nic, RXF_EVENT_COMPLETION, cqs[i]);
        }
    }
    assert_no_event(nic, RXF_RING_COMPLETION_EQ);
}

static void test_access_error(void)
{
    RxfNic *nic;
    g_autoptr(RxfVm) vm = rxf_vm_start_simple("", &nic);
    RxfPair pair = rxf_pair(nic, nic);

    rxf_run(&pair, rxf_wr(&pair, RXF_WR_WRITE, RXF_BUFFER_SIZE - 7, 8),
            RXF_WC_REM_ACCESS_ERR);
    RXF_WAIT_FOR(rxf_take_interrupt(nic, RXF_VECTOR_ASYNC));
    rxf_expect_event(nic, RXF_EVENT_QP_ACCESS_ERR, pair.responder->qpn);
    assert_no_event(nic, RXF_RING_ASYNC_EQ);
}

void rxf_add_interrupt_tests(void)
{
    qtest_add_func("rxe-flush/interrupt/completion", test_completion);
    qtest_add_func("rxe-flush/interrupt/solicited", test_solicited);
    qtest_add_func("rxe-flush/interrupt/masked", test_masked);
    qtest_add_func("rxe-flush/interrupt/full-queue", test_full_queue);
    qtest_add_func("rxe-flush/interrupt/access-error", test_access_error);
}
