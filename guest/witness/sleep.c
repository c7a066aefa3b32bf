/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The ways to sleep: read (for ibv_get_cq_event), poll, select and epoll
 */

/* Or the headers would define some of these themselves */
#undef _FORTIFY_SOURCE

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "witness.h"

/* A look into an epoll instance is slow, so only an idle loop gets one */
#define IDLE_MS     10
/* How long an asynchronous event may wait, as a completion may */
#define UNREAD_MS   400

atomic_bool has_waited;

long long now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* An alarm serves some programs for a timeout */
static bool has_timed_out(ssize_t result, long long start)
{
    return !result || (result < 0 && errno == EINTR &&
                       now_ms() - start >= SHORTEST_MS);
}

/* Gives what @call returns. A thread that is cancelled in it wakes too. */
#define SLEEP(sleep, caller, start, call) ({ \
    ssize_t result; \
    sleep_begin(sleep, caller); \
    pthread_cleanup_push(sleep_end, sleep); \
    result = call; \
    (sleep)->timed_out = has_timed_out(result, start); \
    pthread_cleanup_pop(true); \
    result; \
})

static bool is_checked(int ms)
{
    if (!has_channels()) {
        return false;
    }
    has_waited = true;
    return ms < 0 || ms >= SHORTEST_MS;
}

/* Negative is for ever. One that is invalid is left for Linux to refuse. */
static int to_ms(time_t seconds, long nanoseconds)
{
    if (seconds < 0 || nanoseconds < 0 || nanoseconds >= 1000000000) {
        return 0;
    }
    return seconds >= INT_MAX / 1000 - 1
           ? -1 : seconds * 1000 + (nanoseconds + 999999) / 1000000;
}

static int timeval_ms(const struct timeval *timeout)
{
    return timeout ? to_ms(timeout->tv_sec + timeout->tv_usec / 1000000,
                           timeout->tv_usec % 1000000 * 1000) : -1;
}

static int timespec_ms(const struct timespec *timeout)
{
    return timeout ? to_ms(timeout->tv_sec, timeout->tv_nsec) : -1;
}

INTERPOSED ssize_t read(int fd, void *buf, size_t count)
{
    typeof(read) *real_read = REAL(read);
    Sleep sleep = { 0 };
    long long start;

    if (count != sizeof(struct ib_uverbs_comp_event_desc) || !is_channel(fd) ||
        fcntl(fd, F_GETFL) & O_NONBLOCK) {
        return note_input(fd, real_read(fd, buf, count));
    }
    has_waited = true;
    start = now_ms();
    sleep_add(&sleep, fd, false);
    return SLEEP(&sleep, CALLER, start, real_read(fd, buf, count));
}

static Sleep polled(const struct pollfd *fds, nfds_t count)
{
    Sleep sleep = { 0 };

    for (nfds_t i = 0; i < count; i++) {
        if (fds[i].fd >= 0 && fds[i].events & (POLLIN | POLLRDNORM)) {
            sleep_add(&sleep, fds[i].fd, false);
        }
    }
    return sleep;
}

/* Linux stops at the last descriptor, so @count may be far beyond the set */
static Sleep selected(int count, const fd_set *readable)
{
    Sleep sleep = { 0 };

    for (int fd = 0; readable && fd < MIN(count, FD_SETSIZE); fd++) {
        if (FD_ISSET(fd, readable)) {
            sleep_add(&sleep, fd, false);
        }
    }
    return sleep;
}

/* The body of a function that waits @ms for the descriptors in @awaited */
#define WAIT(ms, awaited, call) ({ \
    long long start; \
    Sleep sleep; \
    if (!is_checked(ms)) { \
        return call; \
    } \
    start = now_ms(); \
    sleep = awaited; \
    SLEEP(&sleep, CALLER, start, call); \
})

INTERPOSED int poll(struct pollfd *fds, nfds_t count, int ms)
{
    return WAIT(ms, polled(fds, count), REAL(poll)(fds, count, ms));
}

INTERPOSED int __poll_chk(struct pollfd *fds, nfds_t count, int ms, size_t size)
{
    return WAIT(ms, polled(fds, MIN(count, size / sizeof(*fds))),
                REAL(__poll_chk)(fds, count, ms, size));
}

INTERPOSED int ppoll(struct pollfd *fds, nfds_t count,
                     const struct timespec *timeout, const sigset_t *mask)
{
    return WAIT(timespec_ms(timeout), polled(fds, count),
                REAL(ppoll)(fds, count, timeout, mask));
}

INTERPOSED int __ppoll_chk(struct pollfd *fds, nfds_t count,
                           const struct timespec *timeout, const sigset_t *mask,
                           size_t size)
{
    return WAIT(timespec_ms(timeout),
                polled(fds, MIN(count, size / sizeof(*fds))),
                REAL(__ppoll_chk)(fds, count, timeout, mask, size));
}

