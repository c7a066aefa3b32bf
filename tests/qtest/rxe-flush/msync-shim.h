/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Between a test and the msync() that it preloads into QEMU
 */

#ifndef TESTS_QTEST_RXE_FLUSH_MSYNC_SHIM_H
#define TESTS_QTEST_RXE_FLUSH_MSYNC_SHIM_H

/* Names a SOCK_SEQPACKET socket */
#define RXF_SHIM_FD_VARIABLE "RXF_SHIM_FD"
/* Every file seems to be on tmpfs if this is set, and otherwise on a disk */
#define RXF_SHIM_TMPFS_VARIABLE "RXF_SHIM_TMPFS"

/* The shim sends this, and waits for an int: an errno, or 0 to go ahead */
typedef struct RxfSyncCall {
    uint64_t addr;
    uint64_t len;
    int64_t flags;
} RxfSyncCall;

#endif
