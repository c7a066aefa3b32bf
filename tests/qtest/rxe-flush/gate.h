/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Holding, watching and failing the msync() calls of the QEMU under test
 */

#ifndef TESTS_QTEST_RXE_FLUSH_GATE_H
#define TESTS_QTEST_RXE_FLUSH_GATE_H

#include "machine.h"

typedef struct RxfGate {
    RxfVm *vm;
    int fd;
} RxfGate;

/* In place of rxf_vm_start(). Each msync() then waits at the gate. */
RxfGate *rxf_vm_start_gated(RxfVm *vm);
/* Lets every call through, so that QEMU can exit */
void rxf_gate_free(RxfGate *gate);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RxfGate, rxf_gate_free)

bool rxf_gate_has_call(RxfGate *gate);
/*
 * Waits for a call, which must be synchronous and for just the host pages that
 * hold this range of the file of rxf_vm_add_pmem()
 */
void rxf_gate_expect(RxfGate *gate, uint64_t offset, uint64_t len);
/* The call fails with @error, or is made if that is 0 */
void rxf_gate_release(RxfGate *gate, int error);

#endif