INTERPOSED int select(int count, fd_set *in, fd_set *out, fd_set *errors,
                      struct timeval *timeout)
{
    return WAIT(timeval_ms(timeout), selected(count, in),
                REAL(select)(count, in, out, errors, timeout));
}

INTERPOSED int pselect(int count, fd_set *in, fd_set *out, fd_set *errors,
                       const struct timespec *timeout, const sigset_t *mask)
{
    return WAIT(timespec_ms(timeout), selected(count, in),
                REAL(pselect)(count, in, out, errors, timeout, mask));
}

static Sleep in_epoll(int fd)
{
    Sleep sleep = { 0 };

    sleep_add(&sleep, fd, false);
    return sleep;
}

/* Some event loops are older than the C library's functions for these */
INTERPOSED long syscall(long number, ...)
{
    va_list ap;
    long a[6];

    va_start(ap, number);
    for (int i = 0; i < 6; i++) {
        a[i] = va_arg(ap, long);
    }
    va_end(ap);

#define CALL call_linux(number, a)
    switch (number) {
    case SYS_read:
        return note_input(a[0], CALL);
    case SYS_poll:
        return WAIT(a[2], polled((void *)a[0], (unsigned)a[1]), CALL);
    case SYS_ppoll:
        return WAIT(timespec_ms((void *)a[2]),
                    polled((void *)a[0], (unsigned)a[1]), CALL);
    case SYS_select:
        return WAIT(timeval_ms((void *)a[4]), selected(a[0], (void *)a[1]),
                    CALL);
    case SYS_pselect6:
        return WAIT(timespec_ms((void *)a[4]), selected(a[0], (void *)a[1]),
                    CALL);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return WAIT(a[3], in_epoll(a[0]), CALL);
    case SYS_epoll_pwait2:
        return WAIT(timespec_ms((void *)a[3]), in_epoll(a[0]), CALL);
    case SYS_io_uring_setup:
    case SYS_io_uring_enter:
    case SYS_io_uring_register:
        return uring_syscall(number, a, CALLER);
    default:
        return CALL;
    }
}

/* A call of epoll_pwait, which is made in parts */
typedef struct Epoll {
    int fd;
    struct epoll_event *events;
    int most, ms;
    const sigset_t *mask;
    long long start;
} Epoll;

static int wait_part(Epoll *epoll, int ms)
{
    if (epoll->ms >= 0) {
        ms = ms < 0 ? epoll->ms : MIN(ms, epoll->ms);
        epoll->ms -= ms;
    }
    return REAL(epoll_pwait)(epoll->fd, epoll->events, epoll->most, ms,
                             epoll->mask);
}

static int wait_for_rest(Epoll *epoll, const Sleep *sleep)
{
    int result = 0;

    if (sleep_misses_event(sleep, false)) {
        result = wait_part(epoll, UNREAD_MS);
        if (has_timed_out(result, epoll->start)) {
            sleep_misses_event(sleep, true);
        }
    }
    return result ?: wait_part(epoll, -1);
}

static int wait_when_idle(Epoll *epoll, Caller caller)
{
    Sleep sleep = in_epoll(epoll->fd);

    return SLEEP(&sleep, caller, epoll->start, wait_for_rest(epoll, &sleep));
}

static void restore_signals(void *mask)
{
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

/* Signals are held between the parts, so that one still ends the wait */
static int wait_in_parts(Epoll epoll, Caller caller)
{
    sigset_t all, before;
    int result;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_cleanup_push(restore_signals, &before);
    epoll.mask = epoll.mask ?: &before;
    epoll.start = now_ms();
    result = wait_part(&epoll, IDLE_MS) ?: wait_when_idle(&epoll, caller);
    pthread_cleanup_pop(true);
    return result;
}

INTERPOSED int epoll_wait(int fd, struct epoll_event *events, int most, int ms)
{
    Epoll epoll = { fd, events, most, ms, NULL, 0 };

    return is_checked(ms) ? wait_in_parts(epoll, CALLER)
                          : REAL(epoll_wait)(fd, events, most, ms);
}

INTERPOSED int epoll_pwait(int fd, struct epoll_event *events, int most, int ms,
                           const sigset_t *mask)
{
    Epoll epoll = { fd, events, most, ms, mask, 0 };

    return is_checked(ms) ? wait_in_parts(epoll, CALLER)
                          : REAL(epoll_pwait)(fd, events, most, ms, mask);
}

INTERPOSED int epoll_pwait2(int fd, struct epoll_event *events, int most,
                            const struct timespec *timeout,
                            const sigset_t *mask)
{
    Epoll epoll = { fd, events, most, timespec_ms(timeout), mask, 0 };

    return is_checked(epoll.ms)
           ? wait_in_parts(epoll, CALLER)
           : REAL(epoll_pwait2)(fd, events, most, timeout, mask);
}
