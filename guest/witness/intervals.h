/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A set of intervals that may overlap. A set is a pointer, NULL when empty,
 * and each operation takes logarithmic time.
 */

#ifndef INTERVALS_H
#define INTERVALS_H

#include <stdint.h>

typedef struct Interval {
    uintptr_t start, end;       /* the caller's, and fixed while in a set */
    uintptr_t reach;            /* the highest end of this and all below it */
    struct Interval *left, *right;
} Interval;

void intervals_add(Interval **set, Interval *it);
void intervals_remove(Interval **set, Interval *it);
/* The next after @last that overlaps the range, or with NULL the first */
Interval *intervals_next(Interval *set, const Interval *last, uintptr_t start,
                         uintptr_t end);

#endif
