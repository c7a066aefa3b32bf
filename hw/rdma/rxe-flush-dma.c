/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: guest memory, by bus address
 */

#include "qemu/osdep.h"
#include "qemu/atomic.h"
#include "qemu/rcu.h"

#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-dma.h"
#include "hw/rdma/rxe-flush-pmem.h"
#include "trace.h"

/* RAM only: DMA that reached a device's registers could re-enter this one */
#define DMA_ATTRS ((MemTxAttrs) { .memory = true })

/* Plain RAM that no IOMMU translates, which saves a walk for each access */
typedef struct RxfRam {
    uint64_t start, size;
    MemoryRegionCache cache;    /* filled in when it is first used */
} RxfRam;

static void rxf_set_needs_bql(RxfState *s, bool needs)
{
    if (needs != s->dma_needs_bql) {
        s->dma_needs_bql = needs;
        rxf_thread_ban_dma(needs);
    }
}

static void rxf_ram_begin(MemoryListener *listener)
{
    RxfState *s = container_of(listener, RxfState, ram_listener);

    s->remapping = rxf_lock();
    g_array_set_size(s->ram, 0);
    rxf_set_needs_bql(s, false);
}

static void rxf_ram_commit(MemoryListener *listener)
{
    RxfState *s = container_of(listener, RxfState, ram_listener);

    g_clear_pointer(&s->remapping, rxf_thread_unlock);
}

static void rxf_ram_add(MemoryListener *listener, MemoryRegionSection *section)
{
    RxfState *s = container_of(listener, RxfState, ram_listener);
    RxfRam ram = { .start = section->offset_within_address_space };

    /* An IOMMU reads its tables wherever the guest says, even from registers */
    if (memory_region_get_iommu(section->mr) ||
        memory_region_is_ram_device(section->mr)) {
        rxf_set_needs_bql(s, true);
    }
    if (!section->readonly && !section->nonvolatile &&
        memory_access_is_direct(section->mr, true, DMA_ATTRS)) {
        ram.size = int128_get64(section->size);
        address_space_cache_init_empty(&ram.cache);
        /* The highest is the largest, and the likeliest */
        g_array_prepend_val(s->ram, ram);
    }
}

static void rxf_ram_clear(void *ram)
{
    address_space_cache_destroy(&((RxfRam *)ram)->cache);
}

/* If it is all in one, *@addr becomes an offset in the returned cache */
static MemoryRegionCache *rxf_ram_find(RxfState *s, uint64_t *addr, size_t len)
{
    for (unsigned i = 0; i < s->ram->len; i++) {
        RxfRam *ram = &g_array_index(s->ram, RxfRam, i);
        uint64_t offset = *addr - ram->start;

        if (offset >= ram->size) {
            continue;
        }
        if (!ram->cache.mrs.mr) {
            address_space_cache_init(&ram->cache,
                                     pci_get_address_space(&s->parent_obj),
                                     ram->start, ram->size, true);
        }
        if (ram->cache.ptr && offset < ram->cache.len &&
            len <= ram->cache.len - offset) {
            *addr = offset;
            return &ram->cache;
        }
    }
    return NULL;
}

void rxf_dma_init(RxfState *s)
{
    s->ram = g_array_new(false, false, sizeof(RxfRam));
    g_array_set_clear_func(s->ram, rxf_ram_clear);
    s->ram_listener = (MemoryListener) {
        .name = TYPE_RXE_FLUSH_PCI,
        .begin = rxf_ram_begin,
        .commit = rxf_ram_commit,
        .region_add = rxf_ram_add,
        .region_nop = rxf_ram_add,
    };
    memory_listener_register(&s->ram_listener,
                             pci_get_address_space(&s->parent_obj));
}

void rxf_dma_cleanup(RxfState *s)
{
    memory_listener_unregister(&s->ram_listener);
    g_array_unref(s->ram);
}

/* QEMU would take the BQL to find that a ROM refuses a write */
static bool rxf_is_writable(RxfState *s, uint64_t addr, size_t len)
{
    RCU_READ_LOCK_GUARD();
    for (hwaddr offset, run; len; addr += run, len -= run) {
        MemoryRegion *mr;

        run = len;
        mr = address_space_translate(pci_get_address_space(&s->parent_obj),
                                     addr, &offset, &run, false, DMA_ATTRS);
        if (!memory_access_is_direct(mr, true, DMA_ATTRS)) {
            return false;
        }
    }
    return true;
}

