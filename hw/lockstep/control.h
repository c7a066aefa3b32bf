/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: the socket to the launcher, and the guest's port that it carries
 *
 * The other end is vm/lockstep.py. It sends each node a LockstepOrder and input
 * for the port. When the cluster stands again, each node answers with a series
 * of records, of which the last is LOCKSTEP_STAND.
 */

#ifndef HW_LOCKSTEP_CONTROL_H
#define HW_LOCKSTEP_CONTROL_H

#include "chardev/char.h"
#include "hw/lockstep/window.h"

#define TYPE_CHARDEV_LOCKSTEP "chardev-lockstep"

typedef struct LockstepOrder {
    int64_t until;
    uint32_t members;
    uint32_t input_len;
} LockstepOrder;

typedef enum LockstepRecordKind {
    LOCKSTEP_STAND,             /* the digest; the step's instructions */
    LOCKSTEP_OUTPUT,            /* of the port */
    LOCKSTEP_INPUT,             /* a hash of what was read; the file's path */
    LOCKSTEP_CHANGE,            /* the file's path */
    LOCKSTEP_DISTURBANCE,       /* its nanoseconds; its name */
} LockstepRecordKind;

typedef struct LockstepRecord {
    uint32_t kind;
    uint32_t len;               /* of the data that follows */
    int64_t time;
    uint64_t value;
} LockstepRecord;

typedef struct LockstepControl {
    /* The caller's to fill in */
    int32_t fd;
    char *port_id;
    void (*output)(const void *data, size_t len);

    Chardev *port;
    GByteArray *input, *records;
    QEMUTimer *feeder;
} LockstepControl;

bool lockstep_control_init(LockstepControl *control, Error **errp);
/* Forgets the input that the guest has not taken */
void lockstep_control_reset(LockstepControl *control);
/* Returns false if the launcher has gone */
bool lockstep_control_receive(LockstepControl *control, LockstepStep *step);
/* Gives the guest its input, now or as soon as it has room */
void lockstep_control_feed(LockstepControl *control);
void lockstep_control_add(LockstepControl *control, LockstepRecord record,
                          const void *data);
void lockstep_control_send(LockstepControl *control);

#endif
