/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Giving a restored guest the right time, and randomness of its own.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "init.h"

void refresh(const Refresh *fresh)
{
    struct timespec now = { fresh->seconds, fresh->nanoseconds };
    int fd = open("/dev/urandom", O_WRONLY);

    if (fd < 0 || write(fd, fresh->seed, sizeof(fresh->seed)) < 0 ||
        ioctl(fd, RNDRESEEDCRNG) || clock_settime(CLOCK_REALTIME, &now)) {
        err(1, "cannot refresh the guest");
    }
    close(fd);
}
