/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: a RoCEv2 NIC with FLUSH to persistent memory
 *
 * This is the PCI Express shell around the engine in roce/. All of it runs
 * under the BQL.
 */

#ifndef HW_RDMA_RXE_FLUSH_H
#define HW_RDMA_RXE_FLUSH_H

#include "hw/pci/pci_device.h"
#include "net/net.h"
#include "qom/object.h"

#include "roce/fault.h"

#define TYPE_RXE_FLUSH_PCI "rxe-flush-pci"
OBJECT_DECLARE_SIMPLE_TYPE(RxfState, RXE_FLUSH_PCI)

/* What makes a write durable, besides FLUSH and a CPU's write-back */
typedef enum RxfPlatform {
    RXF_PLATFORM_STRICT,        /* nothing */
    RXF_PLATFORM_DDIO_OFF,      /* a READ on the same QP */
    RXF_PLATFORM_EADR,          /* being visible */
    RXF_NUM_PLATFORMS,
} RxfPlatform;

/* Where an armed power failure can strike */
typedef enum RxfPointKind {
    RXF_POINT_WRITE,
    RXF_POINT_FLUSH,
    RXF_NUM_POINT_KINDS,
} RxfPointKind;

typedef struct RxfRingRegs {
    uint64_t base;
    uint32_t log_slots;
} RxfRingRegs;

struct RxfState {
    PCIDevice parent_obj;

    /* Properties */
    NICConf conf;
    bool flush;
    uint32_t min_timeout_ms;
    char *platform_name;
    RxfPlatform platform;
    uint64_t unflushed_limit;
    bool only_flush_persists;
    bool mirror_loopback;
    RoceFaults faults;
    bool fault_link_down;

    MemoryRegion regs;
    MemoryRegion doorbells;

    /* What the guest has set */
    MACAddr mac;
    uint32_t mtu;
    uint32_t rx_mode;
    RxfRingRegs rings[RXF_NUM_PORT_RINGS];
    bool net_armed;

    RoceDevice *roce;
    QEMUBH *work_bh;
    bool work_scheduled;
    bool received;              /* in this pass of the main loop */
    Notifier end_of_pass;
    QEMUTimer *timer;
    VMChangeStateEntry *vm_state;
    QEMUBH *irq_bh;
    uint32_t irqs;              /* vectors that irq_bh is to raise */

    NICState *nic;
    bool sending;
    bool bh_put_off;            /* until the send is over */
    unsigned tx_queued;         /* frames that the backend has yet to take */
    bool tx_waiting;            /* the transmit ring may not be empty */
    uint8_t tx_frame[RXF_MAX_MTU + RXF_FRAME_OVERHEAD];
};

/* rxe-flush-pci.c */
void rxf_reset(RxfState *s);

/* rxe-flush-mmio.c */
extern const MemoryRegionOps rxf_reg_ops;
extern const MemoryRegionOps rxf_doorbell_ops;

/* rxe-flush-engine.c */
void rxf_engine_init(RxfState *s);
void rxf_engine_cleanup(RxfState *s);
void rxf_work(void *opaque);
void rxf_schedule(void *opaque);
void rxf_resume(RxfState *s);
void rxf_interrupt(void *opaque, enum rxf_vector vector);
void rxf_guest_error(RxfState *s, const char *fmt, ...) G_GNUC_PRINTF(2, 3);

/* rxe-flush-net.c */
void rxf_net_init(RxfState *s);
void rxf_net_cleanup(RxfState *s);
bool rxf_net_link_up(RxfState *s);
void rxf_net_update_port(RxfState *s);
bool rxf_net_send(void *opaque, const uint8_t *frame, size_t len);
void rxf_net_transmit(RxfState *s);

/* rxe-flush-dma.c: these are the RoceOps of the same names */
bool rxf_dma_read(void *opaque, uint64_t addr, void *buf, size_t len);
bool rxf_dma_write(void *opaque, uint64_t addr, const void *buf, size_t len,
                   const RoceOrigin *origin);
bool rxf_dma_atomic(void *opaque, uint64_t addr, RoceAtomic *atomic,
                    const RoceOrigin *origin);
bool rxf_can_persist(void *opaque, uint64_t addr, uint64_t len);
bool rxf_persist_range(void *opaque, uint64_t addr, uint64_t len);

/* rxe-flush-power.c */
void rxf_power_class_init(ObjectClass *klass);
void rxf_power_init(RxfState *s);
void rxf_power_cleanup(RxfState *s);
void rxf_power_pass_point(RxfPointKind kind);
int64_t rxf_power_linger_ns(void);

/* rxe-flush-monitor.c */
void rxf_monitor_class_init(ObjectClass *klass);
bool rxf_check_realized(Object *obj, Error **errp);
void rxf_add_result(ObjectClass *klass, const char *name,
                    ObjectPropertyAccessor *get, const char *help);
void rxf_visit_result(Visitor *v, const char *name, QObject *result,
                      Error **errp);

/* rxe-flush-migrate.c */
extern const VMStateDescription rxf_vmstate;

#endif
