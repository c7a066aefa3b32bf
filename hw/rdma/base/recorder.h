/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What every layer of a NIC tells whoever records a trace
 */

#ifndef HW_RDMA_BASE_RECORDER_H
#define HW_RDMA_BASE_RECORDER_H

#include <stdbool.h>

#include "hw/rdma/base/frame.h"
#include "hw/rdma/rxe-flush-abi.h"

struct RoceCq;
struct RoceObject;
struct RocePacket;
struct RoceQp;
struct RoceRoute;

typedef struct RxfRecorder RxfRecorder;

/* None changes anything of the NIC. Their strings last, but for a log line. */
struct RxfRecorder {
    /* These come before the thing is done */
    void (*fetch)(RxfRecorder *r, struct RoceQp *qp, bool receive);
    void (*finish)(RxfRecorder *r, struct RoceQp *qp, bool receive,
                   bool signaled);
    void (*complete)(RxfRecorder *r, struct RoceQp *qp, struct RoceCq *cq,
                     const struct rxf_cqe *cqe);
    void (*arm)(RxfRecorder *r, struct RoceCq *cq, bool solicited);
    void (*raise)(RxfRecorder *r, struct RoceObject *obj,
                  enum rxf_event_type type);
    void (*change_state)(RxfRecorder *r, struct RoceQp *qp,
                         enum rxf_qp_state state);
    void (*free)(RxfRecorder *r, struct RoceObject *obj);
    /* An admin command has succeeded */
    void (*command)(RxfRecorder *r, const struct rxf_command *cmd);
    /* A process has left a note in one of its rings */
    void (*note)(RxfRecorder *r, uint32_t context, uint32_t doorbell,
                 uint32_t handle);

    void (*transmit)(RxfRecorder *r, uint32_t qpn, const struct rxf_av *av,
                     const struct RocePacket *pkt);
    /* The injector does this to the frame that was transmitted last */
    void (*mistreat)(RxfRecorder *r, const char *fault);
    /* The host is given the frame, and may lose it */
    void (*send)(RxfRecorder *r, unsigned lane, const RxfFrame *frame);
    void (*receive)(RxfRecorder *r, const struct RoceRoute *route,
                    const struct RocePacket *pkt);
    void (*drop)(RxfRecorder *r, const RxfFrame *frame, bool incoming,
                 const char *why);

    /* A packet is tried, and its message is done. Only UD gives a @route. */
    void (*execute)(RxfRecorder *r, struct RoceQp *qp,
                    const struct RoceRoute *route,
                    const struct RocePacket *pkt);
    void (*executed)(RxfRecorder *r, struct RoceQp *qp,
                     const struct RocePacket *pkt);
    /* Data of the request that is being executed waits, and is then placed */
    void (*keep_data)(RxfRecorder *r, struct RoceQp *qp);
    void (*place_data)(RxfRecorder *r, struct RoceQp *qp);
    void (*write_pmem)(RxfRecorder *r, uint32_t qpn, uint64_t offset,
                       uint64_t len);

    void (*count)(RxfRecorder *r, struct RoceQp *qp, enum rxf_counter counter);
    /* A fault that is not a frame's. @qpn may be zero. */
    void (*inject)(RxfRecorder *r, uint32_t qpn, const char *fault);
    void (*log)(RxfRecorder *r, const char *line);
};

#define RXF_RECORD(host, what, ...) \
    (G_UNLIKELY((host)->recorder) \
     ? (host)->recorder->what((host)->recorder, __VA_ARGS__) : (void)0)

#endif
