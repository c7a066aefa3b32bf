// SPDX-License-Identifier: GPL-2.0-only
/* The event queues, and delivery of events to the RDMA core */

#include <linux/interrupt.h>
#include <linux/rtnetlink.h>

#include "verbs.h"

#define RXF_EQ_LOG_SLOTS	8

static const enum ib_event_type rxf_event_types[RXF_NUM_EVENT_TYPES] = {
	[RXF_EVENT_QP_FATAL] = IB_EVENT_QP_FATAL,
	[RXF_EVENT_QP_REQ_ERR] = IB_EVENT_QP_REQ_ERR,
	[RXF_EVENT_QP_ACCESS_ERR] = IB_EVENT_QP_ACCESS_ERR,
	[RXF_EVENT_COMM_EST] = IB_EVENT_COMM_EST,
	[RXF_EVENT_SQ_DRAINED] = IB_EVENT_SQ_DRAINED,
	[RXF_EVENT_LAST_WQE_REACHED] = IB_EVENT_QP_LAST_WQE_REACHED,
	[RXF_EVENT_SRQ_LIMIT_REACHED] = IB_EVENT_SRQ_LIMIT_REACHED,
	[RXF_EVENT_SRQ_ERR] = IB_EVENT_SRQ_ERR,
};

/* May be called in any context, whether or not there is an RDMA device */
void rxf_port_event(struct rxf_dev *dev, enum ib_event_type type)
{
	struct ib_event event = { .event = type, .element.port_num = RXF_PORT };

	rcu_read_lock();
	event.device = rcu_dereference(dev->ibdev);
	if (event.device && ib_device_try_get(event.device)) {
		ib_dispatch_event(&event);
		ib_device_put(event.device);
	}
	rcu_read_unlock();
}

void rxf_report_port_state(struct rxf_dev *dev)
{
	ASSERT_RTNL();
	rxf_port_event(dev, netif_carrier_ok(dev->netdev) ?
			    IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
}

void rxf_qp_event(struct rxf_dev *dev, u32 qpn, enum ib_event_type type)
{
	struct ib_event event = { .event = type };
	unsigned long flags;
	struct rxf_qp *qp;

	xa_lock_irqsave(&dev->qps, flags);
	qp = xa_load(&dev->qps, qpn);
	if (qp && qp->ibqp.event_handler) {
		event.device = qp->ibqp.device;
		event.element.qp = &qp->ibqp;
		qp->ibqp.event_handler(&event, qp->ibqp.qp_context);
	}
	xa_unlock_irqrestore(&dev->qps, flags);
}

static void rxf_srq_event(struct rxf_dev *dev, u32 handle,
			  enum ib_event_type type)
{
	struct ib_event event = { .event = type };
	unsigned long flags;
	struct rxf_srq *srq;

	xa_lock_irqsave(&dev->srqs, flags);
	srq = xa_load(&dev->srqs, handle);
	if (srq && srq->ibsrq.event_handler) {
		event.device = srq->ibsrq.device;
		event.element.srq = &srq->ibsrq;
		srq->ibsrq.event_handler(&event, srq->ibsrq.srq_context);
	}
	xa_unlock_irqrestore(&dev->srqs, flags);
}

static void rxf_cq_event(struct rxf_dev *dev, u32 handle, bool error)
{
	struct ib_event event = { .event = IB_EVENT_CQ_ERR };
	unsigned long flags;
	struct rxf_cq *cq;

	xa_lock_irqsave(&dev->cqs, flags);
	cq = xa_load(&dev->cqs, handle);
	if (cq && !error) {
		rxf_cq_notify(cq);
	} else if (cq && cq->ibcq.event_handler) {
		event.device = cq->ibcq.device;
		event.element.cq = &cq->ibcq;
		cq->ibcq.event_handler(&event, cq->ibcq.cq_context);
	}
	xa_unlock_irqrestore(&dev->cqs, flags);
}

static void rxf_dispatch(struct rxf_dev *dev, u32 type, u32 handle)
{
	switch (type) {
	case RXF_EVENT_COMPLETION:
	case RXF_EVENT_CQ_ERR:
		rxf_cq_event(dev, handle, type == RXF_EVENT_CQ_ERR);
		break;
	case RXF_EVENT_QP_FATAL ... RXF_EVENT_LAST_WQE_REACHED:
		rxf_qp_event(dev, handle, rxf_event_types[type]);
		break;
	case RXF_EVENT_SRQ_LIMIT_REACHED:
	case RXF_EVENT_SRQ_ERR:
		rxf_srq_event(dev, handle, rxf_event_types[type]);
		break;
	case RXF_EVENT_LINK_CHANGE:
		schedule_work(&dev->net.link_work);
		break;
	case RXF_EVENT_DEVICE_FATAL:
		rxf_fail(dev);
		break;
	}
}

static irqreturn_t rxf_poll_eq(struct rxf_dev *dev, struct rxf_port_queue *eq)
{
	/* Events beyond one ringful come with an interrupt of their own */
	u32 budget = rxf_queue_capacity(&eq->q);
	struct rxf_event *event;

	while (budget-- && (event = rxf_queue_head(&eq->q))) {
		rxf_dispatch(dev, le32_to_cpu(event->type),
			     le32_to_cpu(event->handle));
		rxf_queue_pop(&eq->q);
	}

	/* The device holds events back while the ring is full */
	rxf_doorbell(dev, RXF_DB_PORT_RING, eq->id);
	return IRQ_HANDLED;
}

static irqreturn_t rxf_async_irq(int irq, void *data)
{
	struct rxf_dev *dev = data;

	/* A device that cannot reach the ring has no other way to say so */
	if (readl(dev->regs + RXF_REG_STATUS) & RXF_STATUS_FATAL)
		rxf_fail(dev);
	return rxf_poll_eq(dev, &dev->async_eq);
}

static irqreturn_t rxf_completion_irq(int irq, void *data)
{
	struct rxf_dev *dev = data;

	return rxf_poll_eq(dev, &dev->completion_eq);
}

int rxf_events_init(struct rxf_dev *dev)
{
	int err;

	err = rxf_port_queue_alloc(dev, &dev->async_eq, RXF_RING_ASYNC_EQ,
				   RXF_EQ_LOG_SLOTS, sizeof(struct rxf_event));
	if (err)
		return err;

	return rxf_port_queue_alloc(dev, &dev->completion_eq,
				    RXF_RING_COMPLETION_EQ, RXF_EQ_LOG_SLOTS,
				    sizeof(struct rxf_event));
}

int rxf_events_start(struct rxf_dev *dev)
{
	int err;

	rxf_port_queue_start(dev, &dev->async_eq);
	rxf_port_queue_start(dev, &dev->completion_eq);

	err = pci_request_irq(dev->pdev, RXF_VECTOR_ASYNC, rxf_async_irq, NULL,
			      dev, "rxe_flush-async@%s", pci_name(dev->pdev));
	if (err)
		return err;

	err = pci_request_irq(dev->pdev, RXF_VECTOR_COMPLETION,
			      rxf_completion_irq, NULL, dev,
			      "rxe_flush-comp@%s", pci_name(dev->pdev));
	if (err)
		pci_free_irq(dev->pdev, RXF_VECTOR_ASYNC, dev);
	return err;
}

void rxf_events_stop(struct rxf_dev *dev)
{
	rxf_port_queue_stop(dev, &dev->completion_eq);
	rxf_port_queue_stop(dev, &dev->async_eq);
	pci_free_irq(dev->pdev, RXF_VECTOR_COMPLETION, dev);
	pci_free_irq(dev->pdev, RXF_VECTOR_ASYNC, dev);
}
