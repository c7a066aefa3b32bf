/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Sleeps in io_uring
 *
 * Linux does not say what a ring waits for. So its entries are followed as they
 * are submitted and completed, by way of syscall() or of liburing's shared
 * library. A ring that is used in any other way is reported as unchecked.
 */

#ifndef WITNESS_URING_H
#define WITNESS_URING_H

#include <linux/io_uring.h>

#include "witness.h"

/* Where a ring's parts are, in the program's own mappings */
typedef struct UringView {
    int fd;
    uint32_t flags, sq_entries, cq_entries;
    const uint32_t *sq_head, *sq_tail, *cq_tail;
    const uint32_t *sq_array;   /* NULL: entries are submitted in order */
    const struct io_uring_sqe *sqes;
    const struct io_uring_cqe *cqes;
} UringView;

/* A call that submits, and perhaps waits */
typedef struct UringCall {
    Sleep sleep;
    long long start;
    bool has_unread_event;
} UringCall;

void uring_enter(const UringView *view, UringCall *call, bool waits,
                 Caller caller);
void uring_leave(const UringView *view, UringCall *call);
void uring_open(int fd);
void uring_close(int fd);
/* Some sleep cannot be checked */
void uring_lose_track(void);

#endif
