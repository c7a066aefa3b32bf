/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Memory keys: protection checks, and moving the data that passes them
 *
 * A key is looked up again for each packet, so that none outlives its
 * registration.
 */

#ifndef HW_RDMA_ROCE_VERBS_KEY_H
#define HW_RDMA_ROCE_VERBS_KEY_H

#include "hw/rdma/roce/verbs/qp.h"

/* A key is its object's handle, then eight bits that change with each use */
#define ROCE_KEY_TAG_BITS   8
#define ROCE_KEY_TAG        0xff

#define ROCE_ACCESS_FLUSH \
    (RXF_ACCESS_FLUSH_GLOBAL | RXF_ACCESS_FLUSH_PERSISTENT)

typedef struct RoceKey RoceKey;

/* A region or a window, which mr.c owns. A region's users are its windows. */
struct RoceKey {
    RoceObject obj;
    enum rxf_key_type type;
    uint32_t pd;
    uint8_t tag;
    bool valid;
    uint32_t access;
    uint64_t iova;
    uint64_t length;
    uint64_t offset;            /* of iova in its own pages, or its region's */
    RocePages pages;
    RoceKey *region;            /* what a window is bound to */
    uint32_t qpn;               /* and through which QP */
};

/* Memory that has passed every check. It lasts until the next command. */
typedef struct RoceSpan {
    const RocePages *pages;
    uint64_t offset;
    uint64_t length;
} RoceSpan;

/* A scatter/gather list, in the device's copy of a work request */
typedef struct RoceSgl {
    const struct rxf_sge *sge;
    uint32_t count;
    uint32_t pd;
} RoceSgl;

/* Whatever its tag and state */
RoceKey *roce_key_find(RoceVerbs *verbs, uint32_t key);
RoceKey *roce_key_lookup(RoceQp *qp, uint32_t pd, uint32_t key, RxfError *err);
bool roce_key_span(const RoceKey *key, uint64_t addr, uint64_t len,
                   RoceSpan *span, RxfError *err);
bool roce_key_allows(const RoceKey *key, uint32_t rights, RxfError *err);
bool roce_qp_allows(const RoceQp *qp, uint32_t rights, RxfError *err);
bool roce_access_remote(RoceQp *qp, uint32_t pd, uint32_t rkey, uint64_t addr,
                        uint64_t len, uint32_t rights, RoceSpan *span,
                        RxfError *err);

/* Returns the bytes, which are lent by the host or else in @buf; or NULL */
const void *roce_span_view(RoceVerbs *verbs, const RoceSpan *span, void *buf,
                           RxfError *err);
bool roce_span_write(RoceVerbs *verbs, const RoceSpan *span, const void *buf,
                     RxfOrigin origin, RxfError *err);
/* Calls @visit for each run of bus addresses, while it returns true */
bool roce_span_visit(RoceVerbs *verbs, const RoceSpan *span,
                     bool (*visit)(PmemClient *, uint64_t addr, uint64_t len));

uint64_t roce_sgl_length(const RoceSgl *sgl);
/* Whether all of it can be read */
bool roce_sgl_check(RoceQp *qp, const RoceSgl *sgl, RxfError *err);
/*
 * The first contiguous piece of @len bytes at @offset, which the caller knows
 * to be inside the list. Returns its SGE, or NULL if that fails a check.
 */
const struct rxf_sge *roce_sgl_piece(RoceQp *qp, const RoceSgl *sgl,
                                     uint64_t offset, size_t len,
                                     uint32_t rights, RoceSpan *span,
                                     RxfError *err);
/* As roce_span_view() */
const void *roce_sgl_view(RoceQp *qp, const RoceSgl *sgl, uint64_t offset,
                          void *buf, size_t len, RxfError *err);
bool roce_sgl_write(RoceQp *qp, const RoceSgl *sgl, uint64_t offset,
                    const void *buf, size_t len, bool last, RxfError *err);

static inline uint32_t roce_key_value(const RoceKey *key)
{
    return key->obj.handle << ROCE_KEY_TAG_BITS | key->tag;
}

static inline bool roce_key_is_window(const RoceKey *key)
{
    return key->obj.kind == ROCE_KIND_MW;
}

#endif
