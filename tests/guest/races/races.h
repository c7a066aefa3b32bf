/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Twin programs, of which the wrong one has a race that it seldom loses. The
 * right one has the fix. Neither has a deadline, so a lost race may be a hang.
 */

#ifndef TESTS_GUEST_RACES_H
#define TESTS_GUEST_RACES_H

#include <pthread.h>
#include <semaphore.h>

#include "../verbs/lib.h"

/* Which twin this process is, and on which node */
extern bool wrong;
extern int node;

typedef struct Race {
    const char *name, *mistake;
    int nodes;
    void (*run)(void);
    struct Race *next;
} Race;

void add_race(Race *race);

/* It starts on rail 0. With two @nodes, neither exits until both return. */
#define RACE(name, nodes, mistake) \
    static void name(void); \
    static void __attribute__((constructor)) add_##name(void) \
    { \
        static Race race = { #name, mistake, nodes, name, NULL }; \
        add_race(&race); \
    } \
    static void name(void)

/* The other node, by TCP */

#define SERVER "node1"

struct addrinfo *server_address(void);
void meet(void);
void tell(const void *data, size_t length);
void hear(void *data, size_t length);
void barrier(void);

/* Connections */

#define MESSAGE 64

/* Whatever is made from now on is on this rail's NIC */
void use_rail(int rail);
/* A CQ with a completion channel of its own */
struct ibv_cq *event_cq(void);
#define END_ON(queue, ...) \
    new_end(OPTIONS(.cq = queue, .inline_size = MESSAGE, __VA_ARGS__))
#define END(...) END_ON(event_cq(), __VA_ARGS__)
Address swap_addresses(const End *end);
/* Returns when both nodes have connected their @end */
End *across(End *end);
/* Registers the buffers that a connection keeps for large transfers */
struct ibv_mr *new_pool(void);

/* Messages */

/* Contents that differ for each @number, and are the same on both nodes */
const uint8_t *payload(int number);
uint8_t *slot(const End *end, int number);
/* Posts a receive to each of the first slots, with its number as wr_id */
void receive_in_slots(End *end, int count);
/* Sends payload(@number) inline, with @number as wr_id */
void send_message(End *end, int number, unsigned flags);
/* Sends back each of @count messages, whose receives are posted */
void echo(End *end, int count);

/* Completions */

/* Sleeps until an armed CQ has an event, and takes it */
void take_event(struct ibv_cq *cq);
/* Sleeps until the next completion */
struct ibv_wc await_any(struct ibv_cq *cq);
/* Polls until the next completion */
struct ibv_wc spin_any(struct ibv_cq *cq);
struct ibv_wc success_at(Place place, struct ibv_wc wc);

#define SUCCEEDED(wc) success_at(HERE, wc)
#define AWAIT(cq) SUCCEEDED(await_any(cq))
#define SPIN(cq) SUCCEEDED(spin_any(cq))

/* Threads */

pthread_t spawn(void *(*run)(void *), void *argument);
void finish(pthread_t thread);

#endif
