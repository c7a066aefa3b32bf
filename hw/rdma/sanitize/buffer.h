/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Whether the program has changed a buffer
 *
 * A buffer is copied when the NIC is given it, and compared later. The NIC's
 * own writes are logged, since a program may aim two requests at one place.
 */

#ifndef HW_RDMA_SANITIZE_BUFFER_H
#define HW_RDMA_SANITIZE_BUFFER_H

#include "hw/rdma/roce/verbs/key.h"

/* What a new queue may copy whole. Each byte posted earns 1/SAN_EARNING. */
#define SAN_CREDIT      (64 << 20)
#define SAN_EARNING     16

typedef struct SanWrite {
    uint64_t addr, len;
} SanWrite;

typedef struct SanBuffers {
    RoceVerbs *verbs;
    size_t bytes;               /* in all copies */
    SanWrite *log;              /* of the latest */
    uint64_t writes;
    uint64_t sealed;            /* those before this one cannot grow */
    uint8_t scratch[4096];      /* QEMU would clear a local one each time */
} SanBuffers;

/* Pieces that are spread evenly over the buffer, from its start to its end */
typedef struct SanBuffer {
    RoceSgl sgl;
    uint8_t *copy;              /* NULL: it is not watched */
    uint32_t pieces, piece_len;
    uint64_t since;             /* in the log */
} SanBuffer;

typedef struct SanChange {
    uint64_t offset, addr;
    uint8_t was, is;
} SanChange;

void san_buffers_init(SanBuffers *buffers, RoceVerbs *verbs);
void san_buffers_cleanup(SanBuffers *buffers);
void san_buffers_log(SanBuffers *buffers, uint64_t addr, uint64_t len);

/* The region that holds an SGE, or NULL */
const RoceKey *san_sge_region(RoceVerbs *verbs, uint32_t pd,
                              const struct rxf_sge *sge, RoceSpan *span);

/* Copies all of it if *@credit will pay for that, or else samples */
void san_buffer_watch(SanBuffers *buffers, SanBuffer *buffer, int64_t *credit);
void san_buffer_drop(SanBuffers *buffers, SanBuffer *buffer);
/* One that has changed, whoever did it, is not watched any further */
bool san_buffer_changed(SanBuffers *buffers, SanBuffer *buffer,
                        SanChange *change);

#endif
