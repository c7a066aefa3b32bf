/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The example in docs/qtest.md
 */

#include "qemu/osdep.h"

#include "gate.h"
#include "pair.h"
#include "tests.h"

static void test_flush_waits_for_sync(void)
{
    g_autoptr(RxfVm) vm = rxf_vm_new();
    g_autoptr(RxfGate) gate = NULL;
    RxfNic *nic = rxf_vm_add_nic(vm, "");
    RxfPair pair;

    rxf_vm_add_pmem(vm);
    gate = rxf_vm_start_gated(vm);
    pair = rxf_pmem_pair(nic, nic);

    rxf_write(&pair, 8192, 100, 1);
    drv_post_send(pair.requester, rxf_flush_wr(&pair, 8192, 100));
    rxf_gate_expect(gate, 8192, 100);
    rxf_assert_no_completion(pair.requester);

    rxf_gate_release(gate, 0);
    drv_expect(pair.requester->send_cq, RXF_WR_FLUSH, RXF_WC_SUCCESS);
}

void rxf_add_example_tests(void)
{
    qtest_add_func("rxe-flush/example", test_flush_waits_for_sync);
}
