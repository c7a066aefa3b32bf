/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: what the provider asks of the witness, a preloaded library
 *
 * The provider sees every verb. The witness adds what happens outside them:
 * call stacks, sleeps, and memory that is freed or unmapped.
 */

#ifndef HW_RDMA_RXE_FLUSH_PRELOAD_H
#define HW_RDMA_RXE_FLUSH_PRELOAD_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "hw/rdma/rxe-flush-abi.h"

/* The handle is the kernel's, and the stack may be NULL */
struct rxf_user_note {
    struct ibv_context *context;
    enum rxf_note_about about;
    uint32_t handle;
    enum rxf_note_type type;
    uint64_t value, length;
    const char *stack;
};

/* It leaves errno as it was */
typedef void rxf_note_fn(const struct rxf_user_note *note);

struct rxf_witness {
    /* Equal stacks are mostly one string, which lasts. NULL: too many. */
    const char *(*stack)(void *frame, void *caller);
    void (*add_context)(struct ibv_context *context, rxf_note_fn *note);
    void (*remove_context)(struct ibv_context *context);
    void (*add_cq)(struct ibv_cq *cq);
    void (*remove_cq)(struct ibv_cq *cq);
    void (*arm)(struct ibv_cq *cq);
    void (*add_region)(struct ibv_mr *mr, void *addr, size_t length,
                       uint64_t iova, unsigned access);
    void (*remove_region)(struct ibv_mr *mr);
    /* Brings in an SGE's pages, if its region is on demand */
    void (*prefetch)(struct ibv_context *context, const struct ibv_sge *sge);
    /* Whether the program runs under AddressSanitizer or Valgrind */
    bool (*has_checker)(void);
    /*
     * The first address in it that the checker forbids, or zero. With no
     * context the SGE has an rkey, which may be of this process's memory.
     */
    uint64_t (*find_poison)(struct ibv_context *context,
                            const struct ibv_sge *sge);
    /* Tells the checker that the NIC has written it */
    void (*define)(struct ibv_context *context, const struct ibv_sge *sge);
};

/* A change to the structure needs a new number */
#define RXF_WITNESS rxf_witness_2
#define RXF_WITNESS_NAME "rxf_witness_2"
extern const struct rxf_witness RXF_WITNESS __attribute__((weak));

#endif
