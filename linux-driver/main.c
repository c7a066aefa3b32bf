// SPDX-License-Identifier: GPL-2.0-only
/* The PCI driver: binding, reset and recovery */

#include <linux/dma-mapping.h>
#include <linux/etherdevice.h>
#include <linux/module.h>

#include "rxe_flush.h"

static void rxf_reset(struct rxf_dev *dev)
{
	writel(1, dev->regs + RXF_REG_RESET);
}

/* Returns whether the device was alive until now */
static bool rxf_kill(struct rxf_dev *dev)
{
	unsigned long flags;
	bool alive;

	spin_lock_irqsave(&dev->admin.lock, flags);
	alive = !dev->dead;
	if (alive) {
		rxf_reset(dev);
		/* Pairs with rxf_is_dead() */
		smp_store_release(&dev->dead, true);
	}
	spin_unlock_irqrestore(&dev->admin.lock, flags);
	return alive;
}

/*
 * Gives up on a device that is broken or gone, in any context. Its DMA stops
 * here, so memory can be freed, and the driver completes what the kernel's
 * QPs have outstanding, so their owners can let go of them.
 */
void rxf_fail(struct rxf_dev *dev)
{
	if (!rxf_kill(dev))
		return;

	dev_err(&dev->pdev->dev, "device failed or was removed\n");
	rxf_port_event(dev, IB_EVENT_DEVICE_FATAL);
	schedule_work(&dev->flush_work);
	queue_work(system_long_wq, &dev->recover_work);
}

static int rxf_hw_start(struct rxf_dev *dev)
{
	u32 version = readl(dev->regs + RXF_REG_VERSION);
	int err;

	if (!pci_device_is_present(dev->pdev))
		return -ENODEV;
	if (version != RXF_ABI_VERSION) {
		dev_err(&dev->pdev->dev, "device has ABI %u, driver needs %u\n",
			version, RXF_ABI_VERSION);
		return -ENODEV;
	}

	rxf_reset(dev);
	pci_set_master(dev->pdev);
	WRITE_ONCE(dev->dead, false);
	rxf_port_queue_start(dev, &dev->admin.ring);

	err = rxf_events_start(dev);
	if (err)
		rxf_kill(dev);
	return err;
}

static void rxf_stop(struct rxf_dev *dev)
{
	lockdep_assert_held(&dev->state_lock);

	if (!dev->started)
		return;
	dev->started = false;

	rxf_ib_unregister(dev);
	rxf_net_detach(dev);
	rxf_events_stop(dev);
	rxf_kill(dev);
}

static int rxf_start(struct rxf_dev *dev)
{
	int err;

	lockdep_assert_held(&dev->state_lock);

	err = rxf_hw_start(dev);
	if (err)
		return err;

	dev->started = true;
	err = rxf_net_attach(dev) ?: rxf_ib_register(dev);
	if (err)
		rxf_stop(dev);
	return err;
}

static void rxf_restart(struct rxf_dev *dev)
{
	int err;

	rxf_stop(dev);
	err = rxf_start(dev);
	if (err)
		dev_err(&dev->pdev->dev, "cannot restart: %pe\n", ERR_PTR(err));
}

static void rxf_recover_work(struct work_struct *work)
{
	struct rxf_dev *dev = container_of(work, struct rxf_dev, recover_work);

	guard(mutex)(&dev->state_lock);

	if (!dev->started)
		return;

	if (rxf_is_dead(dev)) {
		rxf_restart(dev);
	} else if (READ_ONCE(dev->ibdev_lost)) {
		rxf_ib_unregister(dev);
		if (rxf_ib_register(dev))
			rxf_restart(dev);
	}
}

/*
 * We share rdma_rxe's driver id, and its exit function unregisters every
 * device that has it. Come back once that is over: any sooner, and the same
 * sweep would find the new device.
 */
static int rxf_module_event(struct notifier_block *nb, unsigned long state,
			    void *module)
{
	struct rxf_dev *dev = container_of(nb, struct rxf_dev, module_notifier);

	if (state == MODULE_STATE_GOING && READ_ONCE(dev->ibdev_lost))
		queue_work(system_long_wq, &dev->recover_work);
	return NOTIFY_DONE;
}

static int rxf_pci_init(struct rxf_dev *dev)
{
	struct pci_dev *pdev = dev->pdev;
	int err;

	err = pcim_enable_device(pdev);
	if (err)
		return err;

	dev->regs = pcim_iomap_region(pdev, RXF_BAR_REGS, KBUILD_MODNAME);
	if (IS_ERR(dev->regs))
		return PTR_ERR(dev->regs);

	dev->doorbells = pcim_iomap_region(pdev, RXF_BAR_DOORBELLS,
					   KBUILD_MODNAME);
	if (IS_ERR(dev->doorbells))
		return PTR_ERR(dev->doorbells);

	dma_set_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64));
	dma_set_max_seg_size(&pdev->dev, SZ_2G);

	/* An earlier kernel may have left its own address in the registers */
	rxf_reset(dev);

	err = pci_alloc_irq_vectors(pdev, RXF_NUM_VECTORS, RXF_NUM_VECTORS,
				    PCI_IRQ_MSIX);
	return min(err, 0);
}

