/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The test driver's on-demand regions
 */

#include "driver.h"

DrvMr drv_reg_on_demand(Drv *drv, uint32_t pd, uint64_t addr, uint64_t length,
                        uint32_t access)
{
    DrvMr mr = { addr, length, 0 };

    g_assert_cmpint(drv_create_region(drv, pd, access, true, &mr), ==, RXF_OK);
    return mr;
}

static int change(Drv *drv, enum rxf_command_opcode opcode, uint32_t key,
                  uint64_t first, uint64_t count)
{
    struct rxf_command cmd = { .opcode = opcode };

    cmd.handle = GUINT32_TO_LE(key);
    cmd.map = (struct rxf_map_attr) {
        GUINT64_TO_LE(first), GUINT64_TO_LE(count),
        GUINT64_TO_LE(drv->page_list),
    };
    return drv_command(drv, &cmd);
}

int drv_map_pages(Drv *drv, uint32_t key, uint64_t first,
                  const uint64_t *entries, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint64_t entry = GUINT64_TO_LE(entries[i]);

        drv->bus->write(drv->opaque, drv->page_list + i * sizeof(entry), &entry,
                        sizeof(entry));
    }
    return change(drv, RXF_CMD_MAP_PAGES, key, first, count);
}

int drv_unmap_pages(Drv *drv, uint32_t key, uint64_t first, uint64_t count)
{
    return change(drv, RXF_CMD_UNMAP_PAGES, key, first, count);
}

bool drv_take_fault(Drv *drv, uint32_t qpn, DrvFault *fault)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_TAKE_FAULT };

    cmd.handle = GUINT32_TO_LE(qpn);
    g_assert_cmpint(drv_command(drv, &cmd), ==, RXF_OK);
    *fault = (DrvFault) {
        .qpn = qpn,
        .key = GUINT32_FROM_LE(cmd.fault.key),
        .first = GUINT64_FROM_LE(cmd.fault.first),
        .count = GUINT64_FROM_LE(cmd.fault.num_pages),
        .cause = cmd.fault.cause,
        .write = cmd.fault.write,
    };
    return fault->count;
}

bool drv_next_fault(Drv *drv, DrvFault *fault)
{
    struct rxf_event event;

    while (drv_next_event(drv, RXF_RING_ASYNC_EQ, &event)) {
        if (GUINT32_FROM_LE(event.type) == RXF_EVENT_PAGE_FAULT &&
            drv_take_fault(drv, GUINT32_FROM_LE(event.handle), fault)) {
            return true;
        }
    }
    return false;
}

void drv_end_fault(Drv *drv, const DrvFault *fault, bool failed)
{
    struct rxf_command cmd = { .opcode = RXF_CMD_END_FAULT };

    cmd.handle = GUINT32_TO_LE(fault->qpn);
    cmd.fault.cause = fault->cause;
    cmd.fault.failed = failed;
    g_assert_cmpint(drv_command(drv, &cmd), ==, RXF_OK);
}
