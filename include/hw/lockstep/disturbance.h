/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: which occasions are disturbed, and for how long
 *
 * A length depends on the seed, the node, and the name and number of the
 * occasion. It depends on no other choice, so that any can be left out.
 */

#ifndef HW_LOCKSTEP_DISTURBANCE_H
#define HW_LOCKSTEP_DISTURBANCE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum DisturbanceKind {
    DISTURB_THREAD,             /* it is preempted */
    DISTURB_CPU,                /* it stalls */
    DISTURB_LINK,               /* it delays a frame */
    DISTURB_NUM_KINDS,
} DisturbanceKind;

typedef struct Disturbance {
    uint64_t number;            /* of the occasion, from 1 */
    int64_t ns;
    int64_t after_ns;           /* for a stall, which need not be at once */
} Disturbance;

typedef struct Disturber Disturber;

/* @which is "all", or a list such as "delay=3,after-post_send=17" */
Disturber *disturber_new(uint64_t seed, unsigned node, const char *which);
void disturber_free(Disturber *disturber);
/* Counts an occasion, and returns whether it is disturbed */
bool disturber_choose(Disturber *disturber, DisturbanceKind kind,
                      const char *name, Disturbance *choice);

#endif
