/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Event loops. Each sleeps with no timeout, until a signal tells it to stop.
 * By then the right twin has served everything, and the wrong one has not.
 */

#include <fcntl.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "transports.h"

/* Returns whether fd is readable; if not, a signal has ended the sleep */
typedef bool Sleep(int fd);

static struct ibv_comp_channel *channel;
static End *client, *server;
static int epoll_fd, sent, served;

static void on_alarm(int number)
{
    (void)number;
}

/* The signal repeats, so it cannot be lost before the sleep begins */
static bool doze(Sleep *sleeper, int fd)
{
    struct itimerval soon = { { 0, 100000 }, { 0, 100000 } }, never = { };
    struct sigaction action = { .sa_handler = on_alarm };
    bool ready;

    OK(sigaction(SIGALRM, &action, NULL));
    OK(setitimer(ITIMER_REAL, &soon, NULL));
    ready = sleeper(fd);
    OK(setitimer(ITIMER_REAL, &never, NULL));
    return ready;
}

static bool woken(long result)
{
    CHECK(result >= 0 || errno == EINTR);
    return result > 0;
}

/* As old programs do. Nothing may be read beyond the set. */
static bool in_select(int fd)
{
    static fd_set *set;

    if (!set) {
        char *pages = MADE(aligned_alloc(PAGE, 2 * PAGE));

        OK(mprotect(pages + PAGE, PAGE, PROT_NONE));
        set = (fd_set *)(pages + PAGE) - 1;
    }
    FD_ZERO(set);
    FD_SET(fd, set);
    return woken(select(getdtablesize(), set, NULL, NULL, NULL));
}

static bool in_ppoll(int fd)
{
    return woken(ppoll(&(struct pollfd) { fd, POLLIN, 0 }, 1, NULL, NULL));
}

static bool in_raw_ppoll(int fd)
{
    struct pollfd entry = { fd, POLLIN, 0 };

    return woken(syscall(SYS_ppoll, &entry, 1, NULL, NULL, 0));
}

/* What _FORTIFY_SOURCE makes of poll() */
int checked_poll(struct pollfd *fds, nfds_t count, int timeout, size_t size)
    __asm__("__poll_chk");

static bool in_fortified_poll(int fd)
{
    struct pollfd entry = { fd, POLLIN, 0 };

    return woken(checked_poll(&entry, 1, -1, sizeof(entry)));
}

static bool in_masked_poll(int fd)
{
    return woken(poll(&(struct pollfd) { fd, 0, 0 }, 1, -1));
}

static bool in_epoll(int fd)
{
    struct epoll_event event;

    (void)fd;
    return woken(epoll_pwait(epoll_fd, &event, 1, -1, NULL));
}

/* Makes a new set, which in_epoll() then sleeps on */
static void new_epoll(int fd, uint32_t events)
{
    epoll_fd = epoll_create1(0);
    OK(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd,
                 &(struct epoll_event) { .events = events }));
}

static void *map_ring(int ring, size_t length, off_t offset)
{
    return MADE(mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, ring,
                     offset));
}

static bool in_io_uring(int fd)
{
    struct io_uring_params params = { };
    int ring = syscall(SYS_io_uring_setup, 1, &params);
    struct io_uring_sqe *sqe;
    uint32_t *words;
    size_t length;
    bool ready;

    CHECK(ring >= 0);
    length = params.sq_off.array + sizeof(*words);
    words = map_ring(ring, length, IORING_OFF_SQ_RING);
    sqe = map_ring(ring, sizeof(*sqe), IORING_OFF_SQES);
    *sqe = (struct io_uring_sqe) {
        .opcode = IORING_OP_POLL_ADD, .fd = fd, .poll_events = POLLIN,
    };
    __atomic_store_n(&words[params.sq_off.tail / 4], 1, __ATOMIC_RELEASE);
    EQUAL(syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0), 1);
    ready = !syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS,
                     NULL, 0);
    CHECK(ready || errno == EINTR);
    munmap(sqe, sizeof(*sqe));
    munmap(words, length);
    close(ring);
    return ready;
}

static int channel_fd(void)
{
    channel = channel ?: MADE(ibv_create_comp_channel(context));
    return channel->fd;
}

static struct ibv_cq *channel_cq(void)
{
    channel_fd();
    return MADE(ibv_create_cq(context, 16, NULL, channel, 0));
}

static void start(struct ibv_cq *send_cq)
{
    struct ibv_cq *cq = channel_cq();

    server = split_end(OPTIONS(.cq = cq), send_cq ?: cq);
    client = join(new_end(OPTIONS()), server);
}

/* The READ gives the server's completion time to be written */
static void deliver(unsigned flags)
{
    RECEIVE(server, .id = sent, .local = server->buf + sent * MESSAGE,
            .length = MESSAGE);
    POST(client, SEND, .length = MESSAGE, .flags = flags);
    RUN(client, RDMA_READ, SUCCESS, .local = client->buf + PAGE);
    sent++;
}

static void drain(void)
{
    struct ibv_wc wc;

    while (ibv_poll_cq(server->cq, 1, &wc) == 1) {
        OK(wc.status);
        SAME(server->buf + wc.wr_id * MESSAGE, noise(), MESSAGE);
        served++;
    }
}

