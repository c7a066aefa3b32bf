/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Page lists: the device's own copy of where a ring or a region lies
 */

#include "hw/rdma/roce/verbs/pages.h"

/* The largest region, when it begins in the middle of a page */
#define MAX_STAGED ((ROCE_MAX_MR_SIZE >> RXF_PAGE_SHIFT) + 1)

bool roce_pages_fetch(RxfHost *host, uint64_t list, uint64_t *addr,
                      uint32_t count, RxfError *err)
{
    if (!host->ops->dma_read(host->opaque, list, addr, count * sizeof(*addr))) {
        return rxf_fail(err, "cannot read a page list at 0x%" PRIx64, list);
    }
    for (uint32_t i = 0; i < count; i++) {
        addr[i] = le64toh(addr[i]);
    }
    return true;
}

void roce_pages_unstage(RoceVerbs *verbs)
{
    g_clear_pointer(&verbs->staged, g_array_unref);
}

static uint32_t num_staged(const RoceVerbs *verbs)
{
    return verbs->staged ? verbs->staged->len : 0;
}

RoceStatus roce_pages_stage(RoceVerbs *verbs, struct rxf_command *cmd,
                            RxfError *err)
{
    uint32_t first = le32toh(cmd->stage.first);
    uint32_t count = le32toh(cmd->stage.num_pages);

    if (!first) {
        roce_pages_unstage(verbs);
        verbs->staged = g_array_new(false, false, sizeof(uint64_t));
    }
    if (first != num_staged(verbs) || !count || count > RXF_MAX_STAGE_PAGES ||
        first + count > MAX_STAGED) {
        return rxf_reject(err, RXF_ERR_INVALID, "cannot stage %u pages at %u, "
                          "with %u there", count, first, num_staged(verbs));
    }
    g_array_set_size(verbs->staged, first + count);
    if (!roce_pages_fetch(verbs->host, le64toh(cmd->stage.page_list),
                          &g_array_index(verbs->staged, uint64_t, first), count,
                          err)) {
        g_array_set_size(verbs->staged, first);
        return RXF_ERR_DMA;
    }
    return RXF_OK;
}

bool roce_pages_staged(RoceVerbs *verbs, uint64_t count, RxfError *err)
{
    return count == num_staged(verbs) ||
           rxf_fail(err, "it takes %" PRIu64 " pages, and %u are staged", count,
                    num_staged(verbs));
}

bool roce_pages_alloc(RxfHost *host, RocePages *pages, uint32_t count,
                      unsigned shift, RxfError *err)
{
    if (host->counters[RXF_CNT_PAGES] + count > ROCE_MAX_PAGES) {
        return rxf_fail(err, "more than %u pages would be registered",
                        ROCE_MAX_PAGES);
    }
    rxf_count(host, RXF_CNT_PAGES, count);
    *pages = (RocePages) { g_new0(uint64_t, count), count, shift, NULL };
    return true;
}

bool roce_pages_refill(RxfHost *host, RocePages *pages, uint64_t list,
                       uint32_t count, unsigned shift, RxfError *err)
{
    pages->shift = shift;
    return roce_pages_fetch(host, list, pages->addr, count, err) &&
           roce_pages_aligned(pages->addr, count, shift, err);
}

void roce_pages_free(RxfHost *host, RocePages *pages)
{
    rxf_count(host, RXF_CNT_PAGES, -(int64_t)pages->count);
    g_free(pages->addr);
    g_clear_pointer(&pages->table, roce_page_table_free);
    *pages = (RocePages) { 0 };
}

/* An aligned page cannot wrap around the end of the address space */
bool roce_pages_aligned(const uint64_t *addr, uint32_t count, unsigned shift,
                        RxfError *err)
{
    for (uint32_t i = 0; i < count; i++) {
        if (addr[i] & ((UINT64_C(1) << shift) - 1)) {
            return rxf_fail(err, "page 0x%" PRIx64 " is not aligned", addr[i]);
        }
    }
    return true;
}

RoceStatus roce_pages_take(RoceVerbs *verbs, RocePages *pages, uint32_t first,
                           uint32_t count, unsigned shift, RxfError *err)
{
    const uint64_t *addr;

    if (!count) {
        return RXF_OK;
    }
    addr = &g_array_index(verbs->staged, uint64_t, first);
    if (!roce_pages_aligned(addr, count, shift, err)) {
        return RXF_ERR_INVALID;
    }
    if (!roce_pages_alloc(verbs->host, pages, count, shift, err)) {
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

    if (pages->table) {
        return roce_page_table_run(pages->table, offset, len, addr);
    }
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
