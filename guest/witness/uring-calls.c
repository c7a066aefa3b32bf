/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The two ways into an io_uring that can be seen: syscall(), and liburing
 */

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "uring.h"

/* Linux's, which the headers of an older guest lack */
#define SETUP_NO_SQARRAY        (1 << 16)
#define ENTER_REGISTERED_RING   (1 << 4)

typedef struct RawRing {
    struct RawRing *next;
    int fd;
    struct io_uring_params params;
    char *rings;                /* both, since Linux 5.4 */
    void *sqes;
} RawRing;

static RawRing *_Atomic raw_rings;
/* liburing calls its own functions, and its older releases call syscall() */
static THREAD_LOCAL bool in_liburing;

static RawRing *find_raw(int fd)
{
    RawRing *it = raw_rings;

    while (it && it->fd != fd) {
        it = it->next;
    }
    return it;
}

static void add_raw(int fd, const struct io_uring_params *params)
{
    RawRing *it;

    if (!take_lock()) {
        return;
    }
    it = find_raw(fd);
    if (it) {
        *it = (RawRing) { it->next, fd, *params, NULL, NULL };
    } else {
        it = malloc(sizeof(*it));
        if (it) {
            *it = (RawRing) { raw_rings, fd, *params, NULL, NULL };
            raw_rings = it;
        }
    }
    drop_lock();
    uring_open(fd);
}

void uring_mapped(int fd, off_t offset, void *addr)
{
    RawRing *it = addr == MAP_FAILED ? NULL : find_raw(fd);

    if (it && offset == IORING_OFF_SQES) {
        it->sqes = addr;
    } else if (it && offset == IORING_OFF_SQ_RING) {
        it->rings = addr;
    }
}

static bool view_raw(int fd, UringView *view)
{
    const RawRing *it = find_raw(fd);
    const struct io_uring_params *params;

    if (!it || !it->rings || !it->sqes) {
        return false;
    }
    params = &it->params;
    *view = (UringView) {
        fd, params->flags, params->sq_entries, params->cq_entries,
        .sq_head = (void *)(it->rings + params->sq_off.head),
        .sq_tail = (void *)(it->rings + params->sq_off.tail),
        .cq_tail = (void *)(it->rings + params->cq_off.tail),
        .sq_array = params->flags & SETUP_NO_SQARRAY
                    ? NULL : (void *)(it->rings + params->sq_off.array),
        .sqes = it->sqes,
        .cqes = (void *)(it->rings + params->cq_off.cqes),
    };
    return true;
}

static long enter_raw(const long *a, Caller caller)
{
    unsigned least = a[2], flags = a[3];
    UringView view;
    UringCall call;
    long result;

    if (flags & ENTER_REGISTERED_RING || !view_raw(a[0], &view)) {
        uring_lose_track();
        return call_linux(SYS_io_uring_enter, a);
    }
    uring_enter(&view, &call, least && flags & IORING_ENTER_GETEVENTS, caller);
    result = call_linux(SYS_io_uring_enter, a);
    uring_leave(&view, &call);
    return result;
}

long uring_syscall(long number, const long *a, Caller caller)
{
    long result;

    if (number == SYS_io_uring_enter && !in_liburing) {
        return enter_raw(a, caller);
    }
    result = call_linux(number, a);
    if (number == SYS_io_uring_setup && result >= 0) {
        add_raw(result, (void *)a[1]);
    } else if (number == SYS_io_uring_register &&
               ((unsigned)a[1] == IORING_REGISTER_EVENTFD ||
                (unsigned)a[1] == IORING_REGISTER_EVENTFD_ASYNC)) {
        uring_lose_track();
    }
    return result;
}

/* What is read of liburing's struct io_uring, which is part of its ABI */
typedef struct Liburing {
    const uint32_t *sq_head, *unread1[2], *sq_entries, *unread2[3];
    const struct io_uring_sqe *sqes;
    uint32_t unread3, sq_tail;
    uint64_t unread4[4];
    const uint32_t *unread5, *cq_tail, *unread6, *cq_entries, *unread7[2];
    const struct io_uring_cqe *cqes;
    uint64_t unread8[4];
    uint32_t flags;
    int fd;
} Liburing;

typedef int LiburingFn(Liburing *ring, long a, long b, long c, long d, long e);

/* A plugin's liburing is not among the libraries that follow ours */
static LiburingFn *find_function(const char *name, void *caller)
{
    void *function = dlsym(RTLD_NEXT, name);
    Dl_info info = { 0 };

    dladdr(caller, &info);
    for (int i = 0; !function && i < 2; i++) {
        void *library = dlopen(i ? "liburing.so.2" : info.dli_fname,
                               RTLD_LAZY | RTLD_NOLOAD);

        function = library ? dlsym(library, name) : NULL;
    }
    return function;
}

typedef enum Effect { SUBMITS, WAITS, SIGNALS_EVENTFD, CLOSES } Effect;

static int call_liburing(LiburingFn *function, Effect effect, Liburing *ring,
                         const long *a, Caller caller)
{
    UringView view;
    UringCall call;
    int result;

    if (effect == CLOSES) {
        uring_close(ring->fd);
    } else if (effect == SIGNALS_EVENTFD || ring->fd < 0) {
        uring_lose_track();
    }
    if (in_liburing || effect > WAITS || ring->fd < 0) {
        return function(ring, a[0], a[1], a[2], a[3], a[4]);
    }
    view = (UringView) {
        ring->fd, ring->flags, *ring->sq_entries, *ring->cq_entries,
        .sq_head = ring->sq_head, .sq_tail = &ring->sq_tail,
        .cq_tail = ring->cq_tail, .sqes = ring->sqes, .cqes = ring->cqes,
    };
    uring_enter(&view, &call, effect == WAITS, caller);
    in_liburing = true;
    result = function(ring, a[0], a[1], a[2], a[3], a[4]);
    in_liburing = false;
    uring_leave(&view, &call);
    return result;
}

/* None takes more than these words, and each ignores those that it lacks */
#define LIBURING(name, effect) \
    INTERPOSED int name(Liburing *ring, long a, long b, long c, long d, \
                        long e) \
    { \
        static LiburingFn *_Atomic real; \
        real = real ?: find_function(#name, __builtin_return_address(0)); \
        return call_liburing(real, effect, ring, (long[]) { a, b, c, d, e }, \
                             CALLER); \
    }

LIBURING(io_uring_submit, SUBMITS)
LIBURING(io_uring_submit_and_get_events, SUBMITS)
LIBURING(__io_uring_get_cqe, WAITS)
LIBURING(io_uring_wait_cqes, WAITS)
LIBURING(io_uring_wait_cqes_min_timeout, WAITS)
LIBURING(io_uring_wait_cqe_timeout, WAITS)
LIBURING(io_uring_submit_and_wait, WAITS)
LIBURING(io_uring_submit_and_wait_timeout, WAITS)
LIBURING(io_uring_submit_and_wait_min_timeout, WAITS)
LIBURING(io_uring_submit_and_wait_reg, WAITS)
LIBURING(io_uring_register_eventfd, SIGNALS_EVENTFD)
LIBURING(io_uring_register_eventfd_async, SIGNALS_EVENTFD)
LIBURING(io_uring_queue_exit, CLOSES)
