/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the provider calls, and what the other files share
 */

#include <pthread.h>
#include <unistd.h>

#include "witness.h"

rxf_note_fn *_Atomic note;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL bool locked;

bool take_lock(void)
{
    if (locked) {
        return false;
    }
    locked = true;
    pthread_mutex_lock(&lock);
    return true;
}

void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
    locked = false;
}

static typeof(syscall) *_Atomic real_syscall;

/*
 * Later our lock may be held, and dlsym takes the loader's. The C library comes
 * before us if it is preloaded too.
 */
static void __attribute__((constructor)) find_syscall(void)
{
    real_syscall = dlsym(RTLD_NEXT, "syscall") ?:
                   dlsym(RTLD_DEFAULT, "syscall");
}

long call_linux(long number, const long *a)
{
    if (!real_syscall) {
        find_syscall();
    }
    return real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static void add_context(struct ibv_context *context, rxf_note_fn *providers)
{
    note = providers;
    add_async_channel(context);
}

static void remove_context(struct ibv_context *context)
{
    if (context) {
        report_unseen_sleeps();
    }
    forget_channels(context);
    forget_regions(context);
}

/* The parent's objects are not the child's */
static void start_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    remove_context(NULL);
}

static void __attribute__((constructor)) prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, start_child);
}

INTERPOSED const struct rxf_witness RXF_WITNESS = {
    .stack = stack_at,
    .add_context = add_context,
    .remove_context = remove_context,
    .add_cq = add_cq,
    .remove_cq = remove_cq,
    .arm = arm,
    .add_region = add_region,
    .remove_region = remove_region,
    .prefetch = prefetch,
    .has_checker = has_checker,
    .find_poison = find_poison,
    .define = define,
};
