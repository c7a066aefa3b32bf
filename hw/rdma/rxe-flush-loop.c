/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: running the NIC on QEMU's threads, clock and interrupts
 */

#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "qemu/defer-call.h"
#include "qemu/main-loop.h"
#include "qemu/rcu.h"
#include "qemu/timer.h"
#include "system/runstate.h"

#include "hw/lockstep/lockstep.h"
#include "hw/rdma/rxe-flush-compat.h"
#include "hw/rdma/rxe-flush-doorbell.h"
#include "hw/rdma/rxe-flush-irqfd.h"
#include "hw/rdma/rxe-flush-loop.h"
#include "trace.h"

/* In lockstep a bottom half takes no time, and would also run in a stand */
#define LOCKSTEP_CALL_BACK_NS 200

bool rxf_loop_suits_thread(void *opaque)
{
    RxfState *s = opaque;

    return s->threaded && s->running && rxf_thread_may_dma() &&
           (!s->link || rxf_link_is_direct(s->link));
}

static void rxf_call_back(RxfState *s, QEMUBH *bh)
{
    if (s->in_batch) {
        return;
    }
    if (lockstep_enabled()) {
        timer_mod_anticipate_ns(s->call_back,
                                rxf_now_ns(s) + LOCKSTEP_CALL_BACK_NS);
    } else if (!(s->link && rxf_link_call_back(s->link))) {
        qemu_bh_schedule(bh);
    }
}

/*
 * The guest aims an MSI-X write where it likes, even at a register that resets
 * or unplugs this device. So it is made with no NIC on the stack.
 */
void rxf_interrupt(void *opaque)
{
    RxfState *s = opaque;

    if (s->threaded) {
        rxf_irqfd_raise(s);
        if (rxf_nic_has_interrupt(s->nic)) {
            qemu_bh_schedule(s->irq_bh);
        }
        return;
    }
    s->irq_scheduled = true;
    rxf_call_back(s, s->irq_bh);
}

void rxf_schedule(void *opaque)
{
    RxfState *s = opaque;

    s->work_scheduled = true;
    if (rxf_loop_suits_thread(s)) {
        rxf_thread_kick();
    } else {
        rxf_call_back(s, s->work_bh);
    }
}

/* Returns whether there were any. Unless told to @stop, the thread goes on. */
static bool rxf_take_doorbells(RxfState *s, bool stop)
{
    bool rung;

    RCU_READ_LOCK_GUARD();
    defer_call_begin();
    /* The rings first, or an Ethernet frame could overtake their requests */
    rung = rxf_nic_poll_rings(s->nic, stop);
    s->polling &= !stop;
    if (rxf_doorbell_take_up(s, !stop)) {
        s->polling = !stop;
        rung = true;
    }
    defer_call_end();
    return rung;
}

void rxf_loop_catch_up(RxfState *s)
{
    if (s->threaded && !s->sending) {
        rxf_thread_collect();
        if (rxf_take_doorbells(s, !rxf_loop_suits_thread(s))) {
            rxf_thread_kick();
        }
    }
}

void rxf_loop_settle(RxfState *s)
{
    RXF_LOCK_GUARD();
    if (s->threaded) {
        /* KVM refuses two alike, as there would be if two NICs' BARs met */
        rxf_doorbell_detach(s);
        rxf_thread_collect();
        rxf_take_doorbells(s, true);
        rxf_doorbell_free(s);
        rxf_irqfd_unroute_all(s);
    }
}

void rxf_loop_reset(RxfState *s)
{
    rxf_doorbell_detach(s);
    rxf_doorbell_free(s);
    rxf_irqfd_unroute_all(s);
}

static void rxf_resume(RxfState *s)
{
    s->bh_put_off = false;
    rxf_schedule(s);
    rxf_interrupt(s);
}

void rxf_loop_set_sending(RxfState *s, bool sending)
{
    s->sending = sending;
    if (!sending && s->bh_put_off) {
        rxf_resume(s);
    }
}

static bool rxf_put_off(RxfState *s)
{
    s->bh_put_off |= s->sending;
    return s->sending;
}

