/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Adding the frames that one port sends to a pcap file
 */

#include <errno.h>
#include <unistd.h>

#include "hw/rdma/link/capture.h"
#include "hw/rdma/roce/wire/packet.h"

#define PCAPNG_PACKET 6

typedef struct FrameHeader {
    uint32_t seconds, microseconds;
    uint32_t stored_len, len;
} FrameHeader;

/* pcapng's, whose block ends with padding and with its length again */
typedef struct BlockHeader {
    uint32_t type, block_len, interface;
    uint32_t microseconds_high, microseconds_low;
    uint32_t stored_len, len;
} BlockHeader;

static uint32_t block_len(uint32_t len)
{
    return sizeof(BlockHeader) + ((len + 3) & ~3) + sizeof(uint32_t);
}

LinkCapture *link_capture_new(int fd)
{
    LinkCapture *capture = g_new0(LinkCapture, 1);

    capture->fd = fd;
    capture->clock = g_get_real_time;
    capture->interface = -1;
    /* Writes to a file do not mix, but long ones to a pipe do */
    capture->needs_lock = lseek(fd, 0, SEEK_CUR) < 0;
    return capture;
}

bool link_capture_has_room(const LinkCapture *capture, const RxfFrame *frame)
{
    return capture->len + block_len(rxf_frame_len(frame)) <=
           sizeof(capture->buffer);
}

/* Returns where the frame goes */
static uint8_t *add_record(LinkCapture *capture, uint32_t len)
{
    uint8_t *out = capture->buffer + capture->len;
    int64_t now = capture->clock();
    FrameHeader header = { now / G_USEC_PER_SEC, now % G_USEC_PER_SEC, len,
                           len };
    BlockHeader block = { PCAPNG_PACKET, block_len(len), capture->interface,
                          now >> 32, now, len, len };
    uint32_t end[] = { 0, block.block_len };

    if (capture->interface < 0) {
        capture->len += sizeof(header) + len;
        return mempcpy(out, &header, sizeof(header));
    }
    capture->len += block.block_len;
    memcpy(out + block.block_len - sizeof(end), end, sizeof(end));
    return mempcpy(out, &block, sizeof(block));
}

void link_capture_add(LinkCapture *capture, RxfFrame *frame)
{
    uint32_t len = rxf_frame_len(frame);
    uint8_t *out = add_record(capture, len);

    if (frame->payload) {
        roce_frame_write(frame, out);
        frame->payload = out + frame->len;
    } else {
        memcpy(out, frame->data, len);
    }
}

static bool lock(const LinkCapture *capture, int command)
{
    return !capture->needs_lock ||
           !TEMP_FAILURE_RETRY(lockf(capture->fd, command, 0));
}

bool link_capture_write(LinkCapture *capture)
{
    size_t len = capture->len;
    ssize_t written;

    capture->len = 0;
    if (!len) {
        return true;
    }
    if (!lock(capture, F_LOCK)) {
        return false;
    }
    for (size_t done = 0; done < len; done += written) {
        written = TEMP_FAILURE_RETRY(write(capture->fd, capture->buffer + done,
                                           len - done));
        if (written < 0) {
            return false;
        }
    }
    return lock(capture, F_ULOCK);
}
