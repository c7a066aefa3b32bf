/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: doorbells, and the eventfds that stand in for the busiest
 *
 * KVM completes a write to an ioeventfd without leaving the kernel, but drops
 * its value. So each eventfd matches one value at one address, and the NIC gets
 * and checks that very write, as if it had come to the BAR.
 */

#include "qemu/osdep.h"
#include "qemu/defer-call.h"
#include "qemu/timer.h"

#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-doorbell.h"
#include "trace.h"

/* Moving an eventfd costs as much as many exits, so only an unused one moves */
#define UNUSED_NS NANOSECONDS_PER_SECOND

static MemoryRegion *rxf_bar_of(RxfState *s, RxfDoorbell doorbell)
{
    return doorbell.bar == RXF_BAR_CONTEXTS ? &s->contexts : &s->doorbells;
}

static bool rxf_ring(RxfState *s, RxfDoorbell doorbell, bool may_poll)
{
    bool expected = may_poll && rxf_nic_expect(s->nic, doorbell.bar,
                                                doorbell.offset,
                                                doorbell.value);

    /* The netdev may write the frames of one doorbell together */
    defer_call_begin();
    if (doorbell.bar == RXF_BAR_CONTEXTS) {
        trace_rxf_context_write(s, doorbell.offset, doorbell.value);
        rxf_nic_write_context(s->nic, doorbell.offset, doorbell.value);
    } else {
        trace_rxf_doorbell(s, doorbell.offset, doorbell.value);
        rxf_nic_doorbell(s->nic, doorbell.offset, doorbell.value);
    }
    defer_call_end();
    return expected;
}

static void rxf_eventfd_detach(RxfState *s, RxfEventfd *it)
{
    memory_region_del_eventfd(rxf_bar_of(s, it->doorbell), it->doorbell.offset,
                              sizeof(uint32_t), true, it->doorbell.value,
                              &it->waker.notifier);
}

static RxfEventfd *rxf_eventfd_new(RxfState *s)
{
    RxfEventfd *it = &s->eventfds[s->num_eventfds];

    if (event_notifier_init(&it->waker.notifier, false)) {
        return NULL;
    }
    if (!rxf_thread_add_waker(&it->waker)) {
        event_notifier_cleanup(&it->waker.notifier);
        return NULL;
    }
    it->waker.signalled = false;
    s->num_eventfds++;
    return it;
}

static RxfEventfd *rxf_eventfd_reuse(RxfState *s, RxfEventfd *it)
{
    if (get_clock() - it->rung_at < UNUSED_NS) {
        return NULL;
    }
    rxf_eventfd_detach(s, it);
    /* Another CPU may just have rung it */
    rxf_thread_collect();
    rxf_doorbell_take_up(s, true);
    return it;
}

/* If none is to be had, the doorbell goes on coming to the BAR */
static void rxf_eventfd_attach(RxfState *s, RxfDoorbell doorbell)
{
    RxfEventfd *it, *oldest = s->eventfds;

    for (it = s->eventfds; it < s->eventfds + s->num_eventfds; it++) {
        /* This write was on its way already, or is not a CPU's */
        if (!memcmp(&it->doorbell, &doorbell, sizeof(doorbell))) {
            return;
        }
        oldest = it->rung_at < oldest->rung_at ? it : oldest;
    }
    it = s->num_eventfds < ARRAY_SIZE(s->eventfds)
         ? rxf_eventfd_new(s) : rxf_eventfd_reuse(s, oldest);
    if (it) {
        trace_rxf_eventfd(s, doorbell.bar, doorbell.offset, doorbell.value);
        it->doorbell = doorbell;
        it->rung_at = get_clock();
        memory_region_add_eventfd(rxf_bar_of(s, doorbell), doorbell.offset,
                                  sizeof(uint32_t), true, doorbell.value,
                                  &it->waker.notifier);
    }
}

bool rxf_doorbell_ring(RxfState *s, RxfDoorbell doorbell, bool may_poll)
{
    bool expected = rxf_ring(s, doorbell, may_poll);

    if (expected) {
        rxf_eventfd_attach(s, doorbell);
    }
    return expected;
}

bool rxf_doorbell_any_rung(RxfState *s)
{
    bool rung = false;

    for (unsigned i = 0; i < s->num_eventfds; i++) {
        rung |= s->eventfds[i].waker.signalled;
    }
    return rung;
}

static bool rxf_take_up_some(RxfState *s, bool ethernet, bool may_poll)
{
    bool rung = false;

    for (unsigned i = 0; i < s->num_eventfds; i++) {
        RxfEventfd *it = &s->eventfds[i];

        if (it->waker.signalled &&
            (it->doorbell.offset == RXF_DB_PORT_RING) == ethernet) {
            it->waker.signalled = false;
            it->rung_at = get_clock();
            rxf_ring(s, it->doorbell, may_poll);
            rung = true;
        }
    }
    return rung;
}

/* Their order is lost, and a frame may tell the peer of a request before it */
bool rxf_doorbell_take_up(RxfState *s, bool may_poll)
{
    bool rung = rxf_take_up_some(s, false, may_poll);

    return rxf_take_up_some(s, true, may_poll) || rung;
}

void rxf_doorbell_detach(RxfState *s)
{
    for (unsigned i = 0; i < s->num_eventfds; i++) {
        rxf_eventfd_detach(s, &s->eventfds[i]);
    }
}

void rxf_doorbell_free(RxfState *s)
{
    while (s->num_eventfds) {
        RxfEventfd *it = &s->eventfds[--s->num_eventfds];

        rxf_thread_remove_waker(&it->waker);
        event_notifier_cleanup(&it->waker.notifier);
    }
}
