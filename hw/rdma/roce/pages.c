/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Page lists: the device's own copy of where a ring or a region lies
 */

#include "device.h"

/* The largest region, when it begins in the middle of a page */
#define MAX_STAGED ((ROCE_MAX_MR_SIZE >> RXF_PAGE_SHIFT) + 1)

bool roce_pages_fetch(RoceDevice *dev, uint64_t list, uint64_t *addr,
                      uint32_t count)
{
    if (!dev->ops->dma_read(dev->host, list, addr, count * sizeof(*addr))) {
        return roce_refuse(dev, "cannot read a page list at 0x%" PRIx64, list);
    }
    for (uint32_t i = 0; i < count; i++) {
        addr[i] = le64toh(addr[i]);
    }
    return true;
}

void roce_pages_unstage(RoceDevice *dev)
{
    g_clear_pointer(&dev->staged, g_array_unref);
}

static uint32_t num_staged(const RoceDevice *dev)
{
    return dev->staged ? dev->staged->len : 0;
}

RoceStatus roce_pages_stage(RoceDevice *dev, struct rxf_command *cmd)
{
    uint32_t first = le32toh(cmd->stage.first);
    uint32_t count = le32toh(cmd->stage.num_pages);

    if (!first) {
        roce_pages_unstage(dev);
        dev->staged = g_array_new(false, false, sizeof(uint64_t));
    }
    if (first != num_staged(dev) || !count || count > RXF_MAX_STAGE_PAGES ||
        first + count > MAX_STAGED) {
        roce_refuse(dev, "cannot stage %u pages at %u, with %u there",
                    count, first, num_staged(dev));
        return RXF_ERR_INVALID;
    }
    g_array_set_size(dev->staged, first + count);
    if (!roce_pages_fetch(dev, le64toh(cmd->stage.page_list),
                          &g_array_index(dev->staged, uint64_t, first),
                          count)) {
        g_array_set_size(dev->staged, first);
        return RXF_ERR_DMA;
    }
    return RXF_OK;
}

bool roce_pages_staged(RoceDevice *dev, uint64_t count)
{
    return count == num_staged(dev) ||
           roce_refuse(dev, "it takes %" PRIu64 " pages, and %u are staged",
                       count, num_staged(dev));
}

bool roce_pages_alloc(RoceDevice *dev, RocePages *pages, uint32_t count,
                      unsigned shift)
{
    if (dev->counters[RXF_CNT_PAGES] + count > ROCE_MAX_PAGES) {
        return roce_refuse(dev, "more than %u pages would be registered",
                           ROCE_MAX_PAGES);
    }
    dev->counters[RXF_CNT_PAGES] += count;
    *pages = (RocePages) { g_new0(uint64_t, count), count, shift };
    return true;
}

void roce_pages_free(RoceDevice *dev, RocePages *pages)
{
    dev->counters[RXF_CNT_PAGES] -= pages->count;
    g_free(pages->addr);
    *pages = (RocePages) { 0 };
}

/* An aligned page cannot wrap around the end of the address space */
bool roce_pages_aligned(RoceDevice *dev, const uint64_t *addr, uint32_t count,
                        unsigned shift)
{
    for (uint32_t i = 0; i < count; i++) {
        if (addr[i] & ((UINT64_C(1) << shift) - 1)) {
            return roce_refuse(dev, "page 0x%" PRIx64 " is not aligned",
                               addr[i]);
        }
    }
    return true;
}

RoceStatus roce_pages_take(RoceDevice *dev, RocePages *pages, uint32_t first,
                           uint32_t count, unsigned shift)
{
    const uint64_t *addr;

    if (!count) {
        return RXF_OK;
    }
    addr = &g_array_index(dev->staged, uint64_t, first);
    if (!roce_pages_aligned(dev, addr, count, shift)) {
        return RXF_ERR_INVALID;
    }
    if (!roce_pages_alloc(dev, pages, count, shift)) {
        return RXF_ERR_LIMIT;
    }
    memcpy(pages->addr, addr, count * sizeof(*addr));
    return RXF_OK;
}

uint64_t roce_pages_run(const RocePages *pages, uint64_t offset, uint64_t len,
                        uint64_t *addr)
{
    uint64_t size = UINT64_C(1) << pages->shift;
    uint64_t i = offset >> pages->shift;
    uint64_t run = size - (offset & (size - 1));

    if (!pages->addr) {
        *addr = offset;
        return len;
    }
    *addr = pages->addr[i] + size - run;
    while (run < len && pages->addr[++i] == *addr + run && pages->addr[i]) {
        run += size;
    }
    return MIN(run, len);
}

static bool dma_failed(RoceDevice *dev, uint64_t addr, size_t len)
{
    return roce_refuse(dev, "DMA of %zu bytes at bus address 0x%" PRIx64
                       " failed", len, addr);
}

bool roce_pages_read(RoceDevice *dev, const RocePages *pages, uint64_t offset,
                     void *buf, size_t len)
{
    for (size_t done = 0, run; done < len; done += run) {
        uint64_t addr;

        run = roce_pages_run(pages, offset + done, len - done, &addr);
        if (!dev->ops->dma_read(dev->host, addr, (uint8_t *)buf + done, run)) {
            return dma_failed(dev, addr, run);
        }
    }
    return true;
}

bool roce_pages_write(RoceDevice *dev, const RocePages *pages, uint64_t offset,
                      const void *buf, size_t len, const RoceOrigin *origin)
{
    for (size_t done = 0, run; done < len; done += run) {
        uint64_t addr;

        run = roce_pages_run(pages, offset + done, len - done, &addr);
        if (!dev->ops->dma_write(dev->host, addr, (const uint8_t *)buf + done,
                                 run, origin)) {
            return dma_failed(dev, addr, run);
        }
    }
    return true;
}
