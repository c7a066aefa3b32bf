/* SPDX-License-Identifier: GPL-2.0-only */
/* The driver's side of a ring that it shares with the device */

#ifndef RXF_QUEUE_H
#define RXF_QUEUE_H

#include <linux/bitops.h>
#include <asm/barrier.h>
#include <asm/byteorder.h>

#include <hw/rdma/rxe-flush-abi.h>

struct rxf_queue {
	struct rxf_ring_header *header;
	u8 log_slots;
	u8 log_slot_size;
};

static inline u32 rxf_queue_capacity(const struct rxf_queue *q)
{
	return BIT(q->log_slots) - 1;
}

static inline size_t rxf_queue_bytes(const struct rxf_queue *q)
{
	return sizeof(*q->header) + BIT(q->log_slots + q->log_slot_size);
}

static inline u32 rxf_queue_next(const struct rxf_queue *q, u32 index)
{
	return (index + 1) & rxf_queue_capacity(q);
}

static inline void *rxf_queue_slot(const struct rxf_queue *q, u32 index)
{
	return (void *)(q->header + 1) + ((size_t)index << q->log_slot_size);
}

static inline u32 rxf_queue_load(const struct rxf_queue *q, const __le32 *index)
{
	/* The slots that the other side has passed are ours only after this */
	return le32_to_cpu(virt_load_acquire(index)) & rxf_queue_capacity(q);
}

static inline void rxf_queue_advance(struct rxf_queue *q, __le32 *index)
{
	u32 next = rxf_queue_next(q, le32_to_cpup(index));

	/* We have finished with the slot before the other side gets it */
	virt_store_release(index, cpu_to_le32(next));
}

static inline u32 rxf_queue_producer(const struct rxf_queue *q)
{
	return rxf_queue_load(q, &q->header->producer);
}

static inline u32 rxf_queue_consumer(const struct rxf_queue *q)
{
	return rxf_queue_load(q, &q->header->consumer);
}

static inline bool rxf_queue_empty(const struct rxf_queue *q)
{
	return rxf_queue_consumer(q) == rxf_queue_producer(q);
}

/* The slot to fill before rxf_queue_push(), or NULL if the ring is full */
static inline void *rxf_queue_tail(const struct rxf_queue *q)
{
	u32 index = rxf_queue_producer(q);

	if (rxf_queue_next(q, index) == rxf_queue_consumer(q))
		return NULL;
	return rxf_queue_slot(q, index);
}

static inline void rxf_queue_push(struct rxf_queue *q)
{
	rxf_queue_advance(q, &q->header->producer);
}

/* The slot to read before rxf_queue_pop(), or NULL if the ring is empty */
static inline void *rxf_queue_head(const struct rxf_queue *q)
{
	if (rxf_queue_empty(q))
		return NULL;
	return rxf_queue_slot(q, rxf_queue_consumer(q));
}

static inline void rxf_queue_pop(struct rxf_queue *q)
{
	rxf_queue_advance(q, &q->header->consumer);
}

#endif
