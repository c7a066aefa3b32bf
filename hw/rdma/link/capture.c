/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Adding the frames that one port sends to a pcap file
 */

#include <errno.h>
#include <unistd.h>

#include "hw/rdma/link/capture.h"
#include "hw/rdma/roce/wire/packet.h"

typedef struct FrameHeader {
    uint32_t seconds, microseconds;
    uint32_t stored_len, len;
} FrameHeader;

LinkCapture *link_capture_new(int fd)
{
    LinkCapture *capture = g_new0(LinkCapture, 1);

    capture->fd = fd;
    /* Writes to a file do not mix, but long ones to a pipe do */
    capture->needs_lock = lseek(fd, 0, SEEK_CUR) < 0;
    return capture;
}

bool link_capture_has_room(const LinkCapture *capture, const RxfFrame *frame)
{
    return capture->len + sizeof(FrameHeader) + rxf_frame_len(frame) <=
           sizeof(capture->buffer);
}

void link_capture_add(LinkCapture *capture, RxfFrame *frame)
{
    uint32_t len = rxf_frame_len(frame);
    int64_t now = g_get_real_time();
    FrameHeader header = { now / G_USEC_PER_SEC, now % G_USEC_PER_SEC, len,
                           len };
    uint8_t *out = mempcpy(capture->buffer + capture->len, &header,
                           sizeof(header));

    if (frame->payload) {
        roce_frame_write(frame, out);
        frame->payload = out + frame->len;
    } else {
        memcpy(out, frame->data, len);
    }
    capture->len += sizeof(header) + len;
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
