/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Whether the program has changed a buffer
 *
 * A buffer is copied when the NIC is given it, and compared later. The NIC's
 * own writes are logged, since a program may aim two requests at one place.
 * A request's own data also goes into its copy, packet by packet.
 */

#ifndef HW_RDMA_SANITIZE_BUFFER_H
#define HW_RDMA_SANITIZE_BUFFER_H

#include "hw/rdma/roce/verbs/key.h"

#define SAN_RUN         16384
#define SAN_LOG_LEN     65536
#define SAN_MAX_COPIES  (UINT64_C(1) << 30)

typedef struct SanWrite {
    uint64_t addr, len;
    uintptr_t copy;             /* the place in a copy that has it too, or 0 */
} SanWrite;

/* The latest writes of all of a machine's NICs */
typedef struct SanLog {
    uint64_t writes;
    uint64_t sealed;            /* those before this one cannot grow */
    uint8_t *copy;              /* where the next @room bytes go too */
    uint64_t room;
    SanWrite latest[SAN_LOG_LEN];
} SanLog;

typedef struct SanBuffers {
    RoceVerbs *verbs;
    SanLog *log;
    uint64_t bytes;             /* in all copies */
    uint8_t scratch[SAN_RUN];   /* QEMU would clear a local one each time */
} SanBuffers;

typedef struct SanBuffer {
    RoceSgl sgl;
    uint8_t *copy;              /* NULL: it is not compared */
    uint64_t length;            /* of the copy */
    uint64_t since;             /* in the log */
} SanBuffer;

typedef struct SanChange {
    uint64_t offset, addr;
    uint8_t was, is;
    bool by_nic;                /* with SAN_OK: the NIC has changed it */
} SanChange;

typedef enum SanResult {
    SAN_OK,                     /* also if the key is bad: the NIC says that */
    SAN_CHANGED,
    SAN_ABSENT,                 /* an on-demand page */
    SAN_NO_ROOM,
    SAN_PAST_LOG,               /* changed, but by whom is forgotten */
} SanResult;

void san_log_write(SanLog *log, uint64_t addr, const void *data, uint64_t len);

/* The region that holds an SGE, or NULL */
const RoceKey *san_sge_region(RoceVerbs *verbs, uint32_t pd,
                              const struct rxf_sge *sge, RoceSpan *span);

SanResult san_buffer_snapshot(SanBuffers *buffers, SanBuffer *buffer);
void san_buffer_drop(SanBuffers *buffers, SanBuffer *buffer);
/* From @start up to @end. Unless the result is SAN_OK, the copy is dropped. */
SanResult san_buffer_compare(SanBuffers *buffers, SanBuffer *buffer,
                             uint64_t start, uint64_t end, SanChange *change);
/* The next writes are these bytes of @buffer; or with NULL, of no request */
void san_log_aim(SanLog *log, const SanBuffer *buffer, uint64_t offset,
                 uint64_t len);

#endif
