/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What comes by a socket or a pipe can tell a program that its peer has a
 * message. read() is in sleep.c.
 */

/* Or the headers would define some of these themselves */
#undef _FORTIFY_SOURCE

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "witness.h"

/* The end of a stream is news too */
ssize_t note_input(int fd, ssize_t result)
{
    struct stat status;

    if (result >= 0 && has_channels() && !fstat(fd, &status) &&
        (S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode))) {
        note_process(RXF_NOTE_INPUT, 0);
    }
    return result;
}

#define INPUT(name, parameters, ...) \
    INTERPOSED ssize_t name parameters \
    { \
        return note_input(fd, REAL(name)(fd, __VA_ARGS__)); \
    }

INPUT(__read_chk, (int fd, void *buf, size_t count, size_t size),
      buf, count, size)
INPUT(readv, (int fd, const struct iovec *iov, int count), iov, count)
INPUT(recv, (int fd, void *buf, size_t count, int flags), buf, count, flags)
INPUT(__recv_chk, (int fd, void *buf, size_t count, size_t size, int flags),
      buf, count, size, flags)
INPUT(recvfrom, (int fd, void *buf, size_t count, int flags,
                 __SOCKADDR_ARG from, socklen_t *length),
      buf, count, flags, from, length)
INPUT(recvmsg, (int fd, struct msghdr *message, int flags), message, flags)
