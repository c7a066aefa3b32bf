/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Input from another process, which can tell a program that its peer has a
 * message. read() is in sleep.c.
 */

/* Or the headers would define some of these themselves */
#undef _FORTIFY_SOURCE
#define __NO_INLINE__ 1

#include <errno.h>
#include <mqueue.h>
#include <rdma/rdma_user_cm.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "witness.h"

/* Returns 0 for a descriptor that has no type, and -1 for a bad one */
int file_type(int fd)
{
    int saved = errno, type;
    struct stat status;

    type = fstat(fd, &status) ? -1 : (int)(status.st_mode & S_IFMT);
    errno = saved;
    return type;
}

/* @name is such as "eventfd" */
bool is_anonymous_file(int fd, const char *name)
{
    char path[40], expected[40], target[40] = "";
    int saved = errno;
    bool same;

    snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", fd);
    snprintf(expected, sizeof(expected), "anon_inode:[%s]", name);
    same = readlink(path, target, sizeof(target) - 1) > 0 &&
           !strcmp(target, expected);
    errno = saved;
    return same;
}

/* A pipe may be from a program that talks to other nodes, such as ssh */
static void after_reading(int fd)
{
    int type = file_type(fd);

    if (type == S_IFSOCK || type == S_IFIFO) {
        note_process(RXF_NOTE_INPUT, false);
    } else if (!type && !is_channel(fd) && is_anonymous_file(fd, "eventfd")) {
        note_process(RXF_NOTE_INPUT, true);
    }
}

/* The end of a stream is news too */
ssize_t note_input(int fd, ssize_t result)
{
    if (result >= 0 && has_channels()) {
        after_reading(fd);
    }
    return result;
}

#define READS(type, name, parameters, ...) \
    INTERPOSED type name parameters \
    { \
        return note_input(fd, REAL(name)(fd, __VA_ARGS__)); \
    }

READS(ssize_t, __read_chk, (int fd, void *buf, size_t count, size_t size),
      buf, count, size)
READS(ssize_t, readv, (int fd, const struct iovec *iov, int count), iov, count)
READS(ssize_t, recv, (int fd, void *buf, size_t count, int flags),
      buf, count, flags)
READS(ssize_t, __recv_chk, (int fd, void *buf, size_t count, size_t size,
                            int flags), buf, count, size, flags)
READS(ssize_t, recvfrom, (int fd, void *buf, size_t count, int flags,
                          __SOCKADDR_ARG from, socklen_t *length),
      buf, count, flags, from, length)
READS(ssize_t, __recvfrom_chk, (int fd, void *buf, size_t count, size_t size,
                                int flags, void *from, socklen_t *length),
      buf, count, size, flags, from, length)
READS(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags),
      message, flags)
READS(int, recvmmsg, (int fd, struct mmsghdr *messages, unsigned count,
                      int flags, struct timespec *timeout),
      messages, count, flags, timeout)
READS(int, eventfd_read, (int fd, eventfd_t *value), value)

/* The C library does not come through read() for these */
#define READS_STREAM(type, name, parameters, ...) \
    INTERPOSED type name parameters \
    { \
        type result = REAL(name)(__VA_ARGS__); \
        note_input(stream->_fileno, 0); \
        return result; \
    }

READS_STREAM(char *, fgets, (char *buf, int count, FILE *stream),
             buf, count, stream)
READS_STREAM(char *, __fgets_chk, (char *buf, size_t size, int count,
                                   FILE *stream), buf, size, count, stream)
READS_STREAM(size_t, fread, (void *buf, size_t each, size_t count,
                             FILE *stream), buf, each, count, stream)
READS_STREAM(size_t, __fread_chk, (void *buf, size_t size, size_t each,
                                   size_t count, FILE *stream),
             buf, size, each, count, stream)
READS_STREAM(ssize_t, getline, (char **line, size_t *size, FILE *stream),
             line, size, stream)
READS_STREAM(ssize_t, __getdelim, (char **line, size_t *size, int end,
                                   FILE *stream), line, size, end, stream)
READS_STREAM(ssize_t, getdelim, (char **line, size_t *size, int end,
                                 FILE *stream), line, size, end, stream)

/* Only a stream whose buffer is empty reads its descriptor */
#define READS_CHARACTER(name, parameters, from, ...) \
    INTERPOSED int name parameters \
    { \
        bool reads = (from)->_IO_read_ptr >= (from)->_IO_read_end; \
        int result = REAL(name)(__VA_ARGS__); \
        note_input((from)->_fileno, reads ? 0 : -1); \
        return result; \
    }

READS_CHARACTER(fgetc, (FILE *stream), stream, stream)
READS_CHARACTER(getc, (FILE *stream), stream, stream)
READS_CHARACTER(getchar, (void), stdin)

/* The headers choose among these by the standard that a program is built for */
#define SCANS(prefix) \
    INTERPOSED int prefix##fscanf(FILE *stream, const char *format, ...) \
    { \
        static typeof(vfscanf) *_Atomic real; \
        va_list ap; \
        int result; \
        real = real ?: dlsym(RTLD_NEXT, #prefix "vfscanf"); \
        va_start(ap, format); \
        result = real(stream, format, ap); \
        va_end(ap); \
        note_input(stream->_fileno, 0); \
        return result; \
    }

SCANS(__isoc99_)
SCANS(__isoc23_)

/* Word from another process of this node, if the result is at least @least */
#define WAITS(least, type, name, parameters, ...) \
    INTERPOSED type name parameters \
    { \
        type result = REAL(name)(__VA_ARGS__); \
        if (result >= least && has_channels()) { \
            note_process(RXF_NOTE_INPUT, true); \
        } \
        return result; \
    }

WAITS(1, pid_t, wait, (int *status), status)
WAITS(1, pid_t, waitpid, (pid_t pid, int *status, int flags),
      pid, status, flags)
WAITS(1, pid_t, wait4, (pid_t pid, int *status, int flags,
                        struct rusage *usage), pid, status, flags, usage)
WAITS(0, int, sigwait, (const sigset_t *set, int *number), set, number)
WAITS(1, int, sigwaitinfo, (const sigset_t *set, siginfo_t *info), set, info)
WAITS(1, int, sigtimedwait, (const sigset_t *set, siginfo_t *info,
                             const struct timespec *timeout),
      set, info, timeout)
WAITS(0, ssize_t, msgrcv, (int id, void *buf, size_t size, long kind,
                           int flags), id, buf, size, kind, flags)
WAITS(0, ssize_t, mq_receive, (mqd_t queue, char *buf, size_t size,
                               unsigned *priority), queue, buf, size, priority)
WAITS(0, int, semop, (int id, struct sembuf *steps, size_t count),
      id, steps, count)

/* It is how librdmacm gets an event, such as that the peer has disconnected */
INTERPOSED ssize_t write(int fd, const void *buf, size_t count)
{
    ssize_t result = REAL(write)(fd, buf, count);
    struct rdma_ucm_cmd_hdr header;

    if (result == sizeof(header) + sizeof(struct rdma_ucm_get_event) &&
        has_channels()) {
        memcpy(&header, buf, sizeof(header));
        if (header.cmd == RDMA_USER_CM_CMD_GET_EVENT &&
            file_type(fd) == S_IFCHR) {
            note_process(RXF_NOTE_INPUT, false);
        }
    }
    return result;
}
