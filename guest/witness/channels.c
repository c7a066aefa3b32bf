/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The descriptors that bring a device's events, and which a sleep waits for
 */

#include <errno.h>
#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "witness.h"

#define MAX_NESTING 5           /* Linux's */

typedef struct Channel {
    struct Channel *next;
    struct ibv_context *context;
    struct ibv_cq *cq;          /* NULL: it is for asynchronous events */
} Channel;

static Channel *_Atomic channels;

bool has_channels(void)
{
    return channels;
}

/* libibverbs may open a context's only when the provider has returned */
static int fd_of(const Channel *it)
{
    return it->cq ? it->cq->channel->fd : it->context->async_fd;
}

static void add(struct ibv_context *context, struct ibv_cq *cq)
{
    Channel *it = malloc(sizeof(*it));

    if (it && take_lock()) {
        *it = (Channel) { channels, context, cq };
        channels = it;
        drop_lock();
    }
}

void add_async_channel(struct ibv_context *context)
{
    add(context, NULL);
}

void add_cq(struct ibv_cq *cq)
{
    if (cq->channel) {
        add(cq->context, cq);
    }
}

static void take_out(const struct ibv_context *context, const struct ibv_cq *cq)
{
    Channel *first, **link = &first, *it;

    if (!take_lock()) {
        return;
    }
    for (first = channels; (it = *link);) {
        if (cq ? it->cq == cq : it->context == context) {
            *link = it->next;
            free(it);
        } else {
            link = &it->next;
        }
    }
    channels = first;
    drop_lock();
}

void remove_cq(struct ibv_cq *cq)
{
    take_out(NULL, cq);
}

void forget_channels(const struct ibv_context *context)
{
    if (context) {
        take_out(context, NULL);
    } else {
        channels = NULL;
    }
}

void note_process(enum rxf_note_type type, uint64_t value)
{
    if (!take_lock()) {
        return;
    }
    if (channels) {
        note(&(struct rxf_user_note) { channels->context, RXF_ABOUT_PROCESS,
                                       .type = type, .value = value });
    }
    drop_lock();
}

static bool has_io_uring(void)
{
    static const char name[] = "anon_inode:[io_uring]";
    char target[sizeof(name)];
    bool found = false;
    glob_t fds;

    if (glob("/proc/self/fd/[0-9]*", GLOB_NOSORT, NULL, &fds)) {
        return false;
    }
    for (size_t i = 0; i < fds.gl_pathc && !found; i++) {
        found = readlink(fds.gl_pathv[i], target, sizeof(target)) ==
                sizeof(name) - 1 && !memcmp(target, name, sizeof(name) - 1);
    }
    globfree(&fds);
    return found;
}

static atomic_ulong armings;

/* Linux does not say what one waits for */
void meet_io_uring(void)
{
    static atomic_bool told;

    if (armings && !atomic_exchange(&told, true)) {
        note_process(RXF_NOTE_GAP, RXF_GAP_IO_URING);
    }
}

/* liburing makes its own system calls, so look for one, ever more seldom */
void arm(struct ibv_cq *cq)
{
    int saved = errno;

    if (cq->channel && __builtin_popcountl(++armings) == 1 && has_io_uring()) {
        meet_io_uring();
    }
    errno = saved;
}

bool is_channel(int fd)
{
    const Channel *it;

    if (!channels || !take_lock()) {
        return false;
    }
    for (it = channels; it && fd_of(it) != fd; it = it->next) {
        continue;
    }
    drop_lock();
    return it;
}

/* The names that the headers now give strtoul and sscanf need glibc 2.38 */
unsigned long old_strtoul(const char *, char **, int) __asm__("strtoul");

static void await(Sleep *sleep, int fd, bool edge, int depth);

