/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: a RoCEv2 NIC with FLUSH to persistent memory
 *
 * The files of this folder join the NIC in nic/ to QEMU, and decide nothing.
 * They run under the BQL, the lock of rxe-flush-thread.h, or both.
 */

#ifndef HW_RDMA_RXE_FLUSH_H
#define HW_RDMA_RXE_FLUSH_H

#include "hw/pci/pci_device.h"
#include "net/net.h"
#include "qapi/qapi-types-common.h"
#include "qom/object.h"

#include "hw/rdma/nic/nic.h"
#include "hw/rdma/rxe-flush-link.h"
#include "hw/rdma/rxe-flush-thread.h"
#include "hw/rdma/rxe-flush-trace.h"

#define TYPE_RXE_FLUSH_PCI "rxe-flush-pci"
OBJECT_DECLARE_SIMPLE_TYPE(RxfState, RXE_FLUSH_PCI)

#define RXF_MAX_EVENTFDS 32

typedef struct RxfDoorbell {
    uint32_t bar, offset, value;
} RxfDoorbell;

typedef struct RxfEventfd {
    RxfWaker waker;
    RxfDoorbell doorbell;
    int64_t rung_at;
} RxfEventfd;

typedef struct RxfIrqfd {
    bool routed;
    EventNotifier notifier;
    int virq;
} RxfIrqfd;

struct RxfState {
    PCIDevice parent_obj;

    /* Properties */
    NICConf conf;
    RxfConfig config;
    uint32_t min_timeout_ms;
    char *platform_name;
    char *limits;
    char *shuffle;
    RxfTrace *trace;
    RxfFaults faults;
    bool fault_link_down;
    OnOffAuto thread;

    /* rxe-flush-pci.c */
    struct RxfPmem *pmem;
    RxfNic *nic;
    MemoryRegion regs;
    MemoryRegion doorbells;
    MemoryRegion contexts;

    /* rxe-flush-dma.c */
    MemoryListener ram_listener;
    GArray *ram;
    RxfLock *remapping;         /* is held while the map changes */
    bool dma_needs_bql;

    /* rxe-flush-doorbell.c */
    RxfEventfd eventfds[RXF_MAX_EVENTFDS];
    unsigned num_eventfds;

    /* rxe-flush-irqfd.c */
    RxfIrqfd irqfds[RXF_NUM_VECTORS];

    /* rxe-flush-loop.c */
    QEMUBH *work_bh;
    QEMUBH *irq_bh;
    QEMUTimer *timer;
    QEMUTimer *call_back;       /* in lockstep, for the two bottom halves */
    Notifier end_of_pass;
    VMChangeStateEntry *vm_state;
    RxfThreadClient client;
    bool threaded;
    bool running;               /* as the VM has last told it */
    bool polling;               /* rxf_nic_poll_rings() may be needed */
    uint32_t requests;          /* that the thread knows of */
    bool work_scheduled;
    bool irq_scheduled;
    bool in_batch;              /* of the link's, whose end sees to both */
    bool received;              /* in this pass of the main loop */
    bool sending;
    bool bh_put_off;            /* until the send is over */

    /* rxe-flush-net.c */
    NICState *net;
    RxfLink *link;              /* if that is what the netdev is */
    unsigned tx_queued;         /* frames that the backend has yet to take */
    GQueue tx_held;             /* those of them that wait for the BQL */
    QEMUBH *tx_bh;
};

#endif
