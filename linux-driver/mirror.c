// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeping a key's page table a subset of its process's
 *
 * No page is pinned. The device has an entry only while the CPU has one with
 * the same rights, and gives it up before the MMU notifier returns.
 *
 * This does not use ib_umem_odp, which takes 16 bytes for every page of a region
 * at once, and so cannot cover an address space.
 */

#include <linux/dma-mapping.h>
#include <linux/hmm.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

#include "mirror.h"

#define RXF_LEAF_PAGES	RXF_MAX_MAP_PAGES

static_assert(PAGE_SHIFT == RXF_PAGE_SHIFT);

/* It exists while it has entries, or someone is about to give it some */
struct rxf_leaf {
	struct rb_node node;
	unsigned long first;
	unsigned int mapped;
	unsigned int users;
	unsigned long invalidations;
	u64 *entries;			/* as the device takes them */
};

/* Both are pages of the key */
struct rxf_span {
	unsigned long first, last;
};

#define to_rxf_leaf(ptr)	rb_entry(ptr, struct rxf_leaf, node)

static int rxf_leaf_match(const void *key, const struct rb_node *node)
{
	unsigned long first = to_rxf_leaf(node)->first;
	const struct rxf_span *span = key;

	return span->last < first ? -1 : span->first >= first + RXF_LEAF_PAGES;
}

static bool rxf_leaf_less(struct rb_node *a, const struct rb_node *b)
{
	return to_rxf_leaf(a)->first < to_rxf_leaf(b)->first;
}

static void rxf_leaf_free(struct rxf_leaf *leaf)
{
	kfree(leaf->entries);
	kfree(leaf);
}

static void rxf_leaf_prune(struct rxf_mirror *mirror, struct rxf_leaf *leaf)
{
	if (!leaf->mapped && !leaf->users) {
		rb_erase(&leaf->node, &mirror->leaves);
		rxf_leaf_free(leaf);
	}
}

/* Adds @new, if there is one, in case the page has no leaf */
static struct rxf_leaf *rxf_leaf_use(struct rxf_mirror *mirror,
				     unsigned long page, struct rxf_leaf *new)
{
	struct rxf_span span = { page, page };
	struct rxf_leaf *leaf;
	struct rb_node *node;

	guard(mutex)(&mirror->lock);
	node = rb_find(&span, &mirror->leaves, rxf_leaf_match);
	if (!node && new)
		rb_add(&new->node, &mirror->leaves, rxf_leaf_less);
	leaf = node ? to_rxf_leaf(node) : new;
	if (leaf)
		leaf->users++;
	return leaf;
}

static struct rxf_leaf *rxf_leaf_get(struct rxf_mirror *mirror,
				     unsigned long page)
{
	struct rxf_leaf *new, *leaf = rxf_leaf_use(mirror, page, NULL);

	if (leaf)
		return leaf;

	new = kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT);
	if (!new)
		return NULL;

	new->first = round_down(page, RXF_LEAF_PAGES);
	new->entries = kcalloc(RXF_LEAF_PAGES, sizeof(u64), GFP_KERNEL_ACCOUNT);
	if (new->entries)
		leaf = rxf_leaf_use(mirror, page, new);
	if (leaf != new)
		rxf_leaf_free(new);
	return leaf;
}

static void rxf_leaf_put(struct rxf_mirror *mirror, struct rxf_leaf *leaf)
{
	guard(mutex)(&mirror->lock);
	leaf->users--;
	rxf_leaf_prune(mirror, leaf);
}

static struct rxf_command rxf_map_command(struct rxf_mirror *mirror, u8 opcode,
					  struct rxf_span span)
{
	struct rxf_command cmd = rxf_command(opcode, mirror->key);

	cmd.map.first = cpu_to_le64(span.first);
	cmd.map.num_pages = cpu_to_le64(span.last - span.first + 1);
	return cmd;
}

/* The pages are about to be freed, so a device that keeps them is stopped */
static void rxf_revoke(struct rxf_mirror *mirror, struct rxf_span span)
{
	struct rxf_command cmd = rxf_map_command(mirror, RXF_CMD_UNMAP_PAGES,
						 span);

	if (mirror->key && rxf_exec(&mirror->dev->admin, &cmd))
		rxf_fail(&mirror->dev->admin);
}

