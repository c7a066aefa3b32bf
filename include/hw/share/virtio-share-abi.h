/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-share: what a guest sees of it, beyond virtio-fs
 *
 * Linux's virtio-fs never sends FUSE_INTERRUPT, so no signal could end a wait
 * for a lock. A thread in the guest stands in for that message: it asks who is
 * waiting, looks for a signal, and answers with its next question.
 */

#ifndef HW_SHARE_VIRTIO_SHARE_ABI_H
#define HW_SHARE_VIRTIO_SHARE_ABI_H

#include <linux/ioctl.h>
#include <linux/types.h>

struct share_waiter {
    __u64 request;
    __u32 tid;
    __u32 interrupted;          /* the guest sets it, to end that request */
};

/* For root, on any directory. It blocks until a thread waits for a lock. */
#define SHARE_IOC_NEXT_WAITER _IOWR('S', 0xf0, struct share_waiter)

#endif
