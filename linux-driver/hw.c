// SPDX-License-Identifier: GPL-2.0-only
/* The PCI function: registers, doorbells and the rings that registers set up */

#include <linux/dma-mapping.h>
#include <linux/mm.h>

#include "hw.h"

/*
 * A read passes neither our posted writes nor the device's. So after this the
 * device has taken up ours, and we see the DMA that it made until then.
 */
static void rxf_flush_writes(struct rxf_hw *hw)
{
	readl(hw->regs + RXF_REG_VERSION);
}

/* The device makes no DMA after this */
void rxf_hw_reset(struct rxf_hw *hw)
{
	writel(1, hw->regs + RXF_REG_RESET);
	rxf_flush_writes(hw);
}

/* True also of a device that is gone, whose registers read as all ones */
bool rxf_hw_failed(struct rxf_hw *hw)
{
	return readl(hw->regs + RXF_REG_STATUS) & RXF_STATUS_FATAL;
}

/* Whatever raises no interrupt, because it came first, is in memory on return */
void rxf_arm(struct rxf_hw *hw, u32 doorbell, u32 value)
{
	rxf_doorbell(hw, doorbell, value);
	rxf_flush_writes(hw);
}

/*
 * A larger page would hold other contexts' doorbells. And a guest that was
 * saved before the device had this BAR has not placed it.
 */
static int rxf_hw_claim_contexts(struct rxf_hw *hw)
{
	if (!PAGE_ALIGNED(RXF_CONTEXT_SIZE) ||
	    !pci_resource_n(hw->pdev, RXF_BAR_CONTEXTS)->parent)
		return 0;

	hw->contexts = pci_resource_start(hw->pdev, RXF_BAR_CONTEXTS);
	return devm_request_mem_region(&hw->pdev->dev, hw->contexts,
				       RXF_NUM_CONTEXTS * RXF_CONTEXT_SIZE,
				       KBUILD_MODNAME) ? 0 : -EBUSY;
}

int rxf_hw_init(struct rxf_hw *hw, struct pci_dev *pdev)
{
	int err = pcim_enable_device(pdev);

	if (err)
		return err;

	hw->pdev = pdev;
	hw->regs = pcim_iomap_region(pdev, RXF_BAR_REGS, KBUILD_MODNAME);
	hw->doorbells = pcim_iomap_region(pdev, RXF_BAR_DOORBELLS,
					  KBUILD_MODNAME);
	err = PTR_ERR_OR_ZERO(hw->regs) ?: PTR_ERR_OR_ZERO(hw->doorbells) ?:
	      rxf_hw_claim_contexts(hw);
	if (err)
		return err;

	dma_set_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64));
	dma_set_max_seg_size(&pdev->dev, SZ_2G);

	/* An earlier kernel may have left its own address in the registers */
	rxf_hw_reset(hw);

	err = pci_alloc_irq_vectors(pdev, RXF_NUM_VECTORS, RXF_NUM_VECTORS,
				    PCI_IRQ_MSIX);
	return min(err, 0);
}

int rxf_hw_start(struct rxf_hw *hw)
{
	u32 version = readl(hw->regs + RXF_REG_VERSION);

	if (!pci_device_is_present(hw->pdev))
		return -ENODEV;
	if (version != RXF_ABI_VERSION) {
		pci_err(hw->pdev, "device has ABI %u, driver needs %u\n",
			version, RXF_ABI_VERSION);
		return -ENODEV;
	}

	rxf_hw_reset(hw);
	pci_set_master(hw->pdev);
	return 0;
}

int rxf_port_queue_alloc(struct rxf_hw *hw, struct rxf_port_queue *ring,
			 enum rxf_port_ring id)
{
	size_t slot_size = id == RXF_RING_ADMIN ? sizeof(struct rxf_command) :
			   id >= RXF_RING_NET_TX ? sizeof(struct rxf_net_desc) :
						   sizeof(struct rxf_event);

	ring->id = id;
	ring->q.log_slots = id == RXF_RING_ADMIN ? 1 : RXF_PORT_LOG_SLOTS;
	ring->q.log_slot_size = ilog2(slot_size);
	ring->q.header = dmam_alloc_coherent(&hw->pdev->dev,
					     rxf_queue_bytes(&ring->q),
					     &ring->dma, GFP_KERNEL);
	return ring->q.header ? 0 : -ENOMEM;
}

void rxf_port_queue_start(struct rxf_hw *hw, struct rxf_port_queue *ring)
{
	void __iomem *regs = hw->regs + RXF_REG_RING(ring->id);

	memset(ring->q.header, 0, sizeof(*ring->q.header));
	writel(lower_32_bits(ring->dma), regs + RXF_RING_BASE_LO);
	writel(upper_32_bits(ring->dma), regs + RXF_RING_BASE_HI);
	writel(ring->q.log_slots, regs + RXF_RING_LOG_SLOTS);
}

/* The device touches neither the ring nor its buffers after this */
void rxf_port_queue_stop(struct rxf_hw *hw, struct rxf_port_queue *ring)
{
	writel(0, hw->regs + RXF_REG_RING(ring->id) + RXF_RING_LOG_SLOTS);
	rxf_flush_writes(hw);
}