static void rxf_mirror_clear(struct rxf_mirror *mirror, struct rxf_span span)
{
	struct rb_node *node = rb_find_first(&span, &mirror->leaves,
					     rxf_leaf_match);
	bool revoked = false;

	while (node) {
		struct rxf_leaf *leaf = to_rxf_leaf(node);
		unsigned long i = max(span.first, leaf->first) - leaf->first;

		for (; i < RXF_LEAF_PAGES && leaf->first + i <= span.last; i++) {
			if (!leaf->entries[i])
				continue;
			if (!revoked)
				rxf_revoke(mirror, span);
			revoked = true;
			dma_unmap_page(&mirror->dev->hw.pdev->dev,
				       leaf->entries[i] & PAGE_MASK, PAGE_SIZE,
				       DMA_BIDIRECTIONAL);
			leaf->entries[i] = 0;
			leaf->mapped--;
		}
		leaf->invalidations++;
		node = rb_next_match(&span, node, rxf_leaf_match);
		rxf_leaf_prune(mirror, leaf);
	}
}

static bool rxf_mirror_invalidate(struct mmu_interval_notifier *notifier,
				  const struct mmu_notifier_range *range,
				  unsigned long seq)
{
	struct rxf_mirror *mirror = container_of(notifier, struct rxf_mirror,
						 notifier);
	struct rxf_span span = {
		(max(range->start, mirror->start) - mirror->start) >> PAGE_SHIFT,
		min((range->end - 1 - mirror->start) >> PAGE_SHIFT,
		    mirror->num_pages - 1),
	};

	if (mmu_notifier_range_blockable(range))
		mutex_lock(&mirror->lock);
	else if (!mutex_trylock(&mirror->lock))
		return false;

	mmu_interval_set_seq(notifier, seq);
	rxf_mirror_clear(mirror, span);
	mutex_unlock(&mirror->lock);
	return true;
}

static const struct mmu_interval_notifier_ops rxf_mirror_ops = {
	.invalidate = rxf_mirror_invalidate,
};

static int rxf_leaf_set(struct rxf_mirror *mirror, struct rxf_leaf *leaf,
			unsigned long index, unsigned long pfn)
{
	struct device *dev = &mirror->dev->hw.pdev->dev;
	struct page *page = hmm_pfn_to_page(pfn);
	u64 *entry = &leaf->entries[index];

	/* One that is there is for this page, or it would have been cleared */
	if (!*entry) {
		dma_addr_t addr = dma_map_page(dev, page, 0, PAGE_SIZE,
					       DMA_BIDIRECTIONAL);

		if (dma_mapping_error(dev, addr))
			return -ENOMEM;
		*entry = addr | RXF_PAGE_READ;
		leaf->mapped++;
	}

	if (mirror->writable && pfn & HMM_PFN_WRITE) {
		/* Nothing cleans a page without telling the notifier first */
		if (!is_zone_device_page(page) &&
		    !folio_test_dirty(page_folio(page)))
			folio_mark_dirty(page_folio(page));
		*entry |= RXF_PAGE_WRITE;
	}
	return 0;
}

/* The device may have forgotten entries, so it is always given all */
static int rxf_leaf_fill(struct rxf_mirror *mirror, struct rxf_leaf *leaf,
			 struct rxf_span span, const unsigned long *pfns)
{
	struct rxf_command cmd = rxf_map_command(mirror, RXF_CMD_MAP_PAGES, span);
	unsigned long i, index = span.first - leaf->first;
	unsigned long count = span.last - span.first + 1;
	struct rxf_paging *paging = &mirror->dev->paging;
	int err = 0;

	for (i = 0; i < count && !err; i++)
		if (pfns[i] & HMM_PFN_VALID)
			err = rxf_leaf_set(mirror, leaf, index + i, pfns[i]);
	if (err)
		return err;

	guard(mutex)(&paging->list_lock);
	for (i = 0; i < count; i++)
		paging->list[i] = cpu_to_le64(leaf->entries[index + i]);
	cmd.map.page_list = cpu_to_le64(paging->list_dma);
	return rxf_exec(&mirror->dev->admin, &cmd);
}

/* Returns -EBUSY if the pages changed meanwhile */
static int rxf_try_fill(struct rxf_mirror *mirror, struct rxf_leaf *leaf,
			struct rxf_span span, struct hmm_range *range)
{
	struct mm_struct *mm = mirror->notifier.mm;
	unsigned long seen;
	int err;

	/*
	 * mmu_interval_read_retry() would have us start again after any change
	 * to an address space. An invalidation that this count misses has set
	 * the sequence number already, so the next call waits for its end.
	 */
	scoped_guard(mutex, &mirror->lock)
		seen = leaf->invalidations;
	range->notifier_seq = mmu_interval_read_begin(&mirror->notifier);

	err = mmap_read_lock_killable(mm);
	if (err)
		return err;
	err = hmm_range_fault(range);
	mmap_read_unlock(mm);
	if (err)
		return err;

