/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Call stacks, as text
 *
 * Unwinding takes longer than a post. So a stack is kept with the places where
 * its return addresses lay, and is known again by looking there.
 */

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#include "witness.h"

#define MAX_FRAMES  16
#define BUCKETS     1024
/* Past either, a new stack has no text */
#define MAX_STACKS  16384
#define MAX_CHAIN   256

typedef struct Stack {
    struct Stack *next;
    void *frame, *caller;
    int count;
    struct {
        void *const *place;
        void *address;
    } calls[MAX_FRAMES];
    char *text;
} Stack;

static Stack *_Atomic buckets[BUCKETS];
static atomic_int num_stacks;

/* Our own frames are skipped. A signal's frame has no return address. */
static _Unwind_Reason_Code add_call(struct _Unwind_Context *context, void *data)
{
    void *address = (void *)_Unwind_GetIP(context);
    void *const *place = (void *const *)_Unwind_GetCFA(context) - 1;
    Stack *stack = data;

    if (!stack->count && address != stack->caller) {
        return _URC_NO_REASON;
    }
    if (!address || stack->count == MAX_FRAMES || *place != address) {
        return _URC_END_OF_STACK;
    }
    stack->calls[stack->count].place = place;
    stack->calls[stack->count++].address = address;
    return _URC_NO_REASON;
}

/* One byte back is in the call itself, and so on its line */
static char *describe(const Stack *stack)
{
    char text[RXF_NOTE_MAX_STACK + 1];
    size_t used = 0;

    for (int i = 0; i < stack->count; i++) {
        char *address = (char *)stack->calls[i].address - 1, *file;
        struct link_map *map;
        Dl_info info;
        size_t len;

        if (!dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP)) {
            continue;
        }
        file = realpath(*map->l_name ? map->l_name : "/proc/self/exe", NULL);
        len = snprintf(text + used, sizeof(text) - used, "%s+0x%zx\n",
                       file ?: info.dli_fname, (size_t)address - map->l_addr);
        free(file);
        if (len >= sizeof(text) - used) {
            break;
        }
        used += len;
    }
    return strndup(text, used);
}

/* In order, so that no place is read unless the calls below it are the same */
static bool is_current(const Stack *stack, void *frame, void *caller)
{
    bool same = stack->frame == frame && stack->caller == caller;

    for (int i = 0; same && i < stack->count; i++) {
        same = *stack->calls[i].place == stack->calls[i].address;
    }
    return same;
}

static const char *add_stack(Stack *_Atomic *bucket, void *frame, void *caller)
{
    Stack *stack = calloc(1, sizeof(*stack));

    if (!stack) {
        return NULL;
    }
    num_stacks++;
    stack->frame = frame;
    stack->caller = caller;
    _Unwind_Backtrace(add_call, stack);
    stack->text = describe(stack);
    stack->next = *bucket;
    while (!atomic_compare_exchange_weak(bucket, &stack->next, stack)) {
        continue;
    }
    return stack->text;
}

const char *stack_at(void *frame, void *caller)
{
    Stack *_Atomic *bucket =
        &buckets[((uintptr_t)frame / 16 + (uintptr_t)caller) % BUCKETS];
    int saved = errno, chain = 0;
    const char *text;

    for (Stack *stack = *bucket; stack; stack = stack->next, chain++) {
        if (is_current(stack, frame, caller)) {
            return stack->text;
        }
    }
    text = chain < MAX_CHAIN && num_stacks < MAX_STACKS
           ? add_stack(bucket, frame, caller) : NULL;
    errno = saved;
    return text;
}
