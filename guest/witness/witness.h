/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The witness: a library that is preloaded into programs under the sanitizer.
 * It stands before those functions that sleep, take input from another
 * process or give memory away, and sends no note until the provider tells it of
 * a device. It changes no result.
 */

#ifndef WITNESS_H
#define WITNESS_H

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "hw/rdma/rxe-flush-preload.h"

#define INTERPOSED __attribute__((visibility("default")))
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* The function that ours of the same name hides, looked up once */
#define REAL(name) ({ \
    static typeof(name) *_Atomic real; \
    real ?: (real = dlsym(RTLD_NEXT, #name)); \
})

/* The names that the headers now give strtoul and sscanf need glibc 2.38 */
unsigned long old_strtoul(const char *, char **, int) __asm__("strtoul");

/* witness.c */
extern rxf_note_fn *_Atomic note;
/*
 * One lock is for all lists. It is refused to a thread that has it, which a
 * signal handler may be. Take no stack under it: that takes the loader's lock,
 * whose holder may be in free().
 */
bool take_lock(void);
void drop_lock(void);
/* The real syscall(), with six arguments. It may be called under the lock. */
long call_linux(long number, const long *a);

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
/* Of this context; or with NULL, in a new process, of all */
void forget_channels(const struct ibv_context *context);
/* To any one device, as a VM's share what they know of a process */
void note_process(enum rxf_note_type type, uint64_t value);
bool is_channel(int fd);
/* It waits until @fd is readable, which may be an epoll instance */
void sleep_add(Sleep *sleep, int fd, bool edge);
void sleep_begin(Sleep *sleep, Caller caller);
void sleep_end(void *sleep);
/* Whether an asynchronous event is there that will not wake it */
bool sleep_misses_event(const Sleep *sleep, bool report);

/* sleep.c. A shorter wait is a pause between polls, and needs no event. */
#define SHORTEST_MS 50
long long now_ms(void);
/* Whether it has called any function that could wait for an event */
extern atomic_bool has_waited;

/* unseen.c */
void arm(struct ibv_cq *cq);
/* Some sleep in an io_uring cannot be checked */
extern atomic_bool has_unseen_ring;
void report_unseen_ring(void);
void report_unseen_sleeps(void);

/* uring.c and uring-calls.c */
bool uring_is_followed(int fd);
/* Another kind of sleep waits for @fd, which may be a ring */
void uring_awaited(int fd);
void uring_mapped(int fd, off_t offset, void *addr);
long uring_syscall(long number, const long *arguments, Caller caller);

/* input.c */
int file_type(int fd);
bool is_anonymous_file(int fd, const char *name);
/* Returns @result, which is that of reading from @fd */
ssize_t note_input(int fd, ssize_t result);

/* checker.c */
bool has_checker(void);
uintptr_t first_poisoned(uintptr_t start, size_t length);
void mark_defined(uintptr_t start, size_t length);

/* regions.c */
void add_region(struct ibv_mr *mr, void *addr, size_t length, uint64_t iova,
                unsigned access);
void remove_region(struct ibv_mr *mr);
void forget_regions(const struct ibv_context *context);
bool has_regions(void);
void prefetch(struct ibv_context *context, const struct ibv_sge *sge);
uint64_t find_poison(struct ibv_context *context, const struct ibv_sge *sge);
void define(struct ibv_context *context, const struct ibv_sge *sge);

typedef enum Loss { LOSS_FREED, LOSS_UNMAPPED, LOSS_DISCARDED } Loss;

/* The caller is about to give this memory away */
void note_loss(Loss loss, void *addr, size_t length, Caller caller);
/* Whether any region has memory that was freed, and so needs the next call */
bool follows_heap(void);
void note_allocation(const void *block, size_t length);

/* heap.c */
bool sees_every_free(void);
/* Whether every allocation will come to note_allocation() */
bool can_follow_heap(void);

#endif