	guard(mutex)(&mirror->lock);
	if (!mirror->key)
		return -ENOENT;
	if (leaf->invalidations != seen)
		return -EBUSY;
	return rxf_leaf_fill(mirror, leaf, span, range->hmm_pfns);
}

static int rxf_fill_span(struct rxf_mirror *mirror, struct rxf_span span,
			 enum rxf_demand demand)
{
	unsigned long end = jiffies + msecs_to_jiffies(HMM_RANGE_DEFAULT_TIMEOUT);
	struct rxf_leaf *leaf = rxf_leaf_get(mirror, span.first);
	struct hmm_range range = {
		.notifier = &mirror->notifier,
		.start = mirror->start + (span.first << PAGE_SHIFT),
		.end = mirror->start + ((span.last + 1) << PAGE_SHIFT),
	};
	int err = -ENOMEM;

	if (!leaf)
		return err;
	if (demand != RXF_DEMAND_NONE)
		range.default_flags = HMM_PFN_REQ_FAULT;
	if (demand == RXF_DEMAND_WRITE)
		range.default_flags |= HMM_PFN_REQ_WRITE;

	range.hmm_pfns = kcalloc(span.last - span.first + 1,
				 sizeof(*range.hmm_pfns), GFP_KERNEL);
	while (range.hmm_pfns) {
		err = rxf_try_fill(mirror, leaf, span, &range);
		cond_resched();
		/* Fewer pages have a better chance than the same again */
		if (err != -EBUSY || span.last > span.first ||
		    time_after(jiffies, end))
			break;
	}
	kfree(range.hmm_pfns);
	rxf_leaf_put(mirror, leaf);
	return err;
}

/*
 * Gives the device pages, up to the first that cannot be had. Returns how many,
 * or an error if none. -EBUSY and -ENOMEM may pass.
 *
 * If pages are being taken away, as by writeback under dirty throttling, it
 * stops early. The first could otherwise be gone each time that the last is in.
 */
long rxf_mirror_fill(struct rxf_mirror *mirror, u64 first, u64 count,
		     enum rxf_demand demand)
{
	unsigned long done = 0, most = RXF_LEAF_PAGES;
	struct mm_struct *mm = mirror->notifier.mm;
	struct mem_cgroup *payer, *outer;
	bool contended = false;
	int err = 0;

	if (first >= mirror->num_pages || !mmget_not_zero(mm))
		return -EFAULT;

	/* This is often a worker, and the process must pay for its leaves */
	payer = get_mem_cgroup_from_mm(mm);
	outer = set_active_memcg(payer);
	count = min(count, mirror->num_pages - first);
	while (done < count && most && !(done && contended)) {
		unsigned long page = first + done;
		unsigned long n = min3(most, (unsigned long)count - done,
				       RXF_LEAF_PAGES - page % RXF_LEAF_PAGES);

		err = rxf_fill_span(mirror, (struct rxf_span) { page, page + n - 1 },
				    demand);
		contended |= err == -EBUSY;
		/* One bad page fails its whole range, so close in on it */
		if (err)
			most = n / 2;
		else
			done += n;
	}
	set_active_memcg(outer);
	mem_cgroup_put(payer);
	mmput_async(mm);
	return done ?: err;
}

/* For the calling process */
int rxf_mirror_init(struct rxf_mirror *mirror, struct rxf_dev *dev, u32 key,
		    unsigned long start, unsigned long length, bool writable)
{
	mirror->dev = dev;
	mirror->key = key;
	mirror->start = start & PAGE_MASK;
	mirror->num_pages = PFN_UP(offset_in_page(start) + length);
	mirror->writable = writable;
	mirror->leaves = RB_ROOT;
	mutex_init(&mirror->lock);
	return mmu_interval_notifier_insert(&mirror->notifier, current->mm,
					    mirror->start,
					    mirror->num_pages << PAGE_SHIFT,
					    &rxf_mirror_ops);
}

/* Under the lock, so that no page goes to a later key with the same handle */
int rxf_mirror_destroy_key(struct rxf_mirror *mirror)
{
	int err;

	guard(mutex)(&mirror->lock);
	err = rxf_destroy_key(mirror->dev, mirror->key);
	if (!err)
		mirror->key = 0;
	return err;
}

/* The key is gone, and nobody is filling it */
void rxf_mirror_cleanup(struct rxf_mirror *mirror)
{
	mmu_interval_notifier_remove(&mirror->notifier);
	rxf_mirror_clear(mirror, (struct rxf_span) { 0, mirror->num_pages - 1 });
	mutex_destroy(&mirror->lock);
}
