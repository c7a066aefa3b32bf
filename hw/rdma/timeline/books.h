/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the recorder of one NIC remembers, to link each event to its cause
 *
 * Books are opened when they are first needed, and are not saved. What they
 * lack costs a link, and never makes a wrong one.
 */

#ifndef HW_RDMA_TIMELINE_BOOKS_H
#define HW_RDMA_TIMELINE_BOOKS_H

#include "hw/rdma/roce/transport/conn.h"
#include "hw/rdma/timeline/log.h"

/* More than shuffling holds back */
#define TIMELINE_MAX_UNWRITTEN 256

typedef struct TimelineRing {
    TimelineLink *slots;        /* the post or the completion in each */
    uint32_t num_slots;
    /* From the notes */
    TimelineString *sites;
    GString *stack;             /* while its parts arrive */
    char names[2][RXF_NOTE_NAME_LEN];
    TimelineString names_string;
} TimelineRing;

/* A request that may write to pmem: the peer's by its packet, or else ours */
typedef struct TimelineWriter {
    uint64_t packet;
    TimelineLink post;
} TimelineWriter;

typedef struct TimelineBooks {
    TimelineRing ring;          /* a QP's send ring, or the object's only one */
    TimelineRing receives;
    TimelineLink receive;       /* the post of the QP's current one */
    TimelineLink effect;        /* that is about to complete it */
    TimelineRecord executing;   /* the effect that a packet is to have */
    TimelineWriter writer, late_writer;
} TimelineBooks;

/* A request that has ended, until its completion is written */
typedef struct TimelineUnwritten {
    uint32_t qpn;
    bool receive;
    const char *name;
    TimelineLink post, effect;
} TimelineUnwritten;

typedef struct TimelineRecorder {
    RxfRecorder hooks;
    TimelineLog *log;
    RoceTransport *transport;
    uint8_t rail;
    size_t slots;               /* books.c: in all rings' books */
    /* requests.c */
    TimelineUnwritten unwritten[TIMELINE_MAX_UNWRITTEN];
    uint32_t num_unwritten;
    /* packets.c */
    TimelineRecord transmitted;
} TimelineRecorder;

TimelineBooks *timeline_books(RoceObject *obj);
void timeline_close_books(TimelineRecorder *recorder, RoceObject *obj);
/* For when the entries of its rings are discarded or moved */
void timeline_forget_slots(TimelineRecorder *recorder, RoceObject *obj);
/* NULL if all rings' books together are too large */
TimelineLink *timeline_slot(TimelineRecorder *recorder, TimelineRing *books,
                            const RoceRing *ring, uint32_t index);
/* Gives it its name and rail, and adds it */
TimelineLink timeline_record(TimelineRecorder *recorder, const char *name,
                             TimelineRecord *record);
uint64_t timeline_mac(const uint8_t *mac);

static inline TimelineRecorder *timeline_of(RxfRecorder *hooks)
{
    return RXF_CONTAINER_OF(hooks, TimelineRecorder, hooks);
}

#endif
