// SPDX-License-Identifier: GPL-2.0-only
/* The PCI driver: binding, reset and recovery */

#include <linux/module.h>

#include "context.h"
#include "device.h"
#include "event.h"
#include "netdev.h"
#include "odp.h"
#include "port.h"

struct rxf_nic {
	struct rxf_dev dev;
	struct rxf_events events;
	struct mutex lock;		/* starting and stopping; outside RTNL */
	bool started;
	struct work_struct recover_work;
	struct notifier_block module_notifier;
};

/* Completes what the kernel's QPs have outstanding, so their owners let go */
static void rxf_failed(struct rxf_admin *admin)
{
	struct rxf_nic *nic = container_of(admin, struct rxf_nic, dev.admin);

	pci_err(nic->dev.hw.pdev, "device failed or was removed\n");
	rxf_port_event(&nic->dev, IB_EVENT_DEVICE_FATAL);
	schedule_work(&nic->dev.flush_work);
	queue_work(system_long_wq, &nic->recover_work);
}

static void rxf_stop(struct rxf_nic *nic)
{
	lockdep_assert_held(&nic->lock);

	if (!nic->started)
		return;
	nic->started = false;

	rxf_ib_unregister(&nic->dev);
	rxf_net_detach(nic->dev.netdev);
	rxf_events_stop(&nic->events);
	rxf_admin_stop(&nic->dev.admin);
}

/* Stops it first, if it is running */
static int rxf_start(struct rxf_nic *nic)
{
	struct rxf_dev *dev = &nic->dev;
	int err;

	rxf_stop(nic);
	err = rxf_hw_start(&dev->hw);
	if (err)
		goto fail;

	rxf_admin_start(&dev->admin);
	err = rxf_events_start(&nic->events);
	if (err)
		goto fail;

	nic->started = true;
	err = rxf_read_attr(dev) ?: rxf_net_attach(dev->netdev) ?:
	      rxf_ib_register(dev);
	if (!err)
		return 0;

	rxf_stop(nic);
fail:
	rxf_admin_stop(&dev->admin);
	pci_err(dev->hw.pdev, "cannot start: %pe\n", ERR_PTR(err));
	return err;
}

static void rxf_recover_work(struct work_struct *work)
{
	struct rxf_nic *nic = container_of(work, struct rxf_nic, recover_work);

	guard(mutex)(&nic->lock);

	if (!nic->started)
		return;

	if (rxf_is_dead(&nic->dev.admin)) {
		rxf_start(nic);
	} else if (READ_ONCE(nic->dev.ibdev_lost)) {
		rxf_ib_unregister(&nic->dev);
		if (rxf_ib_register(&nic->dev))
			rxf_start(nic);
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
	struct rxf_nic *nic = container_of(nb, struct rxf_nic, module_notifier);

	if (state == MODULE_STATE_GOING && READ_ONCE(nic->dev.ibdev_lost))
		queue_work(system_long_wq, &nic->recover_work);
	return NOTIFY_DONE;
}

static void rxf_remove(struct pci_dev *pdev)
{
	struct rxf_nic *nic = pci_get_drvdata(pdev);

	unregister_module_notifier(&nic->module_notifier);

	/* Someone may be waiting for a completion that will never come */
	if (!pci_device_is_present(pdev))
		rxf_fail(&nic->dev.admin);

	scoped_guard(mutex, &nic->lock)
		rxf_stop(nic);

	cancel_work_sync(&nic->recover_work);
	cancel_work_sync(&nic->dev.flush_work);
	rxf_net_cleanup(nic->dev.netdev);
}

static int rxf_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct rxf_nic *nic;
	int err;

	nic = devm_kzalloc(&pdev->dev, sizeof(*nic), GFP_KERNEL);
	if (!nic)
		return -ENOMEM;

	pci_set_drvdata(pdev, nic);
	mutex_init(&nic->lock);
	INIT_WORK(&nic->recover_work, rxf_recover_work);
	rxf_ib_init(&nic->dev);

	err = rxf_hw_init(&nic->dev.hw, pdev) ?:
	      rxf_admin_init(&nic->dev.admin, &nic->dev.hw, rxf_failed) ?:
	      rxf_events_init(&nic->events, &nic->dev) ?:
	      rxf_contexts_init(&nic->dev) ?: rxf_odp_init(&nic->dev) ?:
	      rxf_net_init(&nic->dev);
	if (err)
		return err;

	nic->module_notifier.notifier_call = rxf_module_event;
	register_module_notifier(&nic->module_notifier);
	scoped_guard(mutex, &nic->lock)
		err = rxf_start(nic);
	if (err)
		rxf_remove(pdev);
	return err;
}

/* Stops DMA for the next kernel, without waiting for any user to leave */
static void rxf_shutdown(struct pci_dev *pdev)
{
	struct rxf_nic *nic = pci_get_drvdata(pdev);

	disable_work_sync(&nic->recover_work);
	rxf_net_detach(nic->dev.netdev);
	rxf_admin_stop(&nic->dev.admin);
	schedule_work(&nic->dev.flush_work);
}

static void rxf_reset_prepare(struct pci_dev *pdev)
{
	struct rxf_nic *nic = pci_get_drvdata(pdev);

	guard(mutex)(&nic->lock);
	rxf_stop(nic);
}

static void rxf_reset_done(struct pci_dev *pdev)
{
	struct rxf_nic *nic = pci_get_drvdata(pdev);

	guard(mutex)(&nic->lock);
	rxf_start(nic);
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
	int err = ib_register_client(&rxf_ib_client);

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
