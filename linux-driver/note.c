// SPDX-License-Identifier: GPL-2.0-only
/* Telling the device's sanitizer what only the guest knows */

#include <linux/mm.h>
#include <linux/sched/signal.h>

#include "note.h"

/*
 * Whether another process can tell the current one things through memory. A
 * device's rings are no such memory, and nor is a file that is only read.
 */
bool rxf_shares_memory(struct rxf_sharing *last)
{
	VMA_ITERATOR(vmi, current->mm, 0);
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	bool found = false;

	if (READ_ONCE(last->total_vm) == READ_ONCE(mm->total_vm))
		return READ_ONCE(last->found);

	mmap_read_lock(mm);
	for_each_vma(vmi, vma)
		found |= vma->vm_flags & VM_SHARED && vma->vm_file &&
			 S_ISREG(file_inode(vma->vm_file)->i_mode);
	WRITE_ONCE(last->found, found);
	WRITE_ONCE(last->total_vm, mm->total_vm);
	mmap_read_unlock(mm);
	return found;
}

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
