/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Named cases. Each runs in a process of its own, with the device open, and
 * leaves its objects for the kernel to destroy.
 */

#ifndef TESTS_GUEST_VERBS_CASES_H
#define TESTS_GUEST_VERBS_CASES_H

#include "lib.h"

void add_case(const char *name, void (*run)(void));

#define CASE(name) \
    static void name(void); \
    static void __attribute__((constructor)) add_##name(void) \
    { \
        add_case(#name, name); \
    } \
    static void name(void)

/* A case that needs the host or another guest to play a part */
#define PART(name) CASE(name)

#define BAD_KEY 0xdeadbe00

/* Prints "step N", counting from 0, and waits for a line from the host */
void hand_over(void);

#endif
