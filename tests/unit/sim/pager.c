/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A node's kernel, which brings pages when asked, and takes them at any time
 */

#include "flow.h"

#define READ_WRITE (RXF_PAGE_READ | RXF_PAGE_WRITE)

static uint64_t first_page(const DrvMr *mr)
{
    return mr->addr / DRV_PAGE_SIZE;
}

static uint64_t num_pages(const DrvMr *mr)
{
    return (mr->addr + mr->length - 1) / DRV_PAGE_SIZE - first_page(mr) + 1;
}

DrvMr pager_register(Node *node, uint64_t addr, uint64_t length,
                     uint32_t access)
{
    Pager *pager = &node->pager;
    Drv *drv = &node->host->drv;

    if (!pager->enabled || sim_one_in(4)) {
        return drv_reg_mr(drv, 0, addr, length, access);
    }
    return pager->regions[pager->num_regions++].mr =
           drv_reg_on_demand(drv, 0, addr, length, access);
}

static PagedRegion *find(Node *node, uint32_t key)
{
    for (unsigned i = 0; i < node->pager.num_regions; i++) {
        if (node->pager.regions[i].mr.key == key) {
            return &node->pager.regions[i];
        }
    }
    return NULL;
}

bool pager_reregister(Node *node, DrvMr mr)
{
    PagedRegion *region = find(node, mr.key);
    int status = drv_modify_mr(&node->host->drv, mr, RXF_CHANGE_MEMORY, 0, 0,
                               region);

    sim_check(status == RXF_OK || status == RXF_ERR_BUSY, "cannot reregister");
    if (status == RXF_OK && region) {
        memset(region->rights, 0, sizeof(region->rights));
    }
    return status == RXF_OK;
}

/* It may give fewer pages than were asked for, and more rights */
void pager_resolve(Node *node)
{
    const DrvFault *fault = &node->pager.fault;
    PagedRegion *region = find(node, fault->key);
    uint64_t entries[G_N_ELEMENTS(region->rights)];
    uint32_t count;

    sim_check(region && fault->first + fault->count <= num_pages(&region->mr),
              "a page fault is outside every on-demand region");
    count = 1 + sim_below(fault->count);
    for (uint64_t i = 0, page = fault->first; i < count; i++, page++) {
        region->rights[page] |= fault->write || sim_one_in(2) ? READ_WRITE
                                                              : RXF_PAGE_READ;
        entries[i] = (first_page(&region->mr) + page) * DRV_PAGE_SIZE |
                     region->rights[page];
    }
    sim_trace("host %u maps %u pages from %" PRIu64 " for QP 0x%x, cause %u",
              node->host->drv.mac[5], count, fault->first, fault->qpn,
              fault->cause);
    sim_check(drv_map_pages(&node->host->drv, fault->key, fault->first, entries,
                            count) == RXF_OK, "cannot map pages");
    drv_end_fault(&node->host->drv, fault, false);
}

void pager_invalidate(Node *node)
{
    PagedRegion *region =
        &node->pager.regions[sim_below(node->pager.num_regions)];
    uint32_t first = sim_one_in(2) ? 0 : sim_below(num_pages(&region->mr));
    uint32_t count = 1 + sim_below(num_pages(&region->mr) - first);

    sim_trace("host %u unmaps %u pages from %u of key 0x%x",
              node->host->drv.mac[5], count, first, region->mr.key);
    sim_check(drv_unmap_pages(&node->host->drv, region->mr.key, first,
                              count) == RXF_OK, "cannot unmap pages");
    memset(region->rights + first, 0, count);
}

void pager_check_write(Node *node, uint32_t value, uint64_t addr, size_t len)
{
    RoceKey *key = roce_key_find(&node->host->nic->transport.verbs, value);
    PagedRegion *region = find(node, roce_key_value(key->region ?: key));

    for (uint64_t page = addr / DRV_PAGE_SIZE;
         region && page * DRV_PAGE_SIZE < addr + len; page++) {
        sim_check(region->rights[page - first_page(&region->mr)] == READ_WRITE,
                  "DMA writes to 0x%" PRIx64 ", which is not mapped so", addr);
    }
}
