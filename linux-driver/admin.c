// SPDX-License-Identifier: GPL-2.0-only
/* Admin commands, their page lists, and giving up on a device */

#include <linux/dma-mapping.h>
#include <linux/iopoll.h>

#include "admin.h"

#define RXF_COMMAND_POLL_US	10
/* Interrupts are off meanwhile, so this is below the lockup detector's limit */
#define RXF_COMMAND_LIMIT_US	(5 * USEC_PER_SEC)

int rxf_admin_init(struct rxf_admin *admin, struct rxf_hw *hw,
		   void (*failed)(struct rxf_admin *admin))
{
	admin->hw = hw;
	admin->failed = failed;
	spin_lock_init(&admin->lock);
	mutex_init(&admin->stage_lock);

	admin->batch = dmam_alloc_coherent(&hw->pdev->dev,
					   RXF_MAX_STAGE_PAGES * sizeof(__le64),
					   &admin->batch_dma, GFP_KERNEL);
	if (!admin->batch)
		return -ENOMEM;

	return rxf_port_queue_alloc(hw, &admin->ring, RXF_RING_ADMIN);
}

void rxf_admin_start(struct rxf_admin *admin)
{
	rxf_port_queue_start(admin->hw, &admin->ring);
	WRITE_ONCE(admin->dead, false);
}

/* Resets the device, and returns whether it was alive until now */
bool rxf_admin_stop(struct rxf_admin *admin)
{
	unsigned long flags;
	bool alive;

	spin_lock_irqsave(&admin->lock, flags);
	alive = !admin->dead;
	if (alive)
		rxf_hw_reset(admin->hw);
	/* Pairs with rxf_is_dead() */
	smp_store_release(&admin->dead, true);
	spin_unlock_irqrestore(&admin->lock, flags);
	return alive;
}

/* Gives up, in any context, on a device that is broken or gone. DMA stops. */
void rxf_fail(struct rxf_admin *admin)
{
	if (rxf_admin_stop(admin))
		admin->failed(admin);
}

static int rxf_status_to_errno(u16 status)
{
	switch (status) {
	case RXF_ERR_OPCODE:
	case RXF_ERR_UNSUPPORTED:
		return -EOPNOTSUPP;
	case RXF_ERR_BUSY:
		return -EBUSY;
	case RXF_ERR_LIMIT:
		return -ENOMEM;
	case RXF_ERR_DMA:
		return -EFAULT;
	case RXF_ERR_FATAL:
		return -EIO;
	default:
		return -EINVAL;
	}
}

static int rxf_submit(struct rxf_admin *admin, struct rxf_command *cmd)
{
	struct rxf_queue *q = &admin->ring.q;
	struct rxf_command *slot = rxf_queue_tail(q);
	bool done;

	/* A command that timed out still has the only slot */
	if (!slot || admin->dead)
		return -EIO;

	*slot = *cmd;
	rxf_queue_push(q);
	rxf_doorbell(admin->hw, RXF_DB_PORT_RING, RXF_RING_ADMIN);

	read_poll_timeout_atomic(rxf_queue_empty, done,
				 done || rxf_hw_failed(admin->hw),
				 RXF_COMMAND_POLL_US, RXF_COMMAND_LIMIT_US,
				 false, q);
	if (!done)
		return -EIO;
	if (slot->status)
		return rxf_status_to_errno(le16_to_cpu(slot->status));
	*cmd = *slot;
	return 0;
}

/*
 * Runs @cmd, in any context, and on success overwrites it with the result.
 * After -EIO the device is dead and no longer refers to any memory.
 */
int rxf_exec(struct rxf_admin *admin, struct rxf_command *cmd)
{
	unsigned long flags;
	int err;

	spin_lock_irqsave(&admin->lock, flags);
	err = rxf_submit(admin, cmd);
	spin_unlock_irqrestore(&admin->lock, flags);
	if (err == -EIO)
		rxf_fail(admin);
	return err;
}

/*
 * Destroys an object that nothing uses; handle 0 was never created. The caller
 * goes on to free its memory, so a device that will not let go is stopped.
 */
void rxf_destroy(struct rxf_admin *admin, u8 opcode, u32 handle)
{
	struct rxf_command cmd = rxf_command(opcode, handle);

	if (handle && rxf_exec(admin, &cmd))
		rxf_fail(admin);
}

/* For guard(rxf_stage), under which a list is staged and then used */
void rxf_stage_begin(struct rxf_admin *admin)
{
	mutex_lock(&admin->stage_lock);
	admin->batched = 0;
	admin->staged = 0;
	admin->stage_err = 0;
}

static void rxf_stage_batch(struct rxf_admin *admin)
{
	struct rxf_command cmd = {
		.opcode = RXF_CMD_STAGE_PAGES,
		.stage.page_list = cpu_to_le64(admin->batch_dma),
		.stage.first = cpu_to_le32(admin->staged),
		.stage.num_pages = cpu_to_le32(admin->batched),
	};

	lockdep_assert_held(&admin->stage_lock);

	if (!admin->stage_err)
		admin->stage_err = rxf_exec(admin, &cmd);
	admin->staged += admin->batched;
	admin->batched = 0;
}

/* A failure is kept for rxf_exec_staged() to return */
void rxf_stage_page(struct rxf_admin *admin, dma_addr_t page)
{
	if (admin->batched == RXF_MAX_STAGE_PAGES) {
		rxf_stage_batch(admin);
		cond_resched();
	}
	admin->batch[admin->batched++] = cpu_to_le64(page);
}

/* Runs a command that takes the staged pages. Does not sleep. */
int rxf_exec_staged(struct rxf_admin *admin, struct rxf_command *cmd)
{
	rxf_stage_batch(admin);
	return admin->stage_err ?: rxf_exec(admin, cmd);
}
