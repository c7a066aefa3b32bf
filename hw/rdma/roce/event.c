/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Event queues
 *
 * An event waits here until its ring has a slot. An object has at most one of
 * each type waiting, so none is lost and the wait costs bounded memory.
 */

#include "device.h"

static enum rxf_port_ring queue_for(enum rxf_event_type type)
{
    return type == RXF_EVENT_COMPLETION ? RXF_RING_COMPLETION_EQ
                                        : RXF_RING_ASYNC_EQ;
}

void roce_events_deliver(RoceDevice *dev, enum rxf_port_ring eq)
{
    GQueue *held = &dev->held_events[eq];
    bool delivered = false;

    while (!dev->paused && !g_queue_is_empty(held)) {
        RoceEvent *event = g_queue_peek_head(held);
        struct rxf_event entry = {
            .type = htole32(event->type),
            .handle = htole32(event->object->handle),
        };
        RoceRingResult result = roce_ring_produce(dev, &dev->rings[eq], &entry);

        if (result == ROCE_RING_FAULT) {
            roce_device_fail(dev, "an event queue cannot be reached");
        }
        if (result != ROCE_RING_OK) {
            break;
        }
        event->object->held_events &= ~(1u << event->type);
        g_free(g_queue_pop_head(held));
        delivered = true;
    }
    if (delivered) {
        dev->ops->interrupt(dev->host, eq == RXF_RING_ASYNC_EQ
                            ? RXF_VECTOR_ASYNC : RXF_VECTOR_COMPLETION);
    }
}

void roce_event_raise(RoceObject *obj, enum rxf_event_type type)
{
    RoceEvent *event;

    if (obj->held_events & (1u << type)) {
        return;
    }
    obj->held_events |= 1u << type;
    event = g_new(RoceEvent, 1);
    *event = (RoceEvent) { obj, type };
    g_queue_push_tail(&obj->dev->held_events[queue_for(type)], event);
}

void roce_events_cancel(RoceObject *obj)
{
    for (int eq = 0; eq < ROCE_NUM_EQS; eq++) {
        GQueue *held = &obj->dev->held_events[eq];
        GList *next;

        for (GList *link = held->head; link && obj->held_events; link = next) {
            RoceEvent *event = link->data;

            next = link->next;
            if (event->object == obj) {
                obj->held_events &= ~(1u << event->type);
                g_queue_delete_link(held, link);
                g_free(event);
            }
        }
    }
}

void roce_events_drop(RoceDevice *dev)
{
    for (int eq = 0; eq < ROCE_NUM_EQS; eq++) {
        while (dev->held_events[eq].length) {
            g_autofree RoceEvent *event =
                g_queue_pop_head(&dev->held_events[eq]);

            event->object->held_events = 0;
        }
    }
}