static bool rxf_take_interrupt(RxfState *s, enum rxf_vector vector)
{
    RXF_LOCK_GUARD();
    if (!s->nic || !runstate_is_running() ||
        !rxf_nic_take_interrupt(s->nic, vector)) {
        return false;
    }
    rxf_irqfd_route(s, vector);
    return true;
}

static bool rxf_begin_interrupts(RxfState *s)
{
    RXF_LOCK_GUARD();
    if (rxf_put_off(s)) {
        return false;
    }
    s->irq_scheduled = false;
    return true;
}

static void rxf_raise_interrupts(void *opaque)
{
    RxfState *s = opaque;

    if (!rxf_begin_interrupts(s)) {
        return;
    }
    object_ref(s);
    for (int vector = 0; vector < RXF_NUM_VECTORS; vector++) {
        if (rxf_take_interrupt(s, vector)) {
            trace_rxf_interrupt(s, vector);
            if (msix_enabled(PCI_DEVICE(s))) {
                msix_notify(PCI_DEVICE(s), vector);
            }
            if (lockstep_enabled()) {
                lockstep_device_event();
            }
        }
    }
    object_unref(s);
}

static bool rxf_may_interrupt_in_mmio(RxfState *s)
{
    for (int vector = 0; vector < RXF_NUM_VECTORS; vector++) {
        if (!rxf_vector_is_for_cpu(s, vector)) {
            return false;
        }
    }
    return !s->dma_needs_bql;
}

static void rxf_leave_batch(RxfState *s, bool in_mmio)
{
    s->in_batch = false;
    if (s->work_scheduled) {
        rxf_schedule(s);
    }
    if (s->irq_scheduled && (!in_mmio || rxf_may_interrupt_in_mmio(s))) {
        rxf_raise_interrupts(s);
    } else if (s->irq_scheduled) {
        rxf_interrupt(s);
    }
}

/* The work and its interrupts start right here, which saves waking a thread */
void rxf_loop_doorbell(RxfState *s, RxfDoorbell doorbell)
{
    if (s->threaded || s->in_batch || lockstep_enabled()) {
        if (rxf_doorbell_ring(s, doorbell, rxf_loop_suits_thread(s))) {
            s->polling = true;
            rxf_schedule(s);
        }
        return;
    }
    s->in_batch = true;
    rxf_doorbell_ring(s, doorbell, false);
    rxf_leave_batch(s, true);
}

static void rxf_run(RxfState *s)
{
    /* Once, since only the outermost lock costs a memory barrier */
    RCU_READ_LOCK_GUARD();
    trace_rxf_work(s);
    s->work_scheduled = false;
    defer_call_begin();
    rxf_nic_run(s->nic);
    defer_call_end();
}

static void rxf_work(void *opaque)
{
    RxfState *s = opaque;

    RXF_LOCK_GUARD();
    if (rxf_put_off(s)) {
        return;
    }
    qemu_bh_cancel(s->work_bh);
    /* This is what the thread has left to us */
    if (s->threaded && !rxf_in_thread()) {
        rxf_loop_catch_up(s);
    }
    rxf_run(s);
    if (lockstep_enabled()) {
        lockstep_wake_cpus();
    }
}

static bool rxf_serve_in_thread(RxfThreadClient *client, uint32_t *requests)
{
    RxfState *s = container_of(client, RxfState, client);
    bool worked;

    /* Saving and loading take no lock, and resuming schedules it */
    if (!s->running) {
        return false;
    }
    if (!rxf_loop_suits_thread(s)) {
        if (s->work_scheduled || s->polling || rxf_doorbell_any_rung(s)) {
            qemu_bh_schedule(s->work_bh);
        }
        return false;
    }
    worked = rxf_take_doorbells(s, false);
    if (s->work_scheduled) {
        rxf_run(s);
        worked = true;
    }
    *requests += rxf_nic_requests(s->nic) - s->requests;
    s->requests = rxf_nic_requests(s->nic);
    return worked;
}

