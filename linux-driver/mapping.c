// SPDX-License-Identifier: GPL-2.0-only
/*
 * For the sanitizer: which pages of a region its process no longer has
 *
 * Linux also invalidates pages that it then leaves in place, as when it tries
 * to move or reclaim them. So an invalidation only makes a range suspect, and
 * what is mapped there afterwards is compared with what is pinned.
 */

#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#include <linux/wait_bit.h>

#include "mapping.h"
#include "note.h"

struct rxf_mapping {
	struct mmu_interval_notifier notifier;
	struct work_struct work;
	struct rxf_dev *dev;
	struct ib_umem *umem;
	u32 key;

	/* Under the device's suspects_lock */
	struct list_head suspect;
	unsigned long start, end;
};

static bool rxf_is_replaced(struct mm_struct *mm, unsigned long addr,
			    struct page *pinned)
{
	struct page *page;
	long found;

	mmap_read_lock(mm);
	found = get_user_pages_remote(mm, addr, 1, FOLL_FORCE, &page, NULL);
	mmap_read_unlock(mm);
	if (found != 1)
		return found == -EFAULT;

	put_page(page);
	return page != pinned;
}

static void rxf_report_hole(struct rxf_mapping *mapping, unsigned long start,
			    unsigned long end)
{
	struct rxf_command cmd;

	start = max(start, mapping->umem->address);
	if (start >= end)
		return;

	cmd = rxf_note_command(RXF_ABOUT_REGION, mapping->key, RXF_NOTE_UNMAPPED,
			       start - mapping->umem->address);
	cmd.note.length = cpu_to_le64(end - start);
	rxf_exec(&mapping->dev->admin, &cmd);
}

static void rxf_find_holes(struct rxf_mapping *mapping, unsigned long start,
			   unsigned long end)
{
	unsigned long first = mapping->umem->address & PAGE_MASK;
	unsigned long addr = max(start, first), hole = addr;
	struct sg_page_iter iter;

	for_each_sgtable_page(&mapping->umem->sgt_append.sgt, &iter,
			      (addr - first) >> PAGE_SHIFT) {
		if (addr >= end)
			break;
		if (!rxf_is_replaced(mapping->notifier.mm, addr,
				     sg_page_iter_page(&iter))) {
			rxf_report_hole(mapping, hole, addr);
			hole = addr + PAGE_SIZE;
		}
		addr += PAGE_SIZE;
		cond_resched();
	}
	rxf_report_hole(mapping, hole, addr);
}

static void rxf_mapping_cleared(struct rxf_mapping *mapping, bool for_good)
{
	struct rxf_dev *dev = mapping->dev;

	scoped_guard(spinlock, &dev->suspects_lock)
		if (for_good || !mapping->end)
			list_del_init(&mapping->suspect);
	smp_mb(); /* as wake_up_var() asks */
	wake_up_var(&dev->suspects);
}

static void rxf_mapping_work(struct work_struct *work)
{
	struct rxf_mapping *mapping = container_of(work, struct rxf_mapping, work);
	struct mm_struct *mm = mapping->notifier.mm;
	unsigned long start, end;

	spin_lock(&mapping->dev->suspects_lock);
	start = mapping->start;
	end = mapping->end;
	mapping->start = ULONG_MAX;
	mapping->end = 0;
	spin_unlock(&mapping->dev->suspects_lock);

	/* A process that is exiting has made no mistake */
	if (start < end && mmget_not_zero(mm)) {
		/* Waits for the invalidation to end */
		mmu_interval_read_begin(&mapping->notifier);
		rxf_find_holes(mapping, start, end);
		mmput(mm);
	}
	rxf_mapping_cleared(mapping, false);
}

static bool rxf_mapping_invalidate(struct mmu_interval_notifier *notifier,
				   const struct mmu_notifier_range *range,
				   unsigned long seq)
{
	struct rxf_mapping *mapping = container_of(notifier, struct rxf_mapping,
						   notifier);

	spin_lock(&mapping->dev->suspects_lock);
	mmu_interval_set_seq(notifier, seq);
	if (range->event == MMU_NOTIFY_UNMAP || range->event == MMU_NOTIFY_CLEAR) {
		mapping->start = min(mapping->start, range->start);
		mapping->end = max(mapping->end, range->end);
		list_move(&mapping->suspect, &mapping->dev->suspects);
		queue_work(system_highpri_wq, &mapping->work);
	}
	spin_unlock(&mapping->dev->suspects_lock);
	return true;
}

static const struct mmu_interval_notifier_ops rxf_mapping_ops = {
	.invalidate = rxf_mapping_invalidate,
};

/* Returns NULL if nobody would listen. A region works without it, too. */
struct rxf_mapping *rxf_mapping_track(struct rxf_dev *dev, struct ib_umem *umem,
				      u32 key)
{
	struct rxf_mapping *mapping;

	if (!dev->takes_notes)
		return NULL;

	mapping = kzalloc(sizeof(*mapping), GFP_KERNEL_ACCOUNT);
	if (!mapping)
		return NULL;

	mapping->dev = dev;
	mapping->umem = umem;
	mapping->key = key;
	mapping->start = ULONG_MAX;
	INIT_LIST_HEAD(&mapping->suspect);
	INIT_WORK(&mapping->work, rxf_mapping_work);
	if (!mmu_interval_notifier_insert(&mapping->notifier, current->mm,
					  umem->address, umem->length,
					  &rxf_mapping_ops))
		return mapping;

	kfree(mapping);
	return NULL;
}

void rxf_mapping_untrack(struct rxf_mapping *mapping)
{
	if (!mapping)
		return;

	/* The work needs the notifier, and the notifier would queue the work */
	disable_work_sync(&mapping->work);
	mmu_interval_notifier_remove(&mapping->notifier);
	rxf_mapping_cleared(mapping, true);
	kfree(mapping);
}

static bool rxf_has_suspects(struct rxf_dev *dev)
{
	struct rxf_mapping *mapping;
	bool found = false;

	spin_lock(&dev->suspects_lock);
	list_for_each_entry(mapping, &dev->suspects, suspect)
		found |= mapping->notifier.mm == current->mm;
	spin_unlock(&dev->suspects_lock);
	return found;
}

/* Returns when the device knows of all that this process has unmapped */
void rxf_mappings_settle(struct rxf_dev *dev)
{
	wait_var_event_killable(&dev->suspects, !rxf_has_suspects(dev));
}