/* Linux knows best what is in it, and what EPOLLONESHOT has disabled */
static void await_members(Sleep *sleep, int epoll, bool edge, int depth)
{
    char line[200];
    unsigned events;
    FILE *file;
    int fd;

    snprintf(line, sizeof(line), "/proc/thread-self/fdinfo/%d", epoll);
    file = fopen(line, "re");
    if (!file) {
        note_process(RXF_NOTE_GAP, RXF_GAP_EPOLL);
        return;
    }
    while (fgets(line, sizeof(line), file)) {
        char *rest = strstr(line, "events:");

        if (strncmp(line, "tfd:", 4) || !rest) {
            continue;
        }
        fd = old_strtoul(line + strlen("tfd:"), NULL, 10);
        events = old_strtoul(rest + strlen("events:"), NULL, 16);
        if (events & EPOLLIN) {
            await(sleep, fd, edge || events & EPOLLET, depth + 1);
        }
    }
    fclose(file);
}

static void await(Sleep *sleep, int fd, bool edge, int depth)
{
    struct Awaited *more;
    struct stat status;

    if (is_channel(fd)) {
        more = realloc(sleep->fds, (sleep->count + 1) * sizeof(*more));
        if (more) {
            sleep->fds = more;
            more[sleep->count++] = (struct Awaited) { fd, edge };
        }
    } else if (depth < MAX_NESTING && !fstat(fd, &status) &&
               !(status.st_mode & S_IFMT)) {
        /* It has no type, so it may be an epoll instance */
        await_members(sleep, fd, edge, depth);
    }
}

void sleep_add(Sleep *sleep, int fd)
{
    int saved = errno, state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    await(sleep, fd, false, 0);
    pthread_setcancelstate(state, NULL);
    errno = saved;
}

static const struct Awaited *find(const Sleep *sleep, const Channel *it)
{
    for (size_t i = 0; i < sleep->count; i++) {
        if (sleep->fds[i].fd == fd_of(it)) {
            return &sleep->fds[i];
        }
    }
    return NULL;
}

/* Not by poll(), at which a thread can be cancelled with the lock */
static bool has_stale_event(const struct Awaited *awaited)
{
    struct pollfd readable = { awaited->fd, POLLIN, 0 };
    struct timespec at_once = { 0 };
    int saved = errno;
    bool stale = awaited->edge &&
                 syscall(SYS_ppoll, &readable, 1, &at_once, NULL, 0) > 0;

    errno = saved;
    return stale;
}

/* With no other thread, none can have been left an event to act on */
static bool is_past_events(const struct Awaited *awaited)
{
    return __libc_single_threaded || has_stale_event(awaited);
}

static void tell(const Sleep *sleep, enum rxf_note_type type)
{
    const struct Awaited *awaited;
    size_t cqs = 0;

    if (!sleep->count || !take_lock()) {
        return;
    }
    for (const Channel *it = channels; it; it = it->next) {
        cqs += it->cq && find(sleep, it);
    }
    for (const Channel *it = channels; it; it = it->next) {
        awaited = it->cq ? find(sleep, it) : NULL;
        if (!awaited) {
            continue;
        }
        note(&(struct rxf_user_note) {
            it->context, RXF_ABOUT_CQ, it->cq->handle, type,
            type == RXF_NOTE_WAKE ? sleep->timed_out :
            (cqs == 1 ? RXF_SLEEP_ALONE : 0) |
            (is_past_events(awaited) ? RXF_SLEEP_PAST_EVENTS : 0),
            .stack = type == RXF_NOTE_WAKE ? NULL : sleep->stack,
        });
    }
    drop_lock();
}

void sleep_begin(Sleep *sleep, Caller caller)
{
    sleep->stack = sleep->count ? stack_at(caller.frame, caller.address) : NULL;
    tell(sleep, RXF_NOTE_SLEEP);
}

void sleep_end(void *sleep)
{
    tell(sleep, RXF_NOTE_WAKE);
    free(((Sleep *)sleep)->fds);
}

bool sleep_misses_event(const Sleep *sleep, bool report)
{
    const struct Awaited *awaited;
    const Channel *it;

    if (!sleep->count || !take_lock()) {
        return false;
    }
    for (it = channels; it; it = it->next) {
        awaited = it->cq ? NULL : find(sleep, it);
        if (awaited && has_stale_event(awaited)) {
            break;
        }
    }
    if (it && report) {
        note(&(struct rxf_user_note) { it->context, RXF_ABOUT_PROCESS,
                                       .type = RXF_NOTE_UNREAD,
                                       .stack = sleep->stack });
    }
    drop_lock();
    return it;
}
