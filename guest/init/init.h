/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The guest's init: it mounts the root and then runs the launcher's jobs.
 */
#ifndef INIT_H
#define INIT_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The protocol on the virtio-serial port. The other end is vm/agent.py. */
enum {
    MSG_SPAWN,      /* to the guest: Spawn */
    MSG_INPUT,      /* bytes for stdin, or none to close it */
    MSG_SIGNAL,     /* a uint32_t, for the job's process group */
    MSG_RESIZE,     /* struct winsize */
    MSG_READY,      /* to the host: the guest takes jobs */
    MSG_STDOUT,
    MSG_STDERR,
    MSG_CONSUMED,   /* the host may send the next MSG_INPUT */
    MSG_EXIT,       /* a uint32_t, the status as a shell would give it */
    MSG_HOLD,       /* to the guest: a uint32_t, nonzero to stop the output */
    MSG_REFRESH,    /* to a guest that was restored: Refresh */
    MSG_ORDER,      /* to the host: the words of an `rxe-flush` command */
    MSG_ANSWER,     /* a part of the answer; see give_order() */
    MSG_DEBUGGING,  /* to the host: see debugger_waits() */
};

#define MAX_PAYLOAD (1 << 20)
#define CHUNK (32 * 1024)

typedef struct Header {
    uint32_t type;
    uint32_t job;
    uint32_t length;
} Header;

typedef struct Spawn {
    uint32_t uid;
    uint16_t rows;      /* nonzero to run on a terminal */
    uint16_t columns;
    uint32_t env_count;
    char strings[];     /* root, working directory, environment, arguments */
} Spawn;

/* What must differ between the guests that start from one saved state. */
typedef struct Refresh {
    uint64_t seconds;
    uint64_t nanoseconds;
    uint8_t seed[32];
} Refresh;

void send_message(uint32_t type, uint32_t job, const void *payload,
                  uint32_t length);

void mount_root(void);
void watch_locks(void);
void refresh(const Refresh *fresh);
/* Whether gdb has stopped a process, and waits for its user. */
bool debugger_waits(void);

/* Returns the pid, and the parent's non-blocking ends of the streams. */
pid_t spawn(Spawn *request, size_t length, int streams[3]);

/* Returns a listening socket. A server starts only when somebody connects. */
int ssh_listen(void);
void ssh_accept(int listener);

/* More than this many at once wait to be accepted. */
#define MAX_ORDERS 16

void orders_listen(void);
void orders_prepare(struct pollfd fds[MAX_ORDERS]);
void orders_serve(const struct pollfd fds[MAX_ORDERS]);
void orders_answer(uint32_t id, const void *answer, size_t length);
/* Returns the exit status. */
int give_order(char **argv);

#endif
