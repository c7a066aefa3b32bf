/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_TURNS_H
#define RXF_TURNS_H

#include <linux/types.h>
#include <linux/wait.h>

/* A turn is a run of posts by one task. The wait queue's lock covers all. */
struct rxf_turns {
	wait_queue_head_t wait;
	pid_t task;
	u32 number;
};

/* What one QP does in a turn */
struct rxf_habit {
	u32 turn;
	u32 posts[3];			/* in this turn, and the two before */
	u8 distrust;
	u8 turns_to_skip;
};

void rxf_turns_init(struct rxf_turns *turns);
void rxf_turns_posted(struct rxf_turns *turns, struct rxf_habit *habit);

#endif
