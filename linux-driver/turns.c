// SPDX-License-Identifier: GPL-2.0-only
/*
 * Polling tasks that share a CPU
 *
 * Having posted, such a task would poll for the rest of its time slice, for an
 * answer from a task that cannot run. A yield does not help, as it leaves the
 * task eligible. So one that seems to have finished posting sleeps until
 * another posts, for no longer than the other would have run anyway.
 */

#include <linux/sched.h>
#include <linux/sched/stat.h>

#include "turns.h"

void rxf_turns_init(struct rxf_turns *turns)
{
	init_waitqueue_head(&turns->wait);
}

/* Two turns back, since many protocols alternate between two patterns */
static bool rxf_ends_turn(struct rxf_habit *habit, u32 turn)
{
	if (habit->turn != turn) {
		habit->turn = turn;
		habit->posts[2] = habit->posts[1];
		habit->posts[1] = habit->posts[0];
		habit->posts[0] = 0;
		habit->turns_to_skip -= !!habit->turns_to_skip;
	}
	return ++habit->posts[0] == habit->posts[2] && !habit->turns_to_skip;
}

void rxf_turns_posted(struct rxf_turns *turns, struct rxf_habit *habit)
{
	long left;
	bool ends;
	u32 turn;

	/* A task with the device to itself takes no lock */
	if (READ_ONCE(turns->task) == current->pid && single_task_running())
		return;

	spin_lock_irq(&turns->wait.lock);
	if (turns->task != current->pid) {
		WRITE_ONCE(turns->task, current->pid);
		WRITE_ONCE(turns->number, turns->number + 1);
		wake_up_all_locked(&turns->wait);
	}
	turn = turns->number;
	ends = rxf_ends_turn(habit, turn);
	spin_unlock_irq(&turns->wait.lock);
	if (!ends || single_task_running())
		return;

	left = wait_event_interruptible_timeout(turns->wait,
						READ_ONCE(turns->number) != turn,
						1);

	/* If nobody posted, the others may be waiting for this task instead */
	spin_lock_irq(&turns->wait.lock);
	habit->distrust = left ? habit->distrust / 2 : habit->distrust * 2 + 1;
	habit->turns_to_skip = left ? 0 : habit->distrust;
	spin_unlock_irq(&turns->wait.lock);
}