static bool rxf_rest_in_thread(RxfThreadClient *client, bool sleep)
{
    RxfState *s = container_of(client, RxfState, client);

    if (!sleep || !s->polling) {
        return false;
    }
    if (!rxf_loop_suits_thread(s)) {
        qemu_bh_schedule(s->work_bh);
        return false;
    }
    return rxf_take_doorbells(s, true);
}

static void rxf_called_back(void *opaque)
{
    RxfState *s = opaque;

    if (s->work_scheduled) {
        rxf_work(s);
    }
    if (s->irq_scheduled) {
        rxf_raise_interrupts(s);
    }
}

void rxf_loop_begin_batch(void *opaque)
{
    RxfState *s = opaque;

    s->in_batch = true;
    rxf_nic_begin_batch(s->nic);
}

void rxf_loop_end_batch(void *opaque)
{
    RxfState *s = opaque;

    rxf_nic_end_batch(s->nic);
    if (s->work_scheduled) {
        rxf_work(s);
    }
    rxf_leave_batch(s, false);
    if (lockstep_enabled()) {
        lockstep_wake_cpus();
    }
}

void rxf_loop_received(RxfState *s)
{
    s->received = !lockstep_enabled();
}

static void rxf_end_of_pass(Notifier *notifier, void *data)
{
    RxfState *s = container_of(notifier, RxfState, end_of_pass);

    if (((MainLoopPoll *)data)->state != MAIN_LOOP_POLL_FILL && s->received) {
        RXF_LOCK_GUARD();
        s->received = false;
        if (s->work_scheduled) {
            rxf_work(s);
        }
    }
}

/* The virtual clock stops with the VM, so a pause is not taken for a loss */
int64_t rxf_now_ns(void *opaque)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

void rxf_set_timer(void *opaque, int64_t deadline)
{
    RxfState *s = opaque;

    timer_mod_ns(s->timer, deadline);
}

/* Bottom halves run in a stopped VM, whose state must not change any more */
static void rxf_vm_state_changed(void *opaque, bool running, RunState state)
{
    RxfState *s = opaque;

    RXF_LOCK_GUARD();
    /* Its state and the guest's memory may be saved, and no eventfd is */
    if (!running) {
        rxf_loop_settle(s);
    }
    s->running = running;
    rxf_nic_set_paused(s->nic, !running);
    if (running) {
        rxf_resume(s);
    } else {
        /* The clock may be about to go back */
        timer_del(s->timer);
        timer_del(s->call_back);
    }
}

void rxf_loop_init(RxfState *s)
{
    s->work_bh = qemu_bh_new_guarded(rxf_work, s,
                                     &DEVICE(s)->mem_reentrancy_guard);
    s->irq_bh = qemu_bh_new(rxf_raise_interrupts, s);
    s->timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, rxf_work, s);
    s->call_back = timer_new_ns(QEMU_CLOCK_VIRTUAL, rxf_called_back, s);
    s->end_of_pass.notify = rxf_end_of_pass;
    main_loop_poll_add_notifier(&s->end_of_pass);
    s->vm_state = rxf_add_vm_state_handler(DEVICE(s), rxf_vm_state_changed, s);
    s->running = runstate_is_running();
}

void rxf_loop_use_thread(RxfState *s)
{
    s->threaded = true;
    s->client = (RxfThreadClient) { .serve = rxf_serve_in_thread,
                                    .rest = rxf_rest_in_thread };
    rxf_irqfd_init(s);
    rxf_thread_add(&s->client);
    if (s->link) {
        rxf_link_use_thread(s->link);
    }
}

void rxf_loop_cleanup(RxfState *s)
{
    if (s->threaded) {
        rxf_thread_remove(&s->client);
        rxf_loop_reset(s);
        rxf_irqfd_cleanup(s);
        s->threaded = false;
    }
    qemu_del_vm_change_state_handler(s->vm_state);
    main_loop_poll_remove_notifier(&s->end_of_pass);
    timer_free(s->timer);
    timer_free(s->call_back);
    qemu_bh_delete(s->work_bh);
    qemu_bh_delete(s->irq_bh);
}
