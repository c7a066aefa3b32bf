/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the traffic generator's client and server agree on
 */

#ifndef TESTS_GUEST_VERBS_TRAFFIC_H
#define TESTS_GUEST_VERBS_TRAFFIC_H

#include "lib.h"

#define MAX_QPS 16
#define BATCH 16
#define MAX_LENGTH (20 * KIB)
/* The part of the server's memory that one QP works on */
#define AREA (64 * KIB)
/* The start of the area, which the server's window covers too */
#define WINDOW (4 * KIB)

typedef enum Op {
    /* These use a receive */
    OP_SEND,
    OP_SEND_IMM,
    OP_WRITE_IMM,
    OP_SEND_INV,
    NUM_MESSAGE_OPS,
    OP_WRITE = NUM_MESSAGE_OPS,
    OP_READ,
    OP_COMPARE_SWAP,
    OP_FETCH_ADD,
    OP_ATOMIC_WRITE,
    OP_FLUSH,
    OP_TICKET,                  /* adds 1 to the counter that all QPs share */
    NUM_OPS,
} Op;

/* From the client, over TCP. Each side's Addresses follow its greeting. */
typedef struct Hello {
    uint64_t seed;
    uint32_t qps, type, mtu, timeout;
} Hello;

typedef struct Welcome {
    uint64_t board;             /* the address of the server's Board */
    uint32_t board_rkey, persistent;
} Welcome;

typedef struct Board {
    uint64_t tickets;
} Board;

/* The client sends one at its end, and after each batch on UC and UD */
typedef struct Report {
    uint64_t messages[MAX_QPS][NUM_MESSAGE_OPS];
    uint64_t checksums[MAX_QPS];
    uint64_t tickets, ticket_sum;
    bool last;
} Report;

typedef struct Settings {
    const char *host, *port, *pmem;
    Hello hello;
    uint64_t batches;
    unsigned clients;
} Settings;

/* The length and contents that a QP's nth message must have */
typedef struct Message {
    uint32_t length;
    uint8_t *data;
} Message;

Message pick_data(const Hello *hello, uint64_t *random);
Message nth_message(const Hello *hello, int qp, uint64_t n);
uint64_t checksum(const uint8_t *area);
Options traffic_options(const Hello *hello, struct ibv_cq *cq, size_t size);
/* Opens the device, with the GID of the socket's own address */
struct ibv_cq *open_beside(int socket);
/* Returns false, with no completion, once @fd is readable */
bool await_wc(struct ibv_cq *cq, int fd, struct ibv_wc *wc);
void tell(int socket, const void *data, size_t length);
void hear(int socket, void *data, size_t length);

void run_client(const Settings *settings);
void run_server(const Settings *settings);

#endif
