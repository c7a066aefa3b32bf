/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A small driver for tests, over nothing but the ABI and glib
 *
 * Numbers are in host order, except inside the ABI's own structures and in
 * what drv_poll() returns. A function with no status to return asserts that
 * the device agreed.
 */

#ifndef TESTS_LIB_DRIVER_H
#define TESTS_LIB_DRIVER_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "hw/rdma/rxe-flush-abi.h"

#define DRV_PAGE_SIZE   (1u << RXF_PAGE_SHIFT)
#define DRV_MAX_SGE     40      /* more than the device takes */
#define DRV_QKEY        0x11223344
#define DRV_GRH_LEN     40
#define DRV_ACCESS_RW   (RXF_ACCESS_LOCAL_WRITE | RXF_ACCESS_REMOTE_WRITE | \
                         RXF_ACCESS_REMOTE_READ | RXF_ACCESS_REMOTE_ATOMIC)
#define DRV_ACCESS_FLUSH (RXF_ACCESS_FLUSH_GLOBAL | RXF_ACCESS_FLUSH_PERSISTENT)

typedef struct DrvBus {
    void (*read)(void *opaque, uint64_t addr, void *buf, size_t len);
    void (*write)(void *opaque, uint64_t addr, const void *buf, size_t len);
    /* Contiguous and page-aligned; the driver never gives it back */
    uint64_t (*alloc)(void *opaque, size_t len);
    void (*write_reg)(void *opaque, uint32_t reg, uint32_t value);
    void (*doorbell)(void *opaque, uint32_t doorbell, uint32_t value);
    void (*write_context)(void *opaque, uint32_t offset, uint32_t value);
    /* Lets the device work a little. False gives up the wait. */
    bool (*wait)(void *opaque);
} DrvBus;

typedef struct Drv Drv;

typedef struct DrvRing {
    Drv *drv;
    uint64_t base;
    uint8_t log_slots;
    uint8_t log_slot_size;
    uint32_t index;             /* the one that the driver owns */
} DrvRing;

struct Drv {
    const DrvBus *bus;
    void *opaque;
    DrvRing rings[RXF_NUM_PORT_RINGS];
    uint64_t page_list;
    GPtrArray *objects;
    /* For drv_av(); the caller fills them in */
    uint8_t mac[6];
    uint8_t gid[16];
};

/* A CQ or an SRQ */
typedef struct DrvQueue {
    uint32_t handle;
    DrvRing ring;
    uint16_t context;           /* a CQ is armed through that page, if any */
} DrvQueue;

/* Zero gives a default: RC, 2^6 slots, room for 32 SGEs, a CQ of its own */
typedef struct DrvQpInit {
    enum rxf_qp_type type;
    uint32_t pd;
    DrvQueue *send_cq;
    DrvQueue *recv_cq;          /* default: send_cq */
    DrvQueue *srq;
    uint8_t log_slots;
    uint8_t log_slot_size;
    bool signal_all;
    bool privileged;
    uint16_t context;
    uint32_t xrcd;
} DrvQpInit;

typedef struct DrvQp {
    Drv *drv;
    uint32_t qpn;
    enum rxf_qp_type type;
    uint16_t context;           /* it is rung through that page, if any */
    DrvQueue *send_cq;
    DrvQueue *recv_cq;
    DrvRing sq;
    DrvRing rq;
} DrvQp;

/* A region whose IOVA is its bus address */
typedef struct DrvMr {
    uint64_t addr;
    uint64_t length;
    uint32_t key;
} DrvMr;

typedef struct DrvSge {
    uint64_t addr;
    uint32_t length;
    uint32_t key;
} DrvSge;

/* A send or receive request. Each opcode reads the fields that it needs. */
typedef struct DrvWr {
    uint64_t id;
    uint32_t opcode;
    uint32_t flags;
    DrvSge sge;                 /* used if it has a length and sgl is NULL */
    const DrvSge *sgl;
    uint32_t num_sge;
    const void *data;           /* inline data, of length bytes */
    uint64_t length;            /* also of a FLUSH, a bind or a fast region */
    uint64_t addr;              /* remote, or of what is bound or registered */
    uint32_t rkey;              /* also the key to invalidate, bind, register */
    uint32_t imm;
    uint64_t value;             /* to add, to swap in or to write atomically */
    uint64_t compare;
    uint8_t placement;
    uint8_t level;
    uint32_t ah, qpn, qkey;     /* UD; ah is nonzero */
    uint32_t srq;               /* XRC */
    uint32_t access;
    uint32_t mr_key, new_rkey;  /* BIND_MW */
    uint64_t page_list;         /* FAST_REG */
    uint32_t num_pages, page_shift, offset;
} DrvWr;

/* driver.c */
/* Starts the admin queue and both event queues */
void drv_init(Drv *drv, const DrvBus *bus, void *opaque);
/* Frees the host memory of every queue and QP; the device is not told */
void drv_cleanup(Drv *drv);
void drv_start_port_ring(Drv *drv, enum rxf_port_ring ring, unsigned log_slots);

void drv_ring_init(Drv *drv, DrvRing *ring, unsigned log_slots,
                   unsigned log_slot_size);
size_t drv_ring_size(const DrvRing *ring);
uint64_t drv_ring_slot(const DrvRing *ring, uint32_t index);
uint32_t drv_ring_producer(const DrvRing *ring);
uint32_t drv_ring_consumer(const DrvRing *ring);
bool drv_ring_is_busy(const DrvRing *ring);
/* False: the ring is full, or empty */
bool drv_ring_push(DrvRing *ring, const void *entry, size_t len);
bool drv_ring_pop(DrvRing *ring, void *entry, size_t len);

