/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * An msync() that asks the test first. Once the test hangs up, it goes ahead.
 */

#include <errno.h>
#include <linux/magic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "msync-shim.h"

/* A test must not depend on where its temporary folder is */
int fstatfs(int fd, struct statfs *fs)
{
    int ret = syscall(SYS_fstatfs, fd, fs);

    fs->f_type = getenv(RXF_SHIM_TMPFS_VARIABLE) ? TMPFS_MAGIC
                                                 : EXT4_SUPER_MAGIC;
    return ret;
}

int msync(void *addr, size_t len, int flags)
{
    RxfSyncCall call = { (uintptr_t)addr, len, flags };
    int fd = atoi(getenv(RXF_SHIM_FD_VARIABLE));
    int error;

    if (send(fd, &call, sizeof(call), MSG_NOSIGNAL) > 0 &&
        recv(fd, &error, sizeof(error), 0) > 0 && error) {
        errno = error;
        return -1;
    }
    return syscall(SYS_msync, addr, len, flags);
}