static struct rxf_dev *rxf_alloc(struct pci_dev *pdev)
{
	struct net_device *netdev;
	struct rxf_dev *dev;

	netdev = devm_alloc_etherdev(&pdev->dev, sizeof(*dev));
	if (!netdev)
		return NULL;
	SET_NETDEV_DEV(netdev, &pdev->dev);

	dev = netdev_priv(netdev);
	dev->pdev = pdev;
	dev->netdev = netdev;
	dev->module_notifier.notifier_call = rxf_module_event;
	mutex_init(&dev->state_lock);
	mutex_init(&dev->gids.lock);
	INIT_WORK(&dev->recover_work, rxf_recover_work);
	INIT_WORK(&dev->flush_work, rxf_flush_work);
	xa_init_flags(&dev->qps, XA_FLAGS_LOCK_IRQ);
	xa_init_flags(&dev->cqs, XA_FLAGS_LOCK_IRQ);
	xa_init_flags(&dev->srqs, XA_FLAGS_LOCK_IRQ);
	ida_init(&dev->pds);
	pci_set_drvdata(pdev, dev);
	return dev;
}

static void rxf_remove(struct pci_dev *pdev)
{
	struct rxf_dev *dev = pci_get_drvdata(pdev);

	unregister_module_notifier(&dev->module_notifier);

	/* Someone may be waiting for a completion that will never come */
	if (!pci_device_is_present(pdev))
		rxf_fail(dev);

	scoped_guard(mutex, &dev->state_lock)
		rxf_stop(dev);

	cancel_work_sync(&dev->recover_work);
	cancel_work_sync(&dev->flush_work);
	rxf_net_cleanup(dev);
	ida_destroy(&dev->pds);
}

static int rxf_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct rxf_dev *dev = rxf_alloc(pdev);
	int err;

	if (!dev)
		return -ENOMEM;

	err = rxf_pci_init(dev);
	if (err)
		return err;

	err = rxf_admin_init(dev);
	if (err)
		return err;

	err = rxf_events_init(dev);
	if (err)
		return err;

	err = rxf_net_init(dev);
	if (err)
		return err;

	register_module_notifier(&dev->module_notifier);
	scoped_guard(mutex, &dev->state_lock)
		err = rxf_start(dev);
	if (err)
		rxf_remove(pdev);
	return err;
}

/* Stops DMA for the next kernel, without waiting for any user to leave */
static void rxf_shutdown(struct pci_dev *pdev)
{
	struct rxf_dev *dev = pci_get_drvdata(pdev);

	disable_work_sync(&dev->recover_work);
	rxf_net_detach(dev);
	rxf_kill(dev);
	schedule_work(&dev->flush_work);
}

static void rxf_reset_prepare(struct pci_dev *pdev)
{
	struct rxf_dev *dev = pci_get_drvdata(pdev);

	guard(mutex)(&dev->state_lock);
	rxf_stop(dev);
}

static void rxf_reset_done(struct pci_dev *pdev)
{
	struct rxf_dev *dev = pci_get_drvdata(pdev);

	guard(mutex)(&dev->state_lock);
	rxf_restart(dev);
}

static const struct pci_error_handlers rxf_error_handlers = {
	.reset_prepare = rxf_reset_prepare,
	.reset_done = rxf_reset_done,
};

static const struct pci_device_id rxf_pci_ids[] = {
	{ PCI_DEVICE(RXF_PCI_VENDOR_ID, RXF_PCI_DEVICE_ID) },
	{ }
};
MODULE_DEVICE_TABLE(pci, rxf_pci_ids);

static struct pci_driver rxf_pci_driver = {
	.name = KBUILD_MODNAME,
	.id_table = rxf_pci_ids,
	.probe = rxf_probe,
	.remove = rxf_remove,
	.shutdown = rxf_shutdown,
	.err_handler = &rxf_error_handlers,
};

static int __init rxf_init(void)
{
	int err;

	err = ib_register_client(&rxf_ib_client);
	if (err)
		return err;

	err = pci_register_driver(&rxf_pci_driver);
	if (err)
		ib_unregister_client(&rxf_ib_client);
	return err;
}
module_init(rxf_init);

static void __exit rxf_exit(void)
{
	pci_unregister_driver(&rxf_pci_driver);
	ib_unregister_client(&rxf_ib_client);
}
module_exit(rxf_exit);

MODULE_DESCRIPTION("Driver for QEMU's rxe-flush RoCE NIC");
MODULE_LICENSE("GPL");
