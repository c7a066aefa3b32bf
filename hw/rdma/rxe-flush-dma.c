/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: guest memory, by bus address
 */

#include "qemu/osdep.h"
#include "qemu/atomic.h"
#include "qemu/rcu.h"

#include "rxe-flush.h"
#include "rxe-flush-pmem.h"
#include "trace.h"

/* RAM only: DMA that reached a device's registers could re-enter this one */
#define DMA_ATTRS ((MemTxAttrs) { .memory = true })

/*
 * pci_dma_rw() without its full barrier, which waits for the last copy to
 * drain. A store has to precede a load only in roce_ring_set_busy(), which
 * has a barrier of its own.
 */
static bool rxf_dma(RxfState *s, uint64_t addr, void *buf, size_t len,
                    DMADirection dir)
{
    smp_mb_acquire(); /* pairs with the guest's store of an index */
    smp_mb_release(); /* pairs with its load of one */
    if (len && (addr + len - 1 < addr ||
                dma_memory_rw_relaxed(pci_get_address_space(&s->parent_obj),
                                      addr, buf, len, dir, DMA_ATTRS))) {
        trace_rxf_err_dma(s, addr, len, dir == DMA_DIRECTION_FROM_DEVICE);
        return false;
    }
    return true;
}

bool rxf_dma_read(void *opaque, uint64_t addr, void *buf, size_t len)
{
    return rxf_dma(opaque, addr, buf, len, DMA_DIRECTION_TO_DEVICE);
}

/* Shortens *@len to what is in one region. Needs the RCU read lock. */
static MemoryRegion *rxf_translate(RxfState *s, uint64_t addr, hwaddr *offset,
                                   hwaddr *len, bool is_write)
{
    return address_space_translate(pci_get_address_space(&s->parent_obj), addr,
                                   offset, len, is_write, DMA_ATTRS);
}

/* Returns whether @write was to an NVDIMM */
static bool rxf_track(RxfState *s, MemoryRegion *mr, RoceWrite write,
                      const RoceOrigin *origin)
{
    RxfBackend *backend = rxf_pmem_find(mr);

    if (backend && s->platform != RXF_PLATFORM_EADR) {
        write.before = write.before ?: backend->host + write.offset;
        write.qpn = origin->qpn;
        write.key = origin->key;
        write.by_qp = s->platform == RXF_PLATFORM_DDIO_OFF;
        write.limit = s->unflushed_limit;
        roce_tracker_write(backend->tracker, &write);
    }
    return backend;
}

/* Before the write, while memory still holds what a power failure restores */
static bool rxf_track_dma(RxfState *s, uint64_t addr, const uint8_t *buf,
                          size_t len, const RoceOrigin *origin)
{
    bool in_pmem = false;
    hwaddr offset, run;

    RCU_READ_LOCK_GUARD();
    for (size_t done = 0; done < len; done += run) {
        RoceWrite write = { .after = buf + done };
        MemoryRegion *mr;

        run = len - done;
        mr = rxf_translate(s, addr + done, &offset, &run, true);
        write.offset = offset;
        write.len = run;
        in_pmem |= rxf_track(s, mr, write, origin);
    }
    return in_pmem;
}

bool rxf_dma_write(void *opaque, uint64_t addr, const void *buf, size_t len,
                   const RoceOrigin *origin)
{
    bool in_pmem = origin && rxf_pmem_first() &&
                   rxf_track_dma(opaque, addr, buf, len, origin);
    bool ok = rxf_dma(opaque, addr, (void *)buf, len,
                      DMA_DIRECTION_FROM_DEVICE);

    if (in_pmem && origin->last) {
        rxf_power_pass_point(RXF_POINT_WRITE);
    }
    return ok;
}

/* Returns false if a comparison failed, and nothing was written */
static bool rxf_apply_atomic(uint64_t *word, RoceAtomic *atomic,
                             uint64_t *before, uint64_t *after)
{
    uint64_t seen = qatomic_read(word);

    do {
        *before = seen;
        atomic->original = le64_to_cpu(seen);
        if (atomic->op == ROCE_ATOMIC_COMPARE_SWAP &&
            atomic->original != atomic->compare) {
            return false;
        }
        *after = cpu_to_le64(atomic->value + (atomic->op == ROCE_ATOMIC_ADD
                                              ? atomic->original : 0));
        seen = qatomic_cmpxchg(word, *before, *after);
    } while (seen != *before);
    return true;
}

bool rxf_dma_atomic(void *opaque, uint64_t addr, RoceAtomic *atomic,
                    const RoceOrigin *origin)
{
    RxfState *s = opaque;
    AddressSpace *as = pci_get_address_space(&s->parent_obj);
    hwaddr offset, len = sizeof(uint64_t);
    MemoryRegion *mr;
    uint64_t *word, before, after;
    RoceWrite write = { .len = len, .before = &before, .after = &after };

    /* Mapping anything but RAM would give a bounce buffer */
    RCU_READ_LOCK_GUARD();
    mr = rxf_translate(s, addr, &offset, &len, true);
    if (!memory_access_is_direct(mr, true, DMA_ATTRS) ||
        len != sizeof(*word) || offset % sizeof(*word)) {
        trace_rxf_err_dma(s, addr, sizeof(*word), true);
        return false;
    }
    word = address_space_map(as, addr, &len, true, DMA_ATTRS);
    write.offset = offset;
    if (rxf_apply_atomic(word, atomic, &before, &after) &&
        rxf_track(s, mr, write, origin)) {
        rxf_power_pass_point(RXF_POINT_WRITE);
    }
    address_space_unmap(as, word, len, true, len);
    return true;
}

/* Returns false at the first byte that cannot be made durable */
static bool rxf_walk_pmem(RxfState *s, uint64_t addr, uint64_t len,
                          bool persist)
{
    RCU_READ_LOCK_GUARD();
    while (len) {
        hwaddr offset, run = len;
        RxfBackend *backend = rxf_pmem_find(rxf_translate(s, addr, &offset,
                                                          &run, false));

        if (!backend || !rxf_pmem_is_durable(backend)) {
            return false;
        }
        if (persist) {
            rxf_pmem_add_range(backend, offset, run);
        }
        addr += run;
        len -= run;
    }
    return true;
}

bool rxf_can_persist(void *opaque, uint64_t addr, uint64_t len)
{
    return rxf_walk_pmem(opaque, addr, len, false);
}

bool rxf_persist_range(void *opaque, uint64_t addr, uint64_t len)
{
    return rxf_walk_pmem(opaque, addr, len, true);
}
