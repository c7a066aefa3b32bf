/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: running the engine on QEMU's main loop, clock and interrupts
 */

#include "qemu/osdep.h"
#include "hw/pci/msix.h"
#include "qemu/defer-call.h"
#include "qemu/log.h"
#include "qemu/main-loop.h"
#include "qemu/rcu.h"
#include "qemu/timer.h"
#include "system/runstate.h"

#include "rxe-flush.h"
#include "rxe-flush-compat.h"
#include "rxe-flush-pmem.h"
#include "trace.h"

static void rxf_log(void *opaque, const char *line)
{
    trace_rxf_err_guest(opaque, line);
    qemu_log_mask(LOG_GUEST_ERROR, "%s: %s\n",
                  DEVICE(opaque)->id ?: TYPE_RXE_FLUSH_PCI, line);
}

void rxf_guest_error(RxfState *s, const char *fmt, ...)
{
    g_autofree char *line = NULL;
    va_list ap;

    va_start(ap, fmt);
    line = g_strdup_vprintf(fmt, ap);
    va_end(ap);
    rxf_log(s, line);
}

/*
 * The guest aims an MSI-X write where it likes, even at a register that resets
 * or unplugs this device. So it is made with no engine on the stack.
 */
void rxf_interrupt(void *opaque, enum rxf_vector vector)
{
    RxfState *s = opaque;

    s->irqs |= BIT(vector);
    qemu_bh_schedule(s->irq_bh);
}

/* A net filter that has to wait runs bottom halves from within our send */
static bool rxf_put_off(RxfState *s)
{
    s->bh_put_off |= s->sending;
    return s->sending;
}

void rxf_resume(RxfState *s)
{
    s->bh_put_off = false;
    rxf_schedule(s);
    qemu_bh_schedule(s->irq_bh);
}

static void rxf_raise_interrupts(void *opaque)
{
    RxfState *s = opaque;

    if (rxf_put_off(s)) {
        return;
    }
    object_ref(s);
    for (int vector = 0; vector < RXF_NUM_VECTORS; vector++) {
        if (s->irqs & BIT(vector) && runstate_is_running()) {
            s->irqs &= ~BIT(vector);
            trace_rxf_interrupt(s, vector);
            if (msix_enabled(PCI_DEVICE(s))) {
                msix_notify(PCI_DEVICE(s), vector);
            }
        }
    }
    object_unref(s);
}

void rxf_work(void *opaque)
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
    /* First, so that a busy QP cannot keep ARP off the wire */
    if (s->tx_waiting && runstate_is_running()) {
        rxf_net_transmit(s);
    }
    roce_run(s->roce);
    defer_call_end();
}

void rxf_schedule(void *opaque)
{
    RxfState *s = opaque;

    s->work_scheduled = true;
    qemu_bh_schedule(s->work_bh);
}

/* Frames that came together are answered together, with no further pass */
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
static int64_t rxf_now_ns(void *opaque)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static void rxf_set_timer(void *opaque, int64_t deadline_ns)
{
    RxfState *s = opaque;

    timer_mod_ns(s->timer, deadline_ns);
}

static void rxf_command_done(void *opaque, const struct rxf_command *cmd)
{
    trace_rxf_command(opaque, cmd->opcode, le32_to_cpu(cmd->handle),
                      le16_to_cpu(cmd->status));
}

static void rxf_persist_commit(void *opaque, uint64_t ticket)
{
    RxfState *s = opaque;

    rxf_power_pass_point(RXF_POINT_FLUSH);
    rxf_pmem_commit(s->roce, ticket, MAX(s->faults.persist_delay_ns,
                                         rxf_power_linger_ns()));
}

static void rxf_persist_start(void *opaque)
{
    rxf_pmem_start();
}

static bool rxf_persist_writes_of(void *opaque, uint32_t qpn)
{
    return rxf_pmem_add_writes_of(qpn);
}

static uint64_t rxf_counter(void *opaque, enum rxf_counter counter)
{
    uint64_t sum = 0;

    RXF_FOREACH_BACKEND(backend) {
        if (counter == RXF_CNT_UNFLUSHED_BYTES) {
            sum += roce_tracker_unflushed(backend->tracker);
        } else if (counter == RXF_CNT_EVICTED_BYTES) {
            sum += roce_tracker_evicted(backend->tracker);
        }
    }
    return sum;
}

static const RoceOps rxf_ops = {
    .dma_read = rxf_dma_read,
    .dma_write = rxf_dma_write,
    .dma_atomic = rxf_dma_atomic,
    .can_persist = rxf_can_persist,
    .persist_range = rxf_persist_range,
    .persist_writes_of = rxf_persist_writes_of,
    .persist_commit = rxf_persist_commit,
    .persist_start = rxf_persist_start,
    .send = rxf_net_send,
    .now_ns = rxf_now_ns,
    .set_timer = rxf_set_timer,
    .schedule = rxf_schedule,
    .interrupt = rxf_interrupt,
    .log = rxf_log,
    .command_done = rxf_command_done,
    .counter = rxf_counter,
};

/* Bottom halves run in a stopped VM, whose state must not change any more */
static void rxf_vm_state_changed(void *opaque, bool running, RunState state)
{
    RxfState *s = opaque;

    roce_set_paused(s->roce, !running);
    if (running) {
        rxf_resume(s);
    }
}

void rxf_engine_init(RxfState *s)
{
    RoceConfig config = {
        .flush = s->flush,
        .read_persists = s->platform == RXF_PLATFORM_DDIO_OFF,
        .mirror_loopback = s->mirror_loopback,
        .patience_ns = (int64_t)s->min_timeout_ms * SCALE_MS,
        .handle_seed = s->conf.macaddr.a[5],
    };

    s->work_bh = qemu_bh_new_guarded(rxf_work, s,
                                     &DEVICE(s)->mem_reentrancy_guard);
    s->irq_bh = qemu_bh_new(rxf_raise_interrupts, s);
    s->timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, rxf_work, s);
    s->end_of_pass.notify = rxf_end_of_pass;
    main_loop_poll_add_notifier(&s->end_of_pass);
    s->roce = roce_new(&config, &rxf_ops, s);
    roce_set_faults(s->roce, &s->faults);
    roce_set_paused(s->roce, !runstate_is_running());
    s->vm_state = rxf_add_vm_state_handler(DEVICE(s), rxf_vm_state_changed, s);
}

void rxf_engine_cleanup(RxfState *s)
{
    qemu_del_vm_change_state_handler(s->vm_state);
    main_loop_poll_remove_notifier(&s->end_of_pass);
    rxf_pmem_forget(s->roce);
    g_clear_pointer(&s->roce, roce_free);
    timer_free(s->timer);
    qemu_bh_delete(s->work_bh);
    qemu_bh_delete(s->irq_bh);
    s->irqs = 0;
}
