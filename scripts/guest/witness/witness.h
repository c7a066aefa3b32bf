/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The witness: a library that is preloaded into programs under the sanitizer.
 * Posting a receive, polling and sleeping make no system call that the driver
 * sees, so it tells of them, and of where each post came from. It decides
 * nothing, and changes no result.
 */

#ifndef WITNESS_H
#define WITNESS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "hw/rdma/rxe-flush-abi.h"

#define INTERPOSED __attribute__((visibility("default")))
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* The function that ours of the same name hides, looked up once */
#define REAL(name, find) ({ \
    static typeof(name) *_Atomic real; \
    real ?: (real = find(#name)); \
})

/* note.c */
void *find_verb(const char *name);
void *find_next(const char *name);
bool takes_notes(struct ibv_context *context);
bool is_own_provider(struct ibv_context *context);
/* Neither changes errno. @stack may be NULL. */
void note(struct ibv_context *context, enum rxf_note_about about,
          uint32_t handle, enum rxf_note_type type, uint64_t value,
          const char *stack);

/* stack.c. Equal stacks are mostly the same string, which lasts. */
const char *stack_at(void *frame, void *caller);
#define STACK() \
    stack_at(__builtin_frame_address(0), __builtin_return_address(0))

/* sleep.c */
void watch_cq(struct ibv_cq *cq);

#endif
