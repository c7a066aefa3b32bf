/* SPDX-License-Identifier: GPL-2.0-only */
/* The PCI function: admin commands, events and the Ethernet interface */

#ifndef RXE_FLUSH_H
#define RXE_FLUSH_H

#include <linux/idr.h>
#include <linux/io.h>
#include <linux/netdevice.h>
#include <linux/pci.h>
#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

#include "compat.h"
#include "queue.h"

#define RXF_NET_LOG_SLOTS	8

struct rxf_port_queue {
	struct rxf_queue q;
	dma_addr_t dma;
	enum rxf_port_ring id;
};

struct rxf_admin {
	spinlock_t lock;		/* one command at a time */
	struct rxf_port_queue ring;

	struct mutex stage_lock;	/* the device's one list of pages */
	__le64 *batch;
	dma_addr_t batch_dma;
	u32 batched;			/* pages not yet sent to the device */
	u32 staged;			/* pages sent */
	int stage_err;
};

struct rxf_net_buffer {
	struct sk_buff *skb;
	dma_addr_t dma;
	u32 length;
};

struct rxf_net_queue {
	struct rxf_port_queue ring;
	enum dma_data_direction direction;
	u32 oldest;			/* the next buffer to take back */
	struct rxf_net_buffer buffers[BIT(RXF_NET_LOG_SLOTS)];
};

struct rxf_net {
	struct napi_struct napi;
	struct rxf_net_queue tx;
	struct rxf_net_queue rx;
	struct work_struct link_work;
	bool up;			/* under RTNL */
};

struct rxf_gids {
	struct mutex lock;		/* the rest */
	struct rxf_gid_attr table[RXF_MAX_GIDS];
	DECLARE_BITMAP(in_device, RXF_MAX_GIDS);
};

/* Lives as long as the driver is bound. The RDMA device comes and goes. */
struct rxf_dev {
	struct pci_dev *pdev;
	struct net_device *netdev;
	void __iomem *regs;
	void __iomem *doorbells;

	struct mutex state_lock;	/* starting and stopping; outside RTNL */
	bool started;
	bool dead;			/* the device has lost all its objects */
	struct work_struct recover_work;
	struct work_struct flush_work;
	struct notifier_block module_notifier;

	struct rxf_admin admin;
	struct rxf_port_queue async_eq;
	struct rxf_port_queue completion_eq;
	struct rxf_net net;
	struct rxf_gids gids;

	struct ib_device __rcu *ibdev;
	char ibdev_name[IB_DEVICE_NAME_MAX];
	bool ibdev_lost;		/* unregistered behind our back */
	struct ib_device_attr attr;
	u32 max_inline;
	u32 max_message;

	/*
	 * Objects by handle. Event handlers run under the table's lock, so
	 * none is running for an object once it has been erased.
	 */
	struct xarray qps;
	struct xarray cqs;
	struct xarray srqs;
	struct ida pds;
};

static inline void rxf_doorbell(struct rxf_dev *dev, u32 doorbell, u32 value)
{
	writel(value, dev->doorbells + doorbell);
}

static inline bool rxf_is_dead(struct rxf_dev *dev)
{
	/* Pairs with rxf_fail(): once dead, the device writes to no ring */
	return unlikely(smp_load_acquire(&dev->dead));
}

/* main.c */
void rxf_fail(struct rxf_dev *dev);

/* ring.c */
int rxf_port_queue_alloc(struct rxf_dev *dev, struct rxf_port_queue *ring,
			 enum rxf_port_ring id, u8 log_slots, size_t slot_size);
void rxf_port_queue_start(struct rxf_dev *dev, struct rxf_port_queue *ring);
void rxf_port_queue_stop(struct rxf_dev *dev, struct rxf_port_queue *ring);

/* admin.c */
int rxf_admin_init(struct rxf_dev *dev);
int rxf_exec(struct rxf_dev *dev, struct rxf_command *cmd);
void rxf_destroy(struct rxf_dev *dev, u8 opcode, u32 handle);
void rxf_stage_begin(struct rxf_dev *dev);
void rxf_stage_page(struct rxf_dev *dev, dma_addr_t page);
int rxf_exec_staged(struct rxf_dev *dev, struct rxf_command *cmd);
void rxf_stage_end(struct rxf_dev *dev);

/* event.c */
int rxf_events_init(struct rxf_dev *dev);
int rxf_events_start(struct rxf_dev *dev);
void rxf_events_stop(struct rxf_dev *dev);
void rxf_port_event(struct rxf_dev *dev, enum ib_event_type type);
void rxf_report_port_state(struct rxf_dev *dev);

/* gid.c */
void rxf_gids_sync(struct rxf_dev *dev);

/* netdev.c */
int rxf_net_init(struct rxf_dev *dev);
void rxf_net_cleanup(struct rxf_dev *dev);
int rxf_net_attach(struct rxf_dev *dev);
void rxf_net_detach(struct rxf_dev *dev);

/* device.c */
extern struct ib_client rxf_ib_client;
int rxf_ib_register(struct rxf_dev *dev);
void rxf_ib_unregister(struct rxf_dev *dev);

/* cq.c */
void rxf_flush_work(struct work_struct *work);

#endif
