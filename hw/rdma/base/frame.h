/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An Ethernet frame on its way
 */

#ifndef HW_RDMA_BASE_FRAME_H
#define HW_RDMA_BASE_FRAME_H

#include <stddef.h>
#include <stdint.h>

/* More than the headers of any RoCEv2 frame */
#define RXF_MAX_HEADERS 128

/*
 * Where nobody can see or change a RoCEv2 frame, it travels open, as with
 * checksum offload: @data is only its headers, its payload lies elsewhere, and
 * it has no IP checksum, padding or ICRC. RXF_MAX_HEADERS bytes of @data can
 * be read.
 */
typedef struct RxfFrame {
    const uint8_t *data;
    size_t len;
    const uint8_t *payload;     /* NULL: it is sealed, and all in @data */
    size_t payload_len;
} RxfFrame;

/* On an Ethernet */
static inline size_t rxf_frame_len(const RxfFrame *frame)
{
    return frame->len + (frame->payload ? (frame->payload_len + 7) & ~3 : 0);
}

#endif
