/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The ways in which another process can say that it has a message, after which
 * the sender may use its buffer again
 */

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "twins.h"

static End *connect_over(int fd)
{
    End *end = new_end(OPTIONS());
    Address address = address_of(end);
    char ready = 0;

    EQUAL(write(fd, &address, sizeof(address)), sizeof(address));
    EQUAL(read(fd, &address, sizeof(address)), sizeof(address));
    connect_to(end, address);
    RECEIVE(end, .local = end->buf + PAGE, .length = PAGE);
    EQUAL(write(fd, &ready, 1), 1);
    EQUAL(read(fd, &ready, 1), 1);
    return end;
}

/* Returns NULL in a new process, once that has polled the message */
static End *send_to_child(void)
{
    bool is_child;
    int fds[2];
    End *end;

    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds));
    is_child = !fork();
    if (is_child) {
        use_context(ibv_open_device(find_device()));
    }
    end = connect_over(fds[is_child]);
    if (is_child) {
        EXPECT(end, 0, SUCCESS);
        return NULL;
    }
    POST(end, SEND);
    return end;
}

static void reuse(End *end)
{
    end->buf[1]++;
    EXPECT(end, 0, SUCCESS);
}

static void answer_by_stream(void (*read_word)(FILE *stream), bool wrong)
{
    int fds[2];
    End *a;

    OK(pipe(fds));
    a = send_to_child();
    if (!a) {
        EQUAL(write(fds[1], "got\n", 4), 4);
        return;
    }
    a->buf[0] += wrong;
    read_word(MADE(fdopen(fds[0], "r")));
    reuse(a);
    reap();
}

static void read_line(FILE *stream)
{
    char line[8];

    MADE(fgets(line, sizeof(line), stream));
}

static void read_character(FILE *stream)
{
    EQUAL(getc(stream), 'g');
}

static void scan_word(FILE *stream)
{
    char word[8];

    EQUAL(fscanf(stream, "%7s", word), 1);
}

TWINS(by_line, "send-buffer-changed")
{
    answer_by_stream(read_line, wrong);
}

TWINS(by_character, "send-buffer-changed")
{
    answer_by_stream(read_character, wrong);
}

TWINS(by_scanning, "send-buffer-changed")
{
    answer_by_stream(scan_word, wrong);
}

TWINS(by_signal, "send-buffer-changed")
{
    sigset_t set;
    int number;
    End *a;

    OK(sigemptyset(&set) || sigaddset(&set, SIGUSR1));
    OK(sigprocmask(SIG_BLOCK, &set, NULL));
    a = send_to_child();
    if (!a) {
        OK(kill(getppid(), SIGUSR1));
        return;
    }
    a->buf[0] += wrong;
    OK(sigwait(&set, &number));
    reuse(a);
    reap();
}

TWINS(by_eventfd, "send-buffer-changed")
{
    int fd = eventfd(0, 0);
    End *a = send_to_child();
    eventfd_t value;

    if (!a) {
        OK(eventfd_write(fd, 1));
        return;
    }
    a->buf[0] += wrong;
    OK(eventfd_read(fd, &value));
    reuse(a);
    reap();
}

TWINS(by_exit, "send-buffer-changed")
{
    End *a = send_to_child();

    if (a) {
        a->buf[0] += wrong;
        reap();
        reuse(a);
    }
}

/* Nothing shows whether the sender has looked at the word */
PART(by_shared_memory)
{
    bool *got = MADE(mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    End *a = send_to_child();

    if (!a) {
        __atomic_store_n(got, true, __ATOMIC_RELEASE);
        return;
    }
    UNTIL(__atomic_load_n(got, __ATOMIC_ACQUIRE));
    reuse(a);
    reap();
}

/* The word on the other QP comes while RNR NAKs still hold the message back */
TWINS(heartbeat, "send-buffer-changed")
{
    End *a = PAIR(), *other = PAIR();

    RECEIVE(other);
    POST(a, SEND);
    if (!wrong) {
        RECEIVE(a->peer);
        EXPECT(a->peer, 0, SUCCESS);
    }
    RUN(other->peer, SEND, SUCCESS);
    EXPECT(other, 0, SUCCESS);
    a->buf[0]++;
    RECEIVE(a->peer);
    EXPECT(a, 0, SUCCESS);
}
