/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Twin programs in the styles of real transports. The two of a pair differ
 * only in one mistake, as the manual pages and the specification define it.
 */

#ifndef TESTS_GUEST_TRANSPORTS_H
#define TESTS_GUEST_TRANSPORTS_H

#include <pthread.h>

#include "../verbs/lib.h"

/* Which twin this process is */
extern bool wrong;

void add_twins(const char *name, const char *mistake, void (*run)(void));

#define TWINS(name, mistake) \
    static void name(void); \
    static void __attribute__((constructor)) add_##name(void) \
    { \
        add_twins(#name, mistake, name); \
    } \
    static void name(void)

/* Fails the right twin. The wrong one prints "damage: ..." and goes on. */
#define INTACT(condition) intact_at(HERE, #condition, condition)
void intact_at(Place place, const char *text, bool holds);

/* Waits for a CQ's next completion, which succeeds in the right twin */
#define REAP(cq) reap_at(HERE, cq)
struct ibv_wc reap_at(Place place, struct ibv_cq *cq);

/* The size of a small message */
#define MESSAGE 256

bool is_filled(const void *memory, int byte, size_t length);
/* Posts a receive only now: until then, RNR holds the peer's SEND back */
uint8_t *take(End *end);
/* An end whose sends complete on a CQ of their own */
End *split_end(const Options *options, struct ibv_cq *send_cq);

#endif
