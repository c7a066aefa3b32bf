/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Fault injection
 */

#ifndef HW_RDMA_FAULT_INJECTOR_H
#define HW_RDMA_FAULT_INJECTOR_H

#include "hw/rdma/fault/settings.h"

/* When a fault can strike. Each kind is counted apart. */
typedef enum RxfOccasion {
    RXF_OCCASION_FRAME,
    RXF_OCCASION_RECEIVE,
    RXF_OCCASION_PERSIST,
    RXF_OCCASION_VERB,
    RXF_OCCASION_REQUEST,
    RXF_NUM_OCCASIONS,
} RxfOccasion;

typedef struct RxfInjector RxfInjector;
typedef struct RxfLateFrame RxfLateFrame;

/* Takes a frame on from here. False: a lane is now full. */
typedef bool RxfRouteFunc(RxfInjector *injector, const RxfFrame *frame);

struct RxfInjector {
    RxfHost *host;
    RxfRouteFunc *route;
    uint32_t salt;              /* so that two devices do not fail in step */
    RxfFaults faults;
    uint64_t occasions[RXF_NUM_OCCASIONS];
    bool frame_is_hit;          /* the one that has been built */
    uint64_t frame_seed;
    GQueue delayed;
    size_t delayed_bytes;
    int64_t jittered_until;     /* when the last frame with jitter is due */
    RxfLateFrame *overtaken;
    unsigned overtakers;        /* still to pass it */
};

void rxf_injector_init(RxfInjector *injector, RxfHost *host,
                       RxfRouteFunc *route, uint32_t salt);
/* Restarts the seeded sequence, and the count for nth */
void rxf_injector_set(RxfInjector *injector, const RxfFaults *faults);
bool rxf_injector_strikes(RxfInjector *injector, uint32_t qpn,
                          const uint8_t *peer, RxfOccasion kind);
uint64_t rxf_injector_persist_delay(const RxfInjector *injector,
                                    const uint8_t *peer);
/* Whether this call of @verb is to fail. A @qpn of zero suits any aim. */
bool rxf_injector_fails(RxfInjector *injector, RxfVerb verb, uint32_t qpn);
/* The status that a new send request is to fail with, or zero */
enum rxf_wc_status rxf_injector_status(RxfInjector *injector, uint32_t qpn,
                                       const uint8_t *peer, RoceOp op);

/* Decides on the next frame. Returns whether it arrives within @limit_ns. */
bool rxf_injector_aim(RxfInjector *injector, uint32_t qpn, const uint8_t *peer,
                      const RocePacket *pkt, uint64_t limit_ns);
void rxf_injector_transmit(RxfInjector *injector, RoceFrame *frame);

/* Whether any frames are on their way, and less than @limit_ns late */
bool rxf_injector_holds_frames(const RxfInjector *injector, uint64_t limit_ns);
/* Late frames wait for a full wire, as those of the QPs do */
int64_t rxf_injector_deadline(const RxfInjector *injector, bool wire_full);
void rxf_injector_expire(RxfInjector *injector, bool wire_full);
void rxf_injector_drop_frames(RxfInjector *injector);

#endif
