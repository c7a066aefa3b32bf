// SPDX-License-Identifier: GPL-2.0-only
/* Telling the device's sanitizer what only the guest knows */

#include <linux/sched/signal.h>

#include "note.h"

/* It is from the current thread */
struct rxf_command rxf_note_command(enum rxf_note_about about, u32 handle,
				    enum rxf_note_type type, u64 value)
{
	struct rxf_command cmd = rxf_command(RXF_CMD_NOTE, handle);

	cmd.note.about = about;
	cmd.note.type = type;
	cmd.note.value = cpu_to_le64(value);
	cmd.note.pid = cpu_to_le32(task_tgid_vnr(current));
	cmd.note.tid = cpu_to_le32(task_pid_vnr(current));
	strscpy_pad(cmd.note.name, current->group_leader->comm);
	return cmd;
}

void rxf_note(struct rxf_dev *dev, enum rxf_note_about about, u32 handle,
	      enum rxf_note_type type, u64 value)
{
	struct rxf_command cmd;

	if (!dev->takes_notes)
		return;

	cmd = rxf_note_command(about, handle, type, value);
	rxf_exec(&dev->admin, &cmd);
}

/*
 * How many entries of a ring are its owner's. Hardware need not round up, so a
 * program under the sanitizer gets what it asked for and no more.
 */
u32 rxf_grant(struct rxf_dev *dev, u32 asked, u32 room, u32 limit, bool user)
{
	return user && asked && dev->takes_notes ? asked : min(room, limit);
}
