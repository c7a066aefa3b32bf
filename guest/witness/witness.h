/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The witness: a library that is preloaded into programs under the sanitizer.
 * It stands before those functions of the C library that sleep, hear from
 * another process or give memory away, and does nothing until the provider
 * tells it of a device. It changes no result.
 */

#ifndef WITNESS_H
#define WITNESS_H

#include <dlfcn.h>

#include "hw/rdma/rxe-flush-preload.h"

#define INTERPOSED __attribute__((visibility("default")))
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* The function that ours of the same name hides, looked up once */
#define REAL(name) ({ \
    static typeof(name) *_Atomic real; \
    real ?: (real = dlsym(RTLD_NEXT, #name)); \
})

/* witness.c */
extern rxf_note_fn *_Atomic note;
/*
 * One lock is for all lists. It is refused to a thread that has it, which a
 * signal handler may be. Take no stack under it: that takes the loader's lock,
 * whose holder may be in free().
 */
bool take_lock(void);
void drop_lock(void);

/* stack.c */
const char *stack_at(void *frame, void *caller);

typedef struct Caller {
    void *frame, *address;
} Caller;

#define CALLER \
    ((Caller) { __builtin_frame_address(0), __builtin_return_address(0) })

/* channels.c. What a thread sleeps on, as far as it is a device's. */
typedef struct Sleep {
    struct Awaited {
        int fd;
        bool edge;              /* it is edge-triggered */
    } *fds;
    size_t count;
    const char *stack;
    bool timed_out;
} Sleep;

bool has_channels(void);
void add_async_channel(struct ibv_context *context);
void add_cq(struct ibv_cq *cq);
void remove_cq(struct ibv_cq *cq);
void arm(struct ibv_cq *cq);
void meet_io_uring(void);
/* Of this context; or with NULL, in a new process, of all */
void forget_channels(const struct ibv_context *context);
/* To any one device, as a VM's share what they know of a process */
void note_process(enum rxf_note_type type, uint64_t value);
bool is_channel(int fd);
/* It waits until @fd is readable, which may be an epoll instance */
void sleep_add(Sleep *sleep, int fd);
void sleep_begin(Sleep *sleep, Caller caller);
void sleep_end(void *sleep);
/* Whether an asynchronous event is there that will not wake it */
bool sleep_misses_event(const Sleep *sleep, bool report);

/* input.c. Returns @result, which is that of reading from @fd. */
ssize_t note_input(int fd, ssize_t result);

/* memory.c */
void add_region(struct ibv_mr *mr, void *addr, size_t length, uint64_t iova,
                bool on_demand);
void remove_region(struct ibv_mr *mr);
void forget_regions(const struct ibv_context *context);
uint64_t inspect(struct ibv_context *context, const struct ibv_sge *sge);

#endif
