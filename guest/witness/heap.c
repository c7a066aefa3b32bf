/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The allocator: which blocks are freed, and which are given out again
 */

#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdlib.h>

#include "witness.h"

/* AddressSanitizer's */
int __sanitizer_install_malloc_and_free_hooks(void (*allocated)(void *, size_t),
                                              void (*freed)(void *))
    __attribute__((weak));
size_t __sanitizer_get_allocated_size(void *block) __attribute__((weak));
int __sanitizer_get_ownership(void *block) __attribute__((weak));

static typeof(free) *_Atomic real_free;
static atomic_bool knows_sizes, is_glibc;
static THREAD_LOCAL bool has_freed_null;

static bool in_one_file(void *a, void *b)
{
    Dl_info first, second;

    return dladdr(a, &first) && dladdr(b, &second) &&
           first.dli_fbase == second.dli_fbase;
}

/* Another allocator's blocks must not be measured as glibc's */
static void __attribute__((constructor)) find_allocator(void)
{
    static THREAD_LOCAL bool finding;

    if (!finding) {
        finding = true;
        real_free = dlsym(RTLD_NEXT, "free");
        knows_sizes = in_one_file(real_free, malloc_usable_size);
        is_glibc = in_one_file(real_free, gnu_get_libc_version);
    }
}

/* What dlsym frees while it looks for this is lost */
INTERPOSED void free(void *block)
{
    if (!real_free) {
        find_allocator();
    }
    if (!block) {
        has_freed_null = true;
    } else if (knows_sizes && has_regions()) {
        note_loss(LOSS_FREED, block, malloc_usable_size(block), CALLER);
    }
    if (real_free) {
        real_free(block);
    }
}

static void *allocated(void *block)
{
    if (block && is_glibc && follows_heap()) {
        note_allocation(block, malloc_usable_size(block));
    }
    return block;
}

#define ALLOCATES(name, parameters, ...) \
    INTERPOSED void *name parameters \
    { \
        return is_glibc ? allocated(REAL(name)(__VA_ARGS__)) \
                        : REAL(name)(__VA_ARGS__); \
    }

ALLOCATES(malloc, (size_t size), size)
ALLOCATES(calloc, (size_t count, size_t size), count, size)
ALLOCATES(aligned_alloc, (size_t alignment, size_t size), alignment, size)
ALLOCATES(memalign, (size_t alignment, size_t size), alignment, size)
ALLOCATES(valloc, (size_t size), size)
ALLOCATES(pvalloc, (size_t size), size)

INTERPOSED int posix_memalign(void **block, size_t alignment, size_t size)
{
    int error = REAL(posix_memalign)(block, alignment, size);

    if (!error) {
        allocated(*block);
    }
    return error;
}

/* A block that grows may move, whether or not it does this time */
INTERPOSED void *realloc(void *block, size_t size)
{
    void *result;

    if (block && knows_sizes && has_regions() &&
        (!size || size > malloc_usable_size(block))) {
        note_loss(LOSS_FREED, block, malloc_usable_size(block), CALLER);
    }
    result = REAL(realloc)(block, size);
    allocated(result || !size ? result : block);
    return result;
}

/*
 * A program's own free() comes before ours, and another library's operator
 * delete need not call free() at all.
 */
bool sees_every_free(void)
{
    /* Without volatile, the compiler would leave the call out */
    typeof(free) *volatile first = free;

    has_freed_null = false;
    first(NULL);
    return is_glibc && knows_sizes && has_freed_null;
}

static void asan_allocated(void *block, size_t size)
{
    if (follows_heap()) {
        note_allocation(block, size);
    }
}

/* Its operator delete does not call free() */
static void asan_freed(void *block)
{
    if (has_regions() && __sanitizer_get_ownership(block)) {
        note_loss(LOSS_FREED, block, __sanitizer_get_allocated_size(block),
                  CALLER);
    }
}

bool can_follow_heap(void)
{
    static atomic_bool has_asked, has_hooks;

    if (__sanitizer_install_malloc_and_free_hooks &&
        !atomic_exchange(&has_asked, true)) {
        has_hooks = __sanitizer_install_malloc_and_free_hooks(asan_allocated,
                                                              asan_freed);
    }
    return has_hooks || sees_every_free();
}
