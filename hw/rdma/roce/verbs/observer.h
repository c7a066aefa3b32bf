/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the verbs tell whoever watches a program's use of them
 */

#ifndef HW_RDMA_ROCE_VERBS_OBSERVER_H
#define HW_RDMA_ROCE_VERBS_OBSERVER_H

#include "hw/rdma/base/host.h"

struct RoceCq;
struct RoceKey;
struct RoceObject;
struct RoceQp;
struct RoceSend;
struct RoceSpan;
struct RoceVerbs;

/* Each is called before the thing is done, and changes nothing of the verbs */
typedef struct RoceObserver {
    /* A request is taken from a ring */
    void (*fetch)(struct RoceQp *qp, bool receive);
    /* A request's last packet is sent, perhaps not for the first time */
    void (*transmit)(struct RoceQp *qp, struct RoceSend *send);
    /* The peer was not ready for the oldest request */
    void (*refuse)(struct RoceQp *qp);
    /* The current receive, or else the oldest send, gets these bytes */
    void (*fill)(struct RoceQp *qp, bool receive, uint64_t offset,
                 uint64_t len);
    /* It has ended. If it is @signaled, complete() follows, perhaps later. */
    void (*finish)(struct RoceQp *qp, bool receive, bool signaled);
    /* One that is @urgent is solicited, or is an error */
    void (*complete)(struct RoceQp *qp, struct RoceCq *cq, bool urgent);
    /* A peer's request has passed the checks of its key */
    void (*reach)(struct RoceQp *qp, const struct RoceKey *key,
                  const struct RoceSpan *span, uint32_t rights);
    /* Data goes to these bus addresses */
    void (*write)(struct RoceVerbs *verbs, uint64_t addr, const void *data,
                  uint64_t len);
    void (*change_state)(struct RoceQp *qp, enum rxf_qp_state state);
    /* The key is destroyed, or is given other memory */
    void (*lose_pages)(struct RoceKey *key);
    void (*free)(struct RoceObject *obj);
} RoceObserver;

#define ROCE_OBSERVE(verbs, what, ...) \
    (G_UNLIKELY((verbs)->observer) ? (verbs)->observer->what(__VA_ARGS__) \
                                   : (void)0)

#endif
