/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: which code last stored to some bytes of pmem
 */

#ifndef HW_RDMA_RXE_FLUSH_STORES_H
#define HW_RDMA_RXE_FLUSH_STORES_H

/* In the CPU's thread, before the store */
void rxf_stores_note(CPUState *cpu, uint64_t offset, uint64_t len);
void rxf_stores_class_init(ObjectClass *klass);

#endif
