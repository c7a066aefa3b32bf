/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RXF_VERBS_H
#define RXF_VERBS_H

#include <rdma/ib_verbs.h>
#include <rdma/uverbs_ioctl.h>
#include <uapi/rdma/rxe_flush-abi.h>

#include "admin.h"
#include "compat.h"

#define RXF_PORT	1

struct rxf_paging {
	struct xarray regions;		/* by key */
	struct workqueue_struct *workers;
	struct mutex list_lock;		/* inside a mirror's lock */
	__le64 *list;			/* for MAP_PAGES */
	dma_addr_t list_dma;
};

/*
 * Lives as long as the driver is bound, while the RDMA device comes and goes.
 * Once it is set up, a field is changed only by the file that is named.
 */
struct rxf_dev {
	struct rxf_hw hw;		/* hw.c */
	struct rxf_admin admin;		/* admin.c */
	struct net_device *netdev;	/* netdev.c */

	/* verbs.c */
	struct ib_device_attr attr;
	u32 caps;
	u32 max_inline;
	u32 max_message;
	u32 max_dm_size;
	bool takes_notes;
	struct ida pds;
	struct ida xrcds;

	/* context.c */
	struct ida contexts;
	unsigned long pollers;		/* a page that only processes use */

	/* dm.c */
	struct mutex dm_lock;		/* dm_used */
	u32 dm_used;

	/* mapping.c */
	spinlock_t suspects_lock;	/* the list, and its members' ranges */
	struct list_head suspects;

	struct rxf_paging paging;	/* odp.c; the list is mirror.c's */

	/* port.c */
	struct mutex gid_lock;		/* gids, here and in the device */
	struct rxf_gid_attr gids[RXF_MAX_GIDS];

	/*
	 * Objects by handle. Event handlers run under the table's lock, so
	 * none is running for an object once it has been erased.
	 */
	struct xarray cqs;		/* cq.c */
	struct xarray srqs;		/* srq.c */
	struct xarray qps;		/* qp.c */
	struct work_struct flush_work;	/* poll.c */

	/* device.c */
	struct ib_device __rcu *ibdev;
	char ibdev_name[IB_DEVICE_NAME_MAX];
	bool ibdev_lost;		/* unregistered behind our back */
};

struct rxf_ib_dev {
	struct ib_device ibdev;
	struct rxf_dev *dev;
};

struct rxf_ucontext {
	struct ib_ucontext ibucontext;
	bool own_provider;		/* and not rdma-core's rxe */
	u16 number;			/* of its page of doorbells; 0 is none */
	struct rdma_user_mmap_entry doorbells;
	struct rdma_user_mmap_entry pollers;
};

struct rxf_pd {
	struct ib_pd ibpd;
	u32 number;
};

struct rxf_xrcd {
	struct ib_xrcd ibxrcd;
	u32 number;
};

#define to_rxf_dev(ptr)	(container_of(ptr, struct rxf_ib_dev, ibdev)->dev)
#define to_rxf_pd(ptr)	container_of(ptr, struct rxf_pd, ibpd)
#define to_rxf_xrcd(ptr)	container_of(ptr, struct rxf_xrcd, ibxrcd)
#define to_rxf_ucontext(ptr)	container_of(ptr, struct rxf_ucontext, ibucontext)

/* NULL for the kernel */
static inline struct rxf_ucontext *rxf_caller(struct ib_udata *udata)
{
	return rdma_udata_to_drv_context(udata, struct rxf_ucontext, ibucontext);
}

static inline __le16 rxf_context_number(struct ib_udata *udata)
{
	return cpu_to_le16(udata ? rxf_caller(udata)->number : 0);
}

static inline struct rxf_mmap_info
rxf_mmap_info(const struct rdma_user_mmap_entry *entry)
{
	return (struct rxf_mmap_info) {
		.offset = rdma_user_mmap_get_offset(entry),
		.size = entry->npages * PAGE_SIZE,
	};
}

/* What only our own provider can offer of device_cap_flags */
static inline u64 rxf_own_cap_flags(struct rxf_dev *dev)
{
	return dev->caps & RXF_CAP_XRC ? IB_DEVICE_XRC : 0;
}

static inline __le32 rxf_pd_number(struct ib_pd *ibpd)
{
	return cpu_to_le32(to_rxf_pd(ibpd)->number);
}

static inline __le32 rxf_xrcd_number(struct ib_xrcd *ibxrcd)
{
	return cpu_to_le32(to_rxf_xrcd(ibxrcd)->number);
}

static inline struct rxf_command rxf_creation(u8 opcode, bool user)
{
	u8 flags = user ? 0 : RXF_CMD_PRIVILEGED;

	return (struct rxf_command) { .opcode = opcode, .flags = flags };
}

/* Defines rxf_qp_event() or its like, for an object that may be gone by now */
#define RXF_DEFINE_EVENT(kind) \
void rxf_##kind##_event(struct rxf_dev *dev, u32 handle, enum ib_event_type type) \
{ \
	struct ib_event event = { .event = type }; \
	struct rxf_##kind *obj; \
	unsigned long flags; \
	\
	xa_lock_irqsave(&dev->kind##s, flags); \
	obj = xa_load(&dev->kind##s, handle); \
	if (obj && obj->ib##kind.event_handler) { \
		event.device = obj->ib##kind.device; \
		event.element.kind = &obj->ib##kind; \
		obj->ib##kind.event_handler(&event, obj->ib##kind.kind##_context); \
	} \
	xa_unlock_irqrestore(&dev->kind##s, flags); \
}

extern const struct ib_device_ops rxf_verbs_ops;

bool rxf_exceeds(struct rxf_dev *dev, enum rxf_limit name, u64 asked, u64 limit);
bool rxf_lacks(struct rxf_dev *dev, enum rxf_limit name, u32 cap);
int rxf_read_attr(struct rxf_dev *dev);
int rxf_destroy_key(struct rxf_dev *dev, u32 key);
int rxf_respond(struct ib_udata *udata, void *resp, size_t size);

#endif
