/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Lower limits and fewer features, as another NIC has
 */

#ifndef HW_RDMA_ROCE_VERBS_LIMITS_H
#define HW_RDMA_ROCE_VERBS_LIMITS_H

#include "hw/rdma/roce/verbs/object.h"

/* How far each limit is below the device's own */
typedef struct RoceLimits {
    uint64_t less[RXF_NUM_LIMITS];
} RoceLimits;

/* "NAME=NUMBER NAME=NUMBER". No limit rises above the device's own. */
bool roce_limits_parse(RoceLimits *limits, const char *text, RxfError *err);
void roce_limits_apply(RoceVerbs *verbs, const RoceLimits *limits);
/* Says that @value is too much, and returns false */
bool roce_limit_refuse(const RoceVerbs *verbs, enum rxf_limit limit,
                       uint64_t value, RxfError *err);
/* What no command's own checks cover */
RoceStatus roce_limits_check(RoceVerbs *verbs, const struct rxf_command *cmd,
                             RxfError *err);

static inline bool roce_limit_allows(const RoceVerbs *verbs,
                                     enum rxf_limit limit, uint64_t value,
                                     RxfError *err)
{
    return value <= verbs->limits[limit] ||
           roce_limit_refuse(verbs, limit, value, err);
}

static inline bool roce_limit_allows_op(const RoceVerbs *verbs, RoceOp op,
                                        RxfError *err)
{
    switch (op) {
    case ROCE_OP_COMPARE_SWAP:
    case ROCE_OP_FETCH_ADD:
        return roce_limit_allows(verbs, RXF_LIMIT_ATOMICS, 1, err);
    case ROCE_OP_FLUSH:
        return roce_limit_allows(verbs, RXF_LIMIT_FLUSH, 1, err);
    case ROCE_OP_ATOMIC_WRITE:
        return roce_limit_allows(verbs, RXF_LIMIT_ATOMIC_WRITE, 1, err);
    default:
        return true;
    }
}

#endif
