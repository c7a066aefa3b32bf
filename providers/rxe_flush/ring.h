/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Rings that the process shares with the device, and their locks */

#ifndef RXE_FLUSH_RING_H
#define RXE_FLUSH_RING_H

#include <endian.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include <util/compiler.h>

#include <hw/rdma/rxe-flush-abi.h>

/* A program can promise that one thread at a time uses an object */
struct rxf_lock {
	pthread_spinlock_t spinlock;
	bool needed;
};

static inline void rxf_lock_init(struct rxf_lock *lock, bool needed)
{
	pthread_spin_init(&lock->spinlock, PTHREAD_PROCESS_PRIVATE);
	lock->needed = needed;
}

static inline void rxf_lock(struct rxf_lock *lock)
{
	if (lock->needed)
		pthread_spin_lock(&lock->spinlock);
}

static inline void rxf_unlock(struct rxf_lock *lock)
{
	if (lock->needed)
		pthread_spin_unlock(&lock->spinlock);
}

struct rxf_ring {
	struct rxf_ring_header *header;	/* NULL if there is no such ring */
	size_t size;
	uint32_t mask;
	uint32_t log_slot_size;
	uint32_t index;			/* ours; the device has the other */
	struct rxf_sites *sites;	/* NULL unless the device records a trace */
};

static inline void *rxf_ring_slot(const struct rxf_ring *ring, uint32_t index)
{
	return (char *)(ring->header + 1) +
	       ((size_t)(index & ring->mask) << ring->log_slot_size);
}

/* The slots that the device has passed are ours only after this */
static inline uint32_t rxf_ring_load(const __le32 *word)
{
	return le32toh((__force __le32)
		       __atomic_load_n((__force const uint32_t *)word,
				       __ATOMIC_ACQUIRE));
}

static inline void rxf_ring_store(__le32 *word, uint32_t index)
{
	__atomic_store_n((__force uint32_t *)word,
			 (__force uint32_t)htole32(index), __ATOMIC_RELEASE);
}

/* Passes the slots before our index to the device */
static inline void rxf_ring_publish(const struct rxf_ring *ring, __le32 *word)
{
	rxf_ring_store(word, ring->index & ring->mask);
}

#endif
