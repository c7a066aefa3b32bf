/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_HW_H
#define RXF_HW_H

#include <linux/io.h>
#include <linux/pci.h>

#include "queue.h"

/* The size of the event and Ethernet rings */
#define RXF_PORT_LOG_SLOTS	8

struct rxf_hw {
	struct pci_dev *pdev;
	void __iomem *regs;
	void __iomem *doorbells;
	phys_addr_t contexts;		/* zero if processes cannot map them */
};

struct rxf_port_queue {
	struct rxf_queue q;
	dma_addr_t dma;
	enum rxf_port_ring id;
};

/* Writes are posted: the device gets them in order, but perhaps much later */
static inline void rxf_doorbell(struct rxf_hw *hw, u32 doorbell, u32 value)
{
	writel(value, hw->doorbells + doorbell);
}

int rxf_hw_init(struct rxf_hw *hw, struct pci_dev *pdev);
int rxf_hw_start(struct rxf_hw *hw);
void rxf_hw_reset(struct rxf_hw *hw);
bool rxf_hw_failed(struct rxf_hw *hw);
void rxf_arm(struct rxf_hw *hw, u32 doorbell, u32 value);
int rxf_port_queue_alloc(struct rxf_hw *hw, struct rxf_port_queue *ring,
			 enum rxf_port_ring id);
void rxf_port_queue_start(struct rxf_hw *hw, struct rxf_port_queue *ring);
void rxf_port_queue_stop(struct rxf_hw *hw, struct rxf_port_queue *ring);

#endif
