/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * QTests for rxe-flush-pci. They and their helpers are in rxe-flush/.
 */

#include "qemu/osdep.h"

#include "rxe-flush/tests.h"

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    rxf_add_example_tests();
    rxf_add_pci_tests();
    rxf_add_interrupt_tests();
    rxf_add_ethernet_tests();
    rxf_add_rdma_tests();
    rxf_add_pmem_tests();
    rxf_add_power_tests();
    rxf_add_fault_tests();
    rxf_add_monitor_tests();
    rxf_add_thread_tests();
    rxf_add_migrate_tests();
    rxf_add_old_stream_tests();
    rxf_add_abuse_admin_tests();
    rxf_add_abuse_ring_tests();
    rxf_add_abuse_dma_tests();
    return g_test_run();
}
