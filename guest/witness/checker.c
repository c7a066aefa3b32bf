/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The memory checker that a program runs under: AddressSanitizer or Valgrind.
 * Neither sees what a NIC does to memory.
 */

#include "witness.h"

void *__asan_region_is_poisoned(void *start, size_t size) __attribute__((weak));

/* Valgrind's client requests, whose numbers are its stable interface */
#define VALGRIND_RUNNING                0x1001
#define VALGRIND_DISABLE_ERRORS         0x1801
#define MEMCHECK_FIND_UNADDRESSABLE     0x4d430004
#define MEMCHECK_DEFINE_IF_ADDRESSABLE  0x4d43000b

/* A real CPU does nothing for these instructions, and then the answer is 0 */
static uintptr_t ask_valgrind(uintptr_t request, uintptr_t first,
                              uintptr_t second)
{
    const uintptr_t words[6] = { request, first, second };
    uintptr_t answer = 0;

    __asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi;"
                     "rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
                     : "+d" (answer) : "a" (words), "m" (words)
                     : "cc", "memory");
    return answer;
}

bool has_checker(void)
{
    return __asan_region_is_poisoned || ask_valgrind(VALGRIND_RUNNING, 0, 0);
}

/* Valgrind must not report it: the device decides whether it is a mistake */
uintptr_t first_poisoned(uintptr_t start, size_t length)
{
    uintptr_t found;

    if (__asan_region_is_poisoned) {
        return (uintptr_t)__asan_region_is_poisoned((void *)start, length);
    }
    ask_valgrind(VALGRIND_DISABLE_ERRORS, 1, 0);
    found = ask_valgrind(MEMCHECK_FIND_UNADDRESSABLE, start, length);
    ask_valgrind(VALGRIND_DISABLE_ERRORS, -1, 0);
    return found;
}

void mark_defined(uintptr_t start, size_t length)
{
    ask_valgrind(MEMCHECK_DEFINE_IF_ADDRESSABLE, start, length);
}

/* AddressSanitizer would not start behind a library that is preloaded */
INTERPOSED const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
