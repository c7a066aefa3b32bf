/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Letting a signal end the wait for a lock on a share. These are threads of
 * process 1 so that nothing can kill them.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include "hw/share/virtio-share-abi.h"
#include "init.h"

/* FUSE waits interruptibly until a signal comes, and then no longer. */
static bool has_signal(uint32_t tid)
{
    char path[32], text[512] = "", *name_end = NULL;
    int fd;

    sprintf(path, "/proc/%u/stat", tid);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, text, sizeof(text) - 1) > 0) {
        name_end = strrchr(text, ')');
    }
    close(fd);
    return name_end && name_end[2] == 'D';
}

/* A mount of our own, which is in no tree and keeps no other busy */
static int open_share(const char *tag)
{
    int fs = fsopen("virtiofs", FSOPEN_CLOEXEC), mount, root;

    if (fs < 0 || fsconfig(fs, FSCONFIG_SET_STRING, "source", tag, 0) ||
        fsconfig(fs, FSCONFIG_CMD_CREATE, NULL, NULL, 0)) {
        err(1, "cannot mount %s; the kernel needs CONFIG_VIRTIO_FS", tag);
    }
    mount = fsmount(fs, FSMOUNT_CLOEXEC, 0);
    root = openat(mount, ".", O_RDONLY | O_CLOEXEC);
    if (root < 0) {
        err(1, "cannot open %s", tag);
    }
    close(mount);
    close(fs);
    return root;
}

static void *interrupt_waiters(void *share)
{
    struct share_waiter waiter = { 0 };

    while (!ioctl((intptr_t)share, SHARE_IOC_NEXT_WAITER, &waiter)) {
        waiter.interrupted = has_signal(waiter.tid);
    }
    return NULL;
}

void watch_locks(void)
{
    int count = atoi(getenv("rxf_shares") ?: "0");

    for (int i = 0; i < count; i++) {
        pthread_t thread;
        char tag[32];

        sprintf(tag, "share%d", i);
        if (pthread_create(&thread, NULL, interrupt_waiters,
                           (void *)(intptr_t)open_share(tag))) {
            errx(1, "cannot start a thread");
        }
    }
}
