/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the benchmark's guest programs share
 */

#ifndef BENCH_H
#define BENCH_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#define PORT "18600"

#define MUST(condition)                         \
    do {                                        \
        if (!(condition)) {                     \
            err(EXIT_FAILURE, "%s", #condition);\
        }                                       \
    } while (0)

/* What a server tells its clients */
typedef struct Target {
    uint64_t addr;
    uint32_t rkey;
    uint32_t mib;
} Target;

/* With no host, one to listen on */
static inline struct rdma_cm_id *endpoint(const char *host)
{
    struct rdma_addrinfo hints = {
        .ai_flags = host ? 0 : RAI_PASSIVE,
        .ai_port_space = RDMA_PS_TCP,
    };
    struct rdma_addrinfo *address;
    struct rdma_cm_id *id;

    MUST(!rdma_getaddrinfo(host ? host : "0.0.0.0", PORT, &hints, &address));
    MUST(!rdma_create_ep(&id, address, NULL, NULL));
    rdma_freeaddrinfo(address);
    return id;
}

static inline double seconds_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Keeps what the program holds until the benchmark has looked at it */
static inline void hold_until_end_of_input(void)
{
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
        continue;
    }
}

#endif