/*
 * pci_dma_rw() without its full barrier, which waits for the last copy to
 * drain. A store has to precede a load only in roce_ring_set_busy(), which
 * has a barrier of its own.
 */
static bool rxf_dma(RxfState *s, uint64_t addr, void *buf, size_t len,
                    DMADirection dir)
{
    MemoryRegionCache *ram = rxf_ram_find(s, &addr, len);

    smp_mb_acquire(); /* pairs with the guest's store of an index */
    smp_mb_release(); /* pairs with its load of one */
    if (ram && dir == DMA_DIRECTION_TO_DEVICE) {
        memcpy(buf, ram->ptr + addr, len);
        return true;
    }
    if (ram && len) {
        /* In loopback, the source may overlap it */
        memmove(ram->ptr + addr, buf, len);
        address_space_cache_invalidate(ram, addr, len);
        return true;
    }
    if (len && (addr + len - 1 < addr ||
                (dir == DMA_DIRECTION_FROM_DEVICE && rxf_in_thread() &&
                 !rxf_is_writable(s, addr, len)) ||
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

/* RAM leaves the map only under the lock, which the NIC holds throughout */
const void *rxf_dma_lend(void *opaque, uint64_t addr, size_t len)
{
    MemoryRegionCache *ram = rxf_ram_find(opaque, &addr, len);
    hwaddr offset, run = len;
    MemoryRegion *mr;

    smp_mb_acquire(); /* pairs with the guest's store of an index */
    if (ram) {
        return ram->ptr + addr;
    }
    RCU_READ_LOCK_GUARD();
    mr = address_space_translate(pci_get_address_space(opaque), addr, &offset,
                                 &run, false, DMA_ATTRS);
    return run == len && memory_access_is_direct(mr, false, DMA_ATTRS)
           ? qemu_map_ram_ptr(mr->ram_block, offset) : NULL;
}

bool rxf_dma_write(void *opaque, uint64_t addr, const void *buf, size_t len,
                   const RxfOrigin *origin)
{
    bool ok;

    rxf_own_dma = origin;
    ok = rxf_dma(opaque, addr, (void *)buf, len, DMA_DIRECTION_FROM_DEVICE);
    rxf_own_dma = false;
    return ok;
}

static bool rxf_atomic(void *opaque, uint64_t addr, RxfAtomic *atomic)
{
    AddressSpace *as = pci_get_address_space(opaque);
    hwaddr offset, len = sizeof(uint64_t);
    uint64_t *word, seen, result;
    MemoryRegion *mr;

    /* Mapping anything but RAM would give a bounce buffer */
    RCU_READ_LOCK_GUARD();
    mr = address_space_translate(as, addr, &offset, &len, true, DMA_ATTRS);
    if (!memory_access_is_direct(mr, true, DMA_ATTRS) ||
        len != sizeof(*word) || offset % sizeof(*word)) {
        trace_rxf_err_dma(opaque, addr, sizeof(*word), true);
        return false;
    }
    word = address_space_map(as, addr, &len, true, DMA_ATTRS);
    do {
        seen = qatomic_read(word);
        atomic->original = le64_to_cpu(seen);
    } while (rxf_atomic_result(atomic, &result) &&
             qatomic_cmpxchg(word, seen, cpu_to_le64(result)) != seen);
    address_space_unmap(as, word, len, true, len);
    return true;
}

bool rxf_dma_atomic(void *opaque, uint64_t addr, RxfAtomic *atomic,
                    const RxfOrigin *origin)
{
    bool ok;

    rxf_own_dma = true;
    ok = rxf_atomic(opaque, addr, atomic);
    rxf_own_dma = false;
    return ok;
}

PmemRegion *rxf_find_pmem(void *opaque, uint64_t addr, uint64_t *len,
                          uint64_t *offset, bool to_write)
{
    RxfState *s = opaque;
    MemoryRegion *mr;

    if (rxf_ram_find(s, &addr, *len)) {
        return NULL;
    }
    RCU_READ_LOCK_GUARD();
    rxf_own_dma = true;
    mr = address_space_translate(pci_get_address_space(opaque), addr, offset,
                                 len, to_write, DMA_ATTRS);
    rxf_own_dma = false;
    return rxf_pmem_find(s->pmem, mr);
}