/* Through @context's page, or with zero the kernel's */
void drv_doorbell(Drv *drv, uint16_t context, uint32_t doorbell,
                  uint32_t value);
/* Returns the status, and leaves the result in @cmd */
int drv_command(Drv *drv, struct rxf_command *cmd);
int drv_command_on(Drv *drv, enum rxf_command_opcode opcode, uint32_t handle);
/* Both append to the staging list at @first, and return its new length */
uint32_t drv_stage(Drv *drv, uint32_t first, const uint64_t *pages,
                   uint32_t count);
uint32_t drv_stage_range(Drv *drv, uint32_t first, uint64_t addr, uint64_t len);
struct rxf_device_attr drv_query_device(Drv *drv);
uint64_t drv_counter(Drv *drv, enum rxf_counter counter);
bool drv_next_event(Drv *drv, enum rxf_port_ring eq, struct rxf_event *event);

/* Its numbers are in host order */
void drv_note(Drv *drv, uint32_t handle, struct rxf_note note);

/* verbs.c */
DrvQueue *drv_create_cq(Drv *drv, unsigned log_slots);
DrvQueue *drv_create_cq_ex(Drv *drv, unsigned log_slots, uint8_t flags,
                           uint16_t context);
int drv_moderate_cq(DrvQueue *cq, uint16_t count, uint16_t period_us);
int drv_resize_cq(DrvQueue *cq, unsigned log_slots);
void drv_arm_cq(DrvQueue *cq, bool solicited_only);
DrvQueue *drv_create_srq(Drv *drv, uint32_t pd, unsigned log_slots);
DrvQueue *drv_create_xrc_srq(Drv *drv, uint32_t pd, unsigned log_slots,
                             uint32_t xrcd, DrvQueue *cq);
int drv_resize_srq(DrvQueue *srq, unsigned log_slots);
int drv_arm_srq(DrvQueue *srq, uint32_t limit);

DrvQp *drv_create_qp(Drv *drv, DrvQpInit init);
int drv_modify_qp(DrvQp *qp, struct rxf_qp_attr attr);
int drv_set_state(DrvQp *qp, enum rxf_qp_state state);
struct rxf_qp_attr drv_query_qp(DrvQp *qp);
/* Untagged, from one driver's mac and gid to another's */
struct rxf_av drv_av(const Drv *from, const Drv *to);
/* Every right, MTU 1024, PSN 0, 7 retries of 67 ms, and endless RNR retries */
struct rxf_qp_attr drv_default_attr(struct rxf_av av, uint32_t dest_qpn);
/* From RESET, step by step, as far as @attr.state */
void drv_bring_up(DrvQp *qp, struct rxf_qp_attr attr);
/* Brings both to RTS with the defaults */
void drv_connect(DrvQp *a, DrvQp *b);

int drv_create_key(Drv *drv, struct rxf_key_attr attr, uint32_t *key);
/* Gives @mr its key */
int drv_create_region(Drv *drv, uint32_t pd, uint32_t access, bool on_demand,
                      DrvMr *mr);
int drv_try_reg_mr(Drv *drv, uint32_t pd, uint64_t addr, uint64_t length,
                   uint32_t access, DrvMr *mr);
DrvMr drv_reg_mr(Drv *drv, uint32_t pd, uint64_t addr, uint64_t length,
                 uint32_t access);
/* Gives @mr's key what @change names, and stages its pages if need be */
int drv_modify_mr(Drv *drv, DrvMr mr, uint8_t change, uint32_t pd,
                  uint32_t access, bool on_demand);
uint32_t drv_create_ah(Drv *drv, uint32_t pd, struct rxf_av av);
int drv_mcast(DrvQp *qp, enum rxf_command_opcode opcode, const uint8_t *mgid);

/* paging.c */
typedef struct DrvFault {
    uint32_t qpn, key;
    uint64_t first, count;
    enum rxf_page_fault_cause cause;
    bool write;
} DrvFault;

DrvMr drv_reg_on_demand(Drv *drv, uint32_t pd, uint64_t addr, uint64_t length,
                        uint32_t access);
int drv_map_pages(Drv *drv, uint32_t key, uint64_t first,
                  const uint64_t *entries, uint32_t count);
int drv_unmap_pages(Drv *drv, uint32_t key, uint64_t first, uint64_t count);
bool drv_take_fault(Drv *drv, uint32_t qpn, DrvFault *fault);
/* Takes the one that the next such event tells of. Other events are lost. */
bool drv_next_fault(Drv *drv, DrvFault *fault);
void drv_end_fault(Drv *drv, const DrvFault *fault, bool failed);

/* post.c */
/* Neither rings a doorbell. False: the ring is full. */
bool drv_queue_send(DrvQp *qp, const DrvWr *wr);
bool drv_queue_recv(DrvRing *ring, const DrvWr *wr);
void drv_ring_qp(DrvQp *qp);
void drv_post_send(DrvQp *qp, DrvWr wr);
void drv_post_recv(DrvQp *qp, uint64_t id, DrvSge sge);
/* Converts to host order, imm included */
bool drv_poll(DrvQueue *cq, struct rxf_cqe *cqe);
struct rxf_cqe drv_wait(DrvQueue *cq);
/* Waits for the next completion, which must be this one */
struct rxf_cqe drv_expect(DrvQueue *cq, uint64_t id, enum rxf_wc_status status);

static inline DrvSge drv_sge(DrvMr mr, uint64_t offset, uint32_t length)
{
    return (DrvSge) { mr.addr + offset, length, mr.key };
}

#endif
