/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A QEMU with rxe-flush NICs and no guest. See docs/qtest.md.
 */

#ifndef TESTS_QTEST_RXE_FLUSH_MACHINE_H
#define TESTS_QTEST_RXE_FLUSH_MACHINE_H

#include "libqos/pci.h"
#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "qemu/units.h"
#include "tests/lib/driver.h"

#define RXF_RAM_SIZE    (128 * MiB)
/* The first NVDIMM. Others follow it with no gap. */
#define RXF_PMEM_BASE   (4 * GiB)
#define RXF_PMEM_SIZE   (16 * MiB)
/* Neither RAM nor a device is here */
#define RXF_NOWHERE     (64 * GiB)

typedef struct RxfVm {
    QTestState *qts;
    QPCIBus *bus;
    const char *machine;        /* "pc", whose slots take hot plug */
    GString *args;
    GPtrArray *nics;
    char *dir;                  /* deleted with all that is in it */
    unsigned num_nvdimms;
    uint64_t next_free;
} RxfVm;

typedef struct RxfNic {
    RxfVm *vm;
    unsigned slot;
    char id[8];
    QPCIDevice *pdev;
    QPCIBar regs;
    QPCIBar doorbells;
    QPCIBar contexts;
    uint64_t messages;          /* where MSI-X writes go, a word per vector */
    Drv drv;
} RxfNic;

/* Describe the machine, then start it */
RxfVm *rxf_vm_new(void);
void rxf_vm_add_args(RxfVm *vm, const char *fmt, ...) G_GNUC_PRINTF(2, 3);
/* @props is like "flush=off,netdev=n", or empty */
RxfNic *rxf_vm_add_nic(RxfVm *vm, const char *props);
/* Two NICs on one hub */
void rxf_vm_add_hub(RxfVm *vm, RxfNic **a, RxfNic **b);
/* @backend is like "memory-backend-ram". Returns the NVDIMM's address. */
uint64_t rxf_vm_add_nvdimm(RxfVm *vm, const char *backend);
/* An NVDIMM on the shared file rxf_vm_path(vm, "pmem") */
uint64_t rxf_vm_add_pmem(RxfVm *vm);
/* Starts QEMU, in place of any earlier one, and a driver on each NIC */
void rxf_vm_start(RxfVm *vm);
/* Fails unless QEMU exits with status 0 */
void rxf_vm_free(RxfVm *vm);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RxfVm, rxf_vm_free)
/* All of the above, for one NIC and one NVDIMM */
RxfVm *rxf_vm_start_simple(const char *props, RxfNic **nic);

/* Migrates to the file rxf_vm_path(vm, "stream") */
void rxf_vm_save(RxfVm *vm);
/* Replaces QEMU by one that loads that file. The drivers carry on. */
bool rxf_vm_load(RxfVm *vm);

char *rxf_vm_path(RxfVm *vm, const char *name);
/* Zeroed, contiguous and page-aligned guest RAM */
uint64_t rxf_alloc(RxfVm *vm, size_t len);
/* A pattern that depends on @seed, with no zero byte. Seed 0 is all zeros. */
void rxf_fill(RxfVm *vm, uint64_t addr, size_t len, uint8_t seed);
bool rxf_holds(RxfVm *vm, uint64_t addr, size_t len, uint8_t seed);
/* Fails unless a -d guest_errors line matches the glob pattern */
void rxf_assert_logged(RxfVm *vm, const char *fmt, ...) G_GNUC_PRINTF(2, 3);

/* Lets bottom halves run, before a check that something has not happened */
void rxf_settle(RxfVm *vm);
/* The virtual clock moves only here */
void rxf_advance(RxfVm *vm, int64_t ns);
/* A short sleep. False once the test has run for far too long. */
bool rxf_keep_waiting(void);

#define RXF_WAIT_FOR(condition)                         \
    do {                                                \
        while (!(condition)) {                          \
            if (!rxf_keep_waiting()) {                  \
                g_error("never true: %s", #condition);  \
            }                                           \
        }                                               \
    } while (0)

/* Sets up PCI and MSI-X, then starts the driver */
void rxf_nic_open(RxfNic *nic);
/* After a write to RXF_REG_RESET, this is all it takes */
void rxf_nic_start_driver(RxfNic *nic);
void rxf_nic_unplug(RxfNic *nic);
void rxf_nic_plug(RxfNic *nic);
uint32_t rxf_read_reg(RxfNic *nic, uint32_t reg);
void rxf_write_reg(RxfNic *nic, uint32_t reg, uint32_t value);
void rxf_doorbell(RxfNic *nic, uint32_t doorbell, uint32_t value);
void rxf_set_link(RxfNic *nic, bool up);
/* Programs and unmasks a vector */
void rxf_aim_vector(RxfNic *nic, enum rxf_vector vector, uint64_t addr,
                    uint32_t data);
/* Whether the vector has fired since the last call */
bool rxf_take_interrupt(RxfNic *nic, enum rxf_vector vector);
/* Waits for the next event of the type's queue, which must be this one */
void rxf_expect_event(RxfNic *nic, enum rxf_event_type type, uint32_t handle);
/* Fails if the device holds any object or page */
void rxf_assert_empty(RxfNic *nic);

#endif
