/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What each io_uring waits for
 */

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "uring.h"

/* Linux's, which the headers of an older guest lack */
#define SETUP_SQE128        (1 << 10)
#define SETUP_CQE32         (1 << 11)
#define SQE_SKIP_SUCCESS    (1 << 6)

/* Of one ring, on descriptors that can be or hold a channel */
#define MAX_WAITS 1024

typedef struct Wait {
    uint64_t user_data;
    int fd;
    bool multishot;
} Wait;

typedef struct Ring {
    struct Ring *next;
    int fd;
    uint32_t sq_seen, cq_seen;
    size_t count;
    Wait waits[MAX_WAITS];
} Ring;

/* What the completions since the last look were */
typedef struct Completed {
    bool woke;                  /* any but a timeout */
    bool input;
} Completed;

static Ring *rings;

static Ring **find(int fd)
{
    Ring **link = &rings;

    while (*link && (*link)->fd != fd) {
        link = &(*link)->next;
    }
    return link;
}

static Ring *find_or_add(int fd)
{
    Ring **link = find(fd);

    *link = *link ?: calloc(1, sizeof(Ring));
    if (*link) {
        (*link)->fd = fd;
    }
    return *link;
}

void uring_close(int fd)
{
    Ring **link, *ring;

    if (!take_lock()) {
        return;
    }
    link = find(fd);
    ring = *link;
    if (ring) {
        *link = ring->next;
        free(ring);
    }
    drop_lock();
}

void uring_open(int fd)
{
    uring_close(fd);
    if (take_lock()) {
        find_or_add(fd);
        drop_lock();
    }
}

void uring_lose_track(void)
{
    has_unseen_ring = true;
    report_unseen_ring();
}

static uint32_t load(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static bool may_await_event(const struct io_uring_sqe *sqe)
{
    if (sqe->opcode == IORING_OP_POLL_ADD) {
        return sqe->poll32_events & (POLLIN | POLLRDNORM);
    }
    return sqe->opcode == IORING_OP_READ &&
           (sqe->len == sizeof(struct ib_uverbs_comp_event_desc) ||
            sqe->len == sizeof(struct ib_uverbs_async_event_desc));
}

static void take_sqe(Ring *ring, const struct io_uring_sqe *sqe)
{
    if (!may_await_event(sqe) ||
        (!(sqe->flags & IOSQE_FIXED_FILE) && file_type(sqe->fd))) {
        return;
    }
    if (sqe->flags & (IOSQE_FIXED_FILE | SQE_SKIP_SUCCESS) ||
        ring->count == MAX_WAITS) {
        has_unseen_ring = true;
        return;
    }
    ring->waits[ring->count++] = (Wait) {
        sqe->user_data, sqe->fd,
        sqe->opcode == IORING_OP_POLL_ADD && sqe->len & IORING_POLL_ADD_MULTI,
    };
}

static void take_sqes(Ring *ring, const UringView *view, uint32_t end)
{
    uint32_t mask = view->sq_entries - 1;

    for (; (int32_t)(end - ring->sq_seen) > 0; ring->sq_seen++) {
        uint32_t index = ring->sq_seen & mask;

        index = view->sq_array ? view->sq_array[index] & mask : index;
        take_sqe(ring, &view->sqes[index << !!(view->flags & SETUP_SQE128)]);
    }
}

static void take_cqe(Ring *ring, const struct io_uring_cqe *cqe,
                     Completed *completed)
{
    Wait *wait = ring->waits, *end = wait + ring->count;

    /* A timeout may have the same user_data as what it limits */
    if (cqe->res == -ETIME) {
        return;
    }
    completed->woke |= cqe->res != -ECANCELED;
    while (wait < end && wait->user_data != cqe->user_data) {
        wait++;
    }
    if (wait == end) {
        completed->input |= cqe->res > 0;
    } else if (!(cqe->flags & IORING_CQE_F_MORE)) {
        memmove(wait, wait + 1, (end - wait - 1) * sizeof(*wait));
        ring->count--;
    }
}

/* Entries stay in their slots until the ring comes round to them again */
static Completed catch_up(Ring *ring, const UringView *view)
{
    uint32_t cq_tail = load(view->cq_tail), sq_head = load(view->sq_head);
    uint32_t sq_tail = load(view->sq_tail);
    Completed completed = { 0 };

    if (!has_channels() || sq_tail - ring->sq_seen > view->sq_entries ||
        cq_tail - ring->cq_seen > view->cq_entries) {
        has_unseen_ring |= has_channels();
        ring->sq_seen = has_channels() ? sq_head : sq_tail;
        ring->cq_seen = cq_tail;
        ring->count = 0;
        completed.woke = true;
    }
    take_sqes(ring, view, sq_head);
    for (; ring->cq_seen != cq_tail; ring->cq_seen++) {
        uint32_t index = ring->cq_seen & (view->cq_entries - 1);

        take_cqe(ring, &view->cqes[index << !!(view->flags & SETUP_CQE32)],
                 &completed);
    }
    if (sq_tail - ring->sq_seen <= view->sq_entries) {
        take_sqes(ring, view, sq_tail);
    }
    return completed;
}

/* Gives @awaited a copy of the ring's waits, if it is not NULL */
static Completed look(const UringView *view, Wait **awaited, size_t *count)
{
    Completed completed = { .woke = true };
    int saved = errno;
    Ring *ring;

    if (!take_lock()) {
        return completed;
    }
    ring = find_or_add(view->fd);
    if (ring) {
        completed = catch_up(ring, view);
    }
    if (ring && awaited && ring->count) {
        *awaited = malloc(ring->count * sizeof(Wait));
    }
    if (ring && awaited && *awaited) {
        *count = ring->count;
        memcpy(*awaited, ring->waits, ring->count * sizeof(Wait));
    }
    drop_lock();
    if (completed.input) {
        note_process(RXF_NOTE_INPUT, false);
    }
    report_unseen_ring();
    errno = saved;
    return completed;
}

void uring_enter(const UringView *view, UringCall *call, bool waits,
                 Caller caller)
{
    Wait *awaited = NULL;
    size_t count = 0;

    *call = (UringCall) { .start = now_ms() };
    has_waited |= waits;
    look(view, waits ? &awaited : NULL, &count);
    for (size_t i = 0; i < count; i++) {
        sleep_add(&call->sleep, awaited[i].fd, awaited[i].multishot);
    }
    free(awaited);
    sleep_begin(&call->sleep, caller);
    call->has_unread_event = sleep_misses_event(&call->sleep, false);
}

void uring_leave(const UringView *view, UringCall *call)
{
    bool woke = look(view, NULL, NULL).woke;

    call->sleep.timed_out = !woke && now_ms() - call->start >= SHORTEST_MS;
    if (call->has_unread_event && call->sleep.timed_out) {
        sleep_misses_event(&call->sleep, true);
    }
    sleep_end(&call->sleep);
}

void uring_awaited(int fd)
{
    const Ring *ring;

    if (take_lock()) {
        ring = *find(fd);
        has_unseen_ring |= ring && ring->count;
        drop_lock();
        report_unseen_ring();
    }
}

bool uring_is_followed(int fd)
{
    void *liburing = dlopen("liburing.so.2", RTLD_LAZY | RTLD_NOLOAD);
    bool known = false;

    if (liburing) {
        dlclose(liburing);
    } else if (take_lock()) {
        known = *find(fd);
        drop_lock();
    }
    return liburing || known;
}