static void arm(struct ibv_cq *cq)
{
    OK(ibv_req_notify_cq(cq, 0));
}

static struct ibv_cq *take_event(void)
{
    struct ibv_cq *cq;
    void *cookie;

    OK(ibv_get_cq_event(channel, &cq, &cookie));
    ibv_ack_cq_events(cq, 1);
    return cq;
}

/* A slow machine's signal does not stop the right twin before it is done */
static void serve(Sleep *sleeper)
{
    bool ready;

    do {
        ready = doze(sleeper, channel->fd);
        if (ready && take_event() == server->cq) {
            arm(server->cq);
            drain();
        }
    } while (ready || (!wrong && served < sent));
    INTACT(served == sent);
}

#define GAP "A message comes between the last poll and the arming, and the " \
            "loop does not poll again before it sleeps "

static void serve_after_gap(Sleep *sleeper)
{
    start(NULL);
    drain();
    deliver(0);
    arm(server->cq);
    if (!wrong) {
        drain();
    }
    serve(sleeper);
}

TWINS(loop_select, GAP "in select().")
{
    serve_after_gap(in_select);
}

TWINS(loop_ppoll, GAP "in ppoll().")
{
    serve_after_gap(in_ppoll);
}

TWINS(loop_raw_ppoll, GAP "in a raw system call.")
{
    serve_after_gap(in_raw_ppoll);
}

TWINS(loop_fortified_poll, GAP "in a fortified poll().")
{
    serve_after_gap(in_fortified_poll);
}

TWINS(loop_io_uring, GAP "in io_uring.")
{
    serve_after_gap(in_io_uring);
}

TWINS(loop_epoll_before_cq, GAP "in an epoll set that is older than the CQ.")
{
    new_epoll(channel_fd(), EPOLLIN);
    serve_after_gap(in_epoll);
}

TWINS(loop_nested_epoll, GAP "in an epoll set that holds the channel's set.")
{
    new_epoll(channel_fd(), EPOLLIN);
    new_epoll(epoll_fd, EPOLLIN);
    serve_after_gap(in_epoll);
}

TWINS(loop_lazy_send_cq, "The receive CQ is not armed again after its event. "
      "Both twins arm the send CQ once, and reap it lazily.")
{
    struct ibv_cq *send_cq = channel_cq();

    start(send_cq);
    arm(send_cq);
    for (int i = 0; i < 2; i++) {
        POST(server, RDMA_WRITE, .length = 0);
    }
    CHECK(take_event() == send_cq);
    arm(server->cq);
    deliver(0);
    CHECK(take_event() == server->cq);
    if (!wrong) {
        arm(server->cq);
    }
    drain();
    deliver(0);
    serve(in_ppoll);
    REAP(send_cq);
    REAP(send_cq);
}

/* Back-pressure leaves a message in the CQ, and sleeps deaf to the channel */
static void pause_serving(Sleep *deaf)
{
    start(NULL);
    arm(server->cq);
    deliver(0);
    UNTIL(doze(deaf == in_epoll ? in_epoll : in_ppoll, channel->fd));
    take_event();
    CHECK(!doze(deaf, channel->fd));
    arm(server->cq);
    if (!wrong) {
        drain();
    }
}

TWINS(loop_masked_poll, "After a pause in poll() with no events asked for, the "
      "loop listens again without draining the CQ.")
{
    pause_serving(in_masked_poll);
    serve(in_ppoll);
}

TWINS(loop_oneshot, "After a pause with the channel disabled by EPOLLONESHOT, "
      "the loop enables it without draining the CQ.")
{
    new_epoll(channel_fd(), EPOLLIN | EPOLLONESHOT);
    pause_serving(in_epoll);
    OK(epoll_ctl(epoll_fd, EPOLL_CTL_MOD, channel->fd,
                 &(struct epoll_event) { .events = EPOLLIN }));
    serve(in_epoll);
}

TWINS(brpc_unsolicited, "The CQ is armed for solicited completions, and the "
      "last message of a batch is not solicited.")
{
    start(NULL);
    OK(ibv_req_notify_cq(server->cq, 1));
    drain();
    deliver(0);
    deliver(wrong ? 0 : IBV_SEND_SOLICITED);
    serve(in_ppoll);
}

TWINS(loop_async_edge, "An edge-triggered loop reads one async event for each "
      "wakeup, and sleeps with others unread.")
{
    enum { QPS = 3 };
    struct ibv_srq *srq = new_srq(4, 1);
    struct ibv_async_event event;
    int fd = context->async_fd, seen = 0;

    OK(fcntl(fd, F_SETFL, O_NONBLOCK));
    new_epoll(fd, EPOLLIN | EPOLLET);
    for (int i = 0; i < QPS; i++) {
        OK(set_state(PAIR(.srq = srq), IBV_QPS_ERR));
    }
    UNTIL(readable(fd, 0));
    settle();
    for (bool ready = true; ready || (!wrong && seen < QPS);) {
        ready = doze(in_epoll, fd);
        while (ready && !ibv_get_async_event(context, &event)) {
            seen += event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
            ibv_ack_async_event(&event);
            if (wrong) {
                break;
            }
        }
    }
    INTACT(seen == QPS);
}
