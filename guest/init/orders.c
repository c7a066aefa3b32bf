/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The guest's own `rxe-flush` command, and the part of init that carries its
 * arguments to the launcher and the answer back. Init is both programs.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "init.h"

/* Room for the longest answer, so that sending it never blocks */
#define SEND_BUFFER (64 << 20)

/* /dev is in every root. */
static const struct sockaddr_un address = { AF_UNIX, "/dev/rxe-flush" };

static struct {
    int fd;                 /* zero if the slot is free */
    uint32_t id;            /* zero until its arguments have come */
} orders[MAX_ORDERS];
static int listener;

void orders_listen(void)
{
    listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK,
                      0);
    if (listener < 0 ||
        bind(listener, (const struct sockaddr *)&address, sizeof(address)) ||
        chmod(address.sun_path, 0666) || listen(listener, SOMAXCONN)) {
        err(1, "cannot listen on %s", address.sun_path);
    }
}

void orders_prepare(struct pollfd fds[MAX_ORDERS])
{
    int spare = listener;

    for (int i = 0; i < MAX_ORDERS; i++) {
        fds[i] = (struct pollfd) { orders[i].fd ?: spare, POLLIN, 0 };
        spare = orders[i].fd ? spare : -1;
    }
}

static void end(int slot)
{
    close(orders[slot].fd);
    orders[slot].fd = orders[slot].id = 0;
}

static void begin(int slot)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd > 0) {
        setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int) { SEND_BUFFER },
                   sizeof(int));
        orders[slot].fd = fd;
    }
}

void orders_serve(const struct pollfd fds[MAX_ORDERS])
{
    static char words[CHUNK];
    static uint32_t last_id;

    for (int i = 0; i < MAX_ORDERS; i++) {
        ssize_t length;

        if (!fds[i].revents) {
            continue;
        }
        if (!orders[i].fd) {
            begin(i);
            continue;
        }
        length = recv(orders[i].fd, words, sizeof(words), 0);
        if (length <= 0 || orders[i].id) {
            end(i);
        } else {
            orders[i].id = ++last_id;
            send_message(MSG_ORDER, orders[i].id, words, length);
        }
    }
}

void orders_answer(uint32_t id, const void *answer, size_t length)
{
    for (int i = 0; i < MAX_ORDERS; i++) {
        if (orders[i].fd && orders[i].id == id) {
            send(orders[i].fd, answer, length, MSG_NOSIGNAL);
        }
    }
}

/* Each part of the answer is the status and some text. The last has none. */
int give_order(char **argv)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    static char buffer[CHUNK];
    ssize_t length = 0;

    for (; *argv; argv++) {
        if (length + strlen(*argv) >= sizeof(buffer)) {
            errx(2, "the arguments are limited to %d KiB", CHUNK >> 10);
        }
        length = stpcpy(buffer + length, *argv) + 1 - buffer;
    }
    if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) ||
        send(fd, buffer, length, MSG_NOSIGNAL) < 0) {
        err(125, "cannot reach the launcher through %s", address.sun_path);
    }
    while ((length = recv(fd, buffer, sizeof(buffer), 0)) > 1) {
        fwrite(buffer + 1, 1, length - 1, *buffer ? stderr : stdout);
    }
    if (length < 1 || fflush(stdout)) {
        errx(125, "the launcher's answer is incomplete");
    }
    return (uint8_t)*buffer;
}
