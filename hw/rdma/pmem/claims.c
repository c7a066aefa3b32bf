/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What one sync or one fence is to settle
 */

#include "hw/rdma/pmem/claims.h"

GArray *pmem_claims_new(void)
{
    return g_array_new(false, false, sizeof(PmemExtent));
}

/* A widened extent may settle others' claims too, but no unclaimed line */
void pmem_claims_add(GArray *claims, PmemExtent extent)
{
    bool full = claims->len >= PMEM_MAX_CLAIMS;

    for (unsigned i = claims->len; i--;) {
        PmemExtent *other = &g_array_index(claims, PmemExtent, i);

        if (other->region == extent.region &&
            (full || (other->start <= extent.end &&
                      extent.start <= other->end))) {
            other->start = MIN(other->start, extent.start);
            other->end = MAX(other->end, extent.end);
            return;
        }
        if (!full) {
            break;
        }
    }
    g_array_append_val(claims, extent);
}

void pmem_claim(GArray *claims, PmemExtent extent, PmemWait wait)
{
    pmem_tracker_claim(extent.region->tracker, extent.start, extent.end, wait);
    pmem_claims_add(claims, extent);
}

void pmem_claims_settle(GArray *claims, PmemWait wait, bool durable)
{
    PMEM_FOREACH(PmemExtent, extent, claims) {
        pmem_tracker_settle(extent->region->tracker, extent->start, extent->end,
                            wait, durable);
    }
    g_array_set_size(claims, 0);
}
