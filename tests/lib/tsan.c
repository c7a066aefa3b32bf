/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What ThreadSanitizer must be told, if it has compiled only the device: when a
 * coroutine changes the stack, and when a mutex changes hands. It does not see
 * glib's, and loses track of the BQL once a coroutine has unlocked that.
 */

#define _FORTIFY_SOURCE 0
#include "qemu/osdep.h"

#define CONFIG_TSAN 1
#include "util/coroutine-ucontext.c"

/* The linker sends calls of @name to the function that follows */
#define WRAP(type, name, ...)                               \
    type real_##name(__VA_ARGS__) asm("__real_" #name);     \
    type wrap_##name(__VA_ARGS__) asm("__wrap_" #name);     \
    type wrap_##name(__VA_ARGS__)

/* At the mutex's own address, ThreadSanitizer keeps what it has seen itself */
static int acquired(void *mutex, int result)
{
    __tsan_acquire((char *)mutex + 1);
    return result;
}

static void release(void *mutex)
{
    __tsan_release((char *)mutex + 1);
}

WRAP(void, g_mutex_lock, GMutex *mutex)
{
    real_g_mutex_lock(mutex);
    acquired(mutex, 0);
}

WRAP(void, g_mutex_unlock, GMutex *mutex)
{
    release(mutex);
    real_g_mutex_unlock(mutex);
}

WRAP(int, pthread_mutex_lock, pthread_mutex_t *mutex)
{
    return acquired(mutex, real_pthread_mutex_lock(mutex));
}

WRAP(int, pthread_mutex_unlock, pthread_mutex_t *mutex)
{
    release(mutex);
    return real_pthread_mutex_unlock(mutex);
}

WRAP(int, pthread_cond_wait, pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    release(mutex);
    return acquired(mutex, real_pthread_cond_wait(cond, mutex));
}
