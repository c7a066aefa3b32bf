/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: running the NIC on QEMU's main loop, clock and interrupts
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
#include "hw/rdma/rxe-flush-loop.h"
#include "trace.h"

/* In lockstep a bottom half takes no time, and would also run in a stand */
#define LOCKSTEP_CALL_BACK_NS 200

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

    s->irq_scheduled = true;
    rxf_call_back(s, s->irq_bh);
}

void rxf_schedule(void *opaque)
{
    RxfState *s = opaque;

    s->work_scheduled = true;
    rxf_call_back(s, s->work_bh);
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

static void rxf_raise_interrupts(void *opaque)
{
    RxfState *s = opaque;

    if (rxf_put_off(s)) {
        return;
    }
    s->irq_scheduled = false;
    object_ref(s);
    for (int vector = 0; vector < RXF_NUM_VECTORS; vector++) {
        if (s->nic && runstate_is_running() &&
            rxf_nic_take_interrupt(s->nic, vector)) {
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

static void rxf_work(void *opaque)
{
    RxfState *s = opaque;

    if (rxf_put_off(s)) {
        return;
    }
    /* Once, since only the outermost lock costs a memory barrier */
    RCU_READ_LOCK_GUARD();
    trace_rxf_work(s);
    s->work_scheduled = false;
    qemu_bh_cancel(s->work_bh);
    defer_call_begin();
    rxf_nic_run(s->nic);
    defer_call_end();
    if (lockstep_enabled()) {
        lockstep_wake_cpus();
    }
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
    s->in_batch = false;
    if (s->work_scheduled) {
        rxf_schedule(s);
    }
    if (s->irq_scheduled) {
        rxf_raise_interrupts(s);
    }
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
}

void rxf_loop_cleanup(RxfState *s)
{
    qemu_del_vm_change_state_handler(s->vm_state);
    main_loop_poll_remove_notifier(&s->end_of_pass);
    timer_free(s->timer);
    timer_free(s->call_back);
    qemu_bh_delete(s->work_bh);
    qemu_bh_delete(s->irq_bh);
}
