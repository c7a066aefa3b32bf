/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Adding the frames that one port sends to a pcap file
 *
 * All ports write to the same open file, which already has its header.
 */

#ifndef HW_RDMA_LINK_CAPTURE_H
#define HW_RDMA_LINK_CAPTURE_H

#include "hw/rdma/link/shared.h"

typedef struct LinkCapture {
    int fd;
    int64_t (*clock)(void);     /* microseconds since 1970 */
    int interface;              /* in a pcapng file; -1 if it is pcap */
    bool needs_lock;
    size_t len;
    uint8_t buffer[LINK_CHANNEL_SIZE / 2];
} LinkCapture;

LinkCapture *link_capture_new(int fd);
bool link_capture_has_room(const LinkCapture *capture, const RxfFrame *frame);
/* Points an open frame at the copy, since its own payload may yet change */
void link_capture_add(LinkCapture *capture, RxfFrame *frame);
/* Sets errno if it fails */
bool link_capture_write(LinkCapture *capture);

#endif
