/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The way in and out for calls from the host
 */

#include "hw/rdma/nic/device.h"
#include "hw/rdma/nic/failure.h"
#include "hw/rdma/roce/transport/shuffle.h"
#include "hw/rdma/roce/transport/transport.h"
#include "hw/rdma/roce/verbs/event.h"

void rxf_enter(RxfNic *nic)
{
    if (nic->depth++) {
        return;
    }
    nic->host.now = nic->host.ops->now_ns(nic->host.opaque);
    if (nic->host.now >= nic->timer) {
        nic->timer = RXF_NEVER;
    }
}

void rxf_raise(RxfNic *nic, enum rxf_vector vector)
{
    nic->irqs |= 1u << vector;
    nic->host.ops->interrupt(nic->host.opaque);
}

bool rxf_nic_take_interrupt(RxfNic *nic, enum rxf_vector vector)
{
    bool due = nic->irqs & 1u << vector;

    nic->irqs &= ~(1u << vector);
    return due;
}

static void deliver_events(RxfNic *nic, enum rxf_port_ring eq,
                           enum rxf_vector vector)
{
    RoceRingResult result;
    bool delivered = false;

    while ((result = roce_event_deliver(&nic->transport.verbs, eq,
                                        &nic->rings[eq])) == ROCE_RING_OK) {
        delivered = true;
    }
    if (result == ROCE_RING_FAULT) {
        rxf_device_fail(nic, "an event queue cannot be reached");
    }
    if (delivered) {
        rxf_raise(nic, vector);
    }
}

/* Events come last, so that they follow their completions into memory */
void rxf_leave(RxfNic *nic)
{
    RoceTransport *transport = &nic->transport;
    RxfHost *host = &nic->host;
    int64_t deadline;

    if (--nic->depth || host->paused) {
        return;
    }
    /* No sooner, since a paused VM's memory must not change */
    if (G_UNLIKELY(nic->marks_due)) {
        nic->marks_due = false;
        rxf_failure_mark_all(transport);
    }
    if (transport->shuffle) {
        roce_shuffle_settle_events(transport);
    }
    deliver_events(nic, RXF_RING_COMPLETION_EQ, RXF_VECTOR_COMPLETION);
    deliver_events(nic, RXF_RING_ASYNC_EQ, RXF_VECTOR_ASYNC);
    deadline = MIN(roce_port_deadline(&transport->port),
                   MIN(transport->sched.next_expiry,
                       transport->verbs.next_event));
    if (deadline < nic->timer) {
        nic->timer = deadline;
        host->ops->set_timer(host->opaque, deadline);
    }
    if (roce_sched_has_work(&transport->sched) ||
        (nic->tx_waiting && roce_port_has_room(&transport->port))) {
        host->ops->schedule(host->opaque);
    }
}

void rxf_nic_set_paused(RxfNic *nic, bool paused)
{
    rxf_enter(nic);
    if (paused && nic->transport.shuffle) {
        roce_shuffle_settle(&nic->transport);
    }
    nic->host.paused = paused || pmem_client_has_halted(&nic->pmem);
    nic->timer = RXF_NEVER;
    rxf_leave(nic);
}

void rxf_device_fail(RxfNic *nic, const char *cause)
{
    if (nic->fatal) {
        return;
    }
    nic->fatal = true;
    rxf_log(&nic->host, "fatal error: %s", cause);
    roce_transport_fail(&nic->transport);
    roce_event_raise(&nic->transport.verbs.self, RXF_EVENT_DEVICE_FATAL);
    /* Even if the event queue is what has failed */
    rxf_raise(nic, RXF_VECTOR_ASYNC);
}

void rxf_device_reset(RxfNic *nic)
{
    bool was_paused = nic->host.paused;

    nic->host.paused = true;
    roce_transport_reset(&nic->transport);
    pmem_unread_forget(&nic->pmem.unread, 0);
    nic->host.paused = was_paused;
    nic->fatal = false;
    nic->irqs = 0;
}
