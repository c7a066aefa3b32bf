/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Each file of tests adds its own
 */

#ifndef TESTS_QTEST_RXE_FLUSH_TESTS_H
#define TESTS_QTEST_RXE_FLUSH_TESTS_H

void rxf_add_abuse_admin_tests(void);
void rxf_add_abuse_dma_tests(void);
void rxf_add_abuse_ring_tests(void);
void rxf_add_ethernet_tests(void);
void rxf_add_example_tests(void);
void rxf_add_fault_tests(void);
void rxf_add_interrupt_tests(void);
void rxf_add_migrate_tests(void);
void rxf_add_old_stream_tests(void);
void rxf_add_pci_tests(void);
void rxf_add_pmem_tests(void);
void rxf_add_power_tests(void);
void rxf_add_rdma_tests(void);
void rxf_add_monitor_tests(void);
void rxf_add_thread_tests(void);

#endif
