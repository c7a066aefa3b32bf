// SPDX-License-Identifier: GPL-2.0-only
/* Admin commands, and the page lists that some of them take */

#include <linux/dma-mapping.h>

#include "rxe_flush.h"

int rxf_admin_init(struct rxf_dev *dev)
{
	struct rxf_admin *admin = &dev->admin;

	spin_lock_init(&admin->lock);
	mutex_init(&admin->stage_lock);

	admin->batch = dmam_alloc_coherent(&dev->pdev->dev,
					   RXF_MAX_STAGE_PAGES * sizeof(__le64),
					   &admin->batch_dma, GFP_KERNEL);
	if (!admin->batch)
		return -ENOMEM;

	return rxf_port_queue_alloc(dev, &admin->ring, RXF_RING_ADMIN, 1,
				    sizeof(struct rxf_command));
}

static int rxf_status_to_errno(u16 status)
{
	switch (status) {
	case RXF_OK:
		return 0;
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

static int rxf_exec_locked(struct rxf_dev *dev, struct rxf_command *cmd)
{
	struct rxf_queue *q = &dev->admin.ring.q;
	struct rxf_command *slot = rxf_queue_tail(q);

	if (!slot || rxf_is_dead(dev))
		return -EIO;

	*slot = *cmd;
	rxf_queue_push(q);
	rxf_doorbell(dev, RXF_DB_PORT_RING, RXF_RING_ADMIN);

	/* The command runs inside the doorbell write: finish that first */
	mb();
	if (!rxf_queue_empty(q))
		return -EIO;

	*cmd = *slot;
	return rxf_status_to_errno(le16_to_cpu(cmd->status));
}

/*
 * Runs @cmd, in any context, and overwrites it with the result. After -EIO
 * the device is dead and no longer refers to any memory.
 */
int rxf_exec(struct rxf_dev *dev, struct rxf_command *cmd)
{
	unsigned long flags;
	int err;

	spin_lock_irqsave(&dev->admin.lock, flags);
	err = rxf_exec_locked(dev, cmd);
	spin_unlock_irqrestore(&dev->admin.lock, flags);

	if (err == -EIO)
		rxf_fail(dev);
	return err;
}

/*
 * Destroys an object that nothing uses. The caller goes on to free its
 * memory, so a device that will not let go has to be stopped.
 */
void rxf_destroy(struct rxf_dev *dev, u8 opcode, u32 handle)
{
	struct rxf_command cmd = {
		.opcode = opcode,
		.handle = cpu_to_le32(handle),
	};

	if (rxf_exec(dev, &cmd))
		rxf_fail(dev);
}

void rxf_stage_begin(struct rxf_dev *dev)
{
	struct rxf_admin *admin = &dev->admin;

	mutex_lock(&admin->stage_lock);
	admin->batched = 0;
	admin->staged = 0;
	admin->stage_err = 0;
}

static void rxf_stage_batch(struct rxf_dev *dev)
{
	struct rxf_admin *admin = &dev->admin;
	struct rxf_command cmd = {
		.opcode = RXF_CMD_STAGE_PAGES,
		.stage.page_list = cpu_to_le64(admin->batch_dma),
		.stage.first = cpu_to_le32(admin->staged),
		.stage.num_pages = cpu_to_le32(admin->batched),
	};

	if (!admin->stage_err)
		admin->stage_err = rxf_exec(dev, &cmd);
	admin->staged += admin->batched;
	admin->batched = 0;
}

/* A failure is kept for rxf_exec_staged() to return */
void rxf_stage_page(struct rxf_dev *dev, dma_addr_t page)
{
	struct rxf_admin *admin = &dev->admin;

	lockdep_assert_held(&admin->stage_lock);

	if (admin->batched == RXF_MAX_STAGE_PAGES) {
		rxf_stage_batch(dev);
		cond_resched();
	}
	admin->batch[admin->batched++] = cpu_to_le64(page);
}

/* Runs a command that takes the staged pages. Does not sleep. */
int rxf_exec_staged(struct rxf_dev *dev, struct rxf_command *cmd)
{
	lockdep_assert_held(&dev->admin.stage_lock);

	rxf_stage_batch(dev);
	return dev->admin.stage_err ?: rxf_exec(dev, cmd);
}

void rxf_stage_end(struct rxf_dev *dev)
{
	mutex_unlock(&dev->admin.stage_lock);
}
