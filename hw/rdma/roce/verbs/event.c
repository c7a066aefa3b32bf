/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Event queues
 */

#include "hw/rdma/roce/verbs/event.h"

static enum rxf_port_ring queue_for(enum rxf_event_type type)
{
    return type == RXF_EVENT_COMPLETION ? RXF_RING_COMPLETION_EQ
                                        : RXF_RING_ASYNC_EQ;
}

RoceRingResult roce_event_deliver(RoceVerbs *verbs, enum rxf_port_ring eq,
                                  RoceRing *ring)
{
    RoceEvent *event = g_queue_peek_head(&verbs->events[eq]);
    RoceRingResult result;

    if (!event) {
        return ROCE_RING_NO_SLOT;
    }
    result = roce_ring_produce(ring, &(struct rxf_event) {
        .type = htole32(event->type),
        .handle = htole32(event->object->handle),
    });
    if (result == ROCE_RING_OK) {
        event->object->held_events &= ~(1u << event->type);
        g_free(g_queue_pop_head(&verbs->events[eq]));
    }
    return result;
}

void roce_event_raise(RoceObject *obj, enum rxf_event_type type)
{
    RoceEvent *event;

    if (obj->held_events & (1u << type)) {
        return;
    }
    RXF_RECORD(obj->verbs->host, raise, obj, type);
    obj->held_events |= 1u << type;
    event = g_new(RoceEvent, 1);
    *event = (RoceEvent) { obj, type };
    g_queue_push_tail(&obj->verbs->events[queue_for(type)], event);
}

void roce_events_cancel(RoceObject *obj)
{
    for (int eq = 0; eq < ROCE_NUM_EQS; eq++) {
        GQueue *held = &obj->verbs->events[eq];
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

void roce_events_drop(RoceVerbs *verbs)
{
    for (int eq = 0; eq < ROCE_NUM_EQS; eq++) {
        while (verbs->events[eq].length) {
            g_autofree RoceEvent *event = g_queue_pop_head(&verbs->events[eq]);

            event->object->held_events = 0;
        }
    }
}
