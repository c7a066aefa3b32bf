// SPDX-License-Identifier: GPL-2.0-only
/* The event queues, and delivery of events to the RDMA core */

#include <linux/interrupt.h>

#include "event.h"
#include "netdev.h"
#include "poll.h"
#include "qp.h"
#include "srq.h"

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

static void rxf_dispatch(struct rxf_dev *dev, u32 type, u32 handle)
{
	switch (type) {
	case RXF_EVENT_COMPLETION:
		rxf_cq_completed(dev, handle);
		break;
	case RXF_EVENT_CQ_ERR:
		rxf_cq_event(dev, handle, IB_EVENT_CQ_ERR);
		break;
	case RXF_EVENT_QP_FATAL ... RXF_EVENT_LAST_WQE_REACHED:
		rxf_qp_event(dev, handle, rxf_event_types[type]);
		break;
	case RXF_EVENT_SRQ_LIMIT_REACHED:
	case RXF_EVENT_SRQ_ERR:
		rxf_srq_event(dev, handle, rxf_event_types[type]);
		break;
	case RXF_EVENT_PAGE_FAULT:
		rxf_qp_page_fault(dev, handle);
		break;
	case RXF_EVENT_LINK_CHANGE:
		rxf_net_link_event(dev->netdev);
		break;
	case RXF_EVENT_DEVICE_FATAL:
		rxf_fail(&dev->admin);
		break;
	}
}

static irqreturn_t rxf_poll_eq(struct rxf_dev *dev, struct rxf_port_queue *eq)
{
	u32 n, ringful = rxf_queue_capacity(&eq->q);
	struct rxf_event *event;

	/* Events beyond one ringful come with an interrupt of their own */
	for (n = 0; n < ringful && (event = rxf_queue_head(&eq->q)); n++) {
		rxf_dispatch(dev, le32_to_cpu(event->type),
			     le32_to_cpu(event->handle));
		rxf_queue_pop(&eq->q);
	}

	/* The device holds events back, but only if it has found the ring full */
	if (n > ringful / 2)
		rxf_doorbell(&dev->hw, RXF_DB_PORT_RING, eq->id);
	return IRQ_HANDLED;
}

static irqreturn_t rxf_async_irq(int irq, void *data)
{
	struct rxf_events *events = data;

	/* A device that cannot reach the ring has no other way to say so */
	if (rxf_hw_failed(&events->dev->hw))
		rxf_fail(&events->dev->admin);
	return rxf_poll_eq(events->dev, &events->async);
}

static irqreturn_t rxf_completion_irq(int irq, void *data)
{
	struct rxf_events *events = data;

	return rxf_poll_eq(events->dev, &events->completion);
}

int rxf_events_init(struct rxf_events *events, struct rxf_dev *dev)
{
	events->dev = dev;
	return rxf_port_queue_alloc(&dev->hw, &events->async, RXF_RING_ASYNC_EQ) ?:
	       rxf_port_queue_alloc(&dev->hw, &events->completion,
				    RXF_RING_COMPLETION_EQ);
}

int rxf_events_start(struct rxf_events *events)
{
	struct rxf_hw *hw = &events->dev->hw;
	int err;

	rxf_port_queue_start(hw, &events->async);
	rxf_port_queue_start(hw, &events->completion);

	err = pci_request_irq(hw->pdev, RXF_VECTOR_ASYNC, rxf_async_irq, NULL,
			      events, "rxe_flush-async@%s", pci_name(hw->pdev));
	if (err)
		return err;

	err = pci_request_irq(hw->pdev, RXF_VECTOR_COMPLETION,
			      rxf_completion_irq, NULL, events,
			      "rxe_flush-comp@%s", pci_name(hw->pdev));
	if (err)
		pci_free_irq(hw->pdev, RXF_VECTOR_ASYNC, events);
	return err;
}

void rxf_events_stop(struct rxf_events *events)
{
	struct rxf_hw *hw = &events->dev->hw;

	rxf_port_queue_stop(hw, &events->completion);
	rxf_port_queue_stop(hw, &events->async);
	pci_free_irq(hw->pdev, RXF_VECTOR_COMPLETION, events);
	pci_free_irq(hw->pdev, RXF_VECTOR_ASYNC, events);
}
