/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: what other devices do to keep a seeded run deterministic
 *
 * All of it needs the BQL, and all but the first two needs lockstep_enabled().
 */

#ifndef HW_LOCKSTEP_LOCKSTEP_H
#define HW_LOCKSTEP_LOCKSTEP_H

#include "hw/lockstep/disturbance.h"
#include "qemu/timer.h"

typedef struct Lockstep Lockstep;

extern Lockstep *lockstep;

static inline bool lockstep_enabled(void)
{
    return unlikely(lockstep);
}

/* For what would otherwise follow the host's time */
static inline QEMUClockType lockstep_clock(void)
{
    return lockstep_enabled() ? QEMU_CLOCK_VIRTUAL : QEMU_CLOCK_REALTIME;
}

/* The cluster's time, in nanoseconds from its start and from 1970 */
int64_t lockstep_now(void);
int64_t lockstep_wall_clock(void);

/*
 * Nodes run in parallel for as long as they share nothing. Call this before
 * using what another node may change: it waits for those of a lower number.
 */
void lockstep_order(void);
/* Zeroes at first, and the same memory on every node. It needs the above. */
void *lockstep_shared_area(size_t *size);

/* Something that carries messages between nodes, from one window to the next */
typedef struct LockstepMedium {
    /* For all nodes, while none runs. Returns a bit for each that has news. */
    uint32_t (*commit)(void *opaque);
    /* At the start of a window */
    void (*receive)(void *opaque);
    void *opaque;
} LockstepMedium;

void lockstep_set_medium(const LockstepMedium *medium);
/* There is something to commit */
void lockstep_staged(void);

/* Adds what the guest has produced to the digest of its run */
void lockstep_digest(const void *data, size_t len);
/* Tell the launcher that the guest has read a file, or changes one */
void lockstep_note_input(const char *path, uint64_t hash);
void lockstep_note_change(const char *path);
uint64_t lockstep_hash(uint64_t hash, const void *data, size_t len);

/* Counts an occasion, and returns the nanoseconds that it is to lose, if any */
int64_t lockstep_disturb(DisturbanceKind kind, const char *name);
/* A device has done something, which a polling CPU may have waited for */
void lockstep_wake_cpus(void);
/* The same, and the CPUs are about to run code that is worth stalling */
void lockstep_device_event(void);
/* A device has called vm_stop(), and nothing more must happen */
void lockstep_machine_stops(void);
/* The current CPU has polled in vain; @first, since it last found anything */
void lockstep_cpu_polled(bool first);

#endif
