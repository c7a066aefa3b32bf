/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A case that makes a mistake if $WRONG is set, and else is as like that as a
 * right program can be. The sanitizer is to give @rule for the first alone.
 */

#ifndef TESTS_GUEST_VERBS_TWINS_H
#define TESTS_GUEST_VERBS_TWINS_H

#include <sys/prctl.h>

#include "cases.h"

/* Its process takes its name, of which 15 characters must be unique */
#define TWINS(name, rule) \
    static void name##_twin(bool wrong); \
    CASE(name) \
    { \
        OK(prctl(PR_SET_NAME, #name)); \
        name##_twin(getenv("WRONG")); \
    } \
    static void name##_twin(bool wrong)

static inline struct ibv_cq *cq_on(struct ibv_comp_channel *channel)
{
    return MADE(ibv_create_cq(context, 64, NULL, MADE(channel), 0));
}

static inline void replace_memory(void *memory, size_t length)
{
    OK(munmap(memory, length));
    MADE(mmap(memory, length, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
}

#endif
