/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: which thread serves a link
 *
 * That is the NICs' thread, if a NIC on the link uses it. Otherwise it is the
 * main loop or, while link/poll.c says so, the emulated CPUs.
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "qemu/main-loop.h"
#include "qemu/processor.h"
#include "qemu/timer.h"
#include "system/cpus.h"

#include "hw/rdma/rxe-flush-config.h"
#include "hw/rdma/rxe-flush-poll.h"
#include "trace.h"

static _Atomic uint32_t *rxf_kick(RxfPoller *poller)
{
    return &link_own_port(poller->link)->kick;
}

void rxf_poller_schedule(RxfPoller *poller)
{
    if (poller->threaded) {
        poller->scheduled = true;
        rxf_thread_kick();
    } else if (poller->on_cpus) {
        poller->scheduled = true;
        atomic_store_explicit(rxf_kick(poller), true, memory_order_relaxed);
    } else {
        qemu_bh_schedule(poller->bh);
    }
}

static void rxf_set_on_cpus(RxfPoller *poller, bool on_cpus)
{
    LinkAttention attention = on_cpus ? LINK_POLLING : LINK_ASLEEP;
    bool kicked;

    RXF_LOCK_GUARD();
    kicked = atomic_exchange(rxf_kick(poller), false) || poller->scheduled;
    poller->scheduled = false;
    qatomic_set(&poller->on_cpus, on_cpus);
    if (link_set_attention(poller->link, attention) || kicked) {
        rxf_poller_schedule(poller);
    }
}

static void rxf_obey(RxfPoller *poller, LinkPollVerdict verdict)
{
    if (verdict != LINK_POLL_GO_ON) {
        trace_rxf_poll_end(verdict, poller->policy.backoff_ns);
        rxf_set_on_cpus(poller, false);
    }
}

static bool rxf_any_cpu_runs(void)
{
    CPUState *cpu;

    CPU_FOREACH(cpu) {
        if (!qatomic_read(&cpu->halted)) {
            return true;
        }
    }
    return false;
}

static void rxf_nothing(CPUState *cpu, run_on_cpu_data data)
{
}

static bool rxf_hand_to_cpus(RxfPoller *poller)
{
    if (!qatomic_read(&poller->cpus_can_poll) || first_cpu->stop ||
        first_cpu->stopped || !link_poll_begin(&poller->policy, get_clock())) {
        return false;
    }
    rxf_set_on_cpus(poller, true);
    if (!timer_pending(poller->tick)) {
        timer_mod_ns(poller->tick, poller->policy.next_tick);
    }
    if (!rxf_any_cpu_runs()) {
        async_run_on_cpu(first_cpu, rxf_nothing, RUN_ON_CPU_NULL);
    }
    return true;
}

void rxf_poller_expect(RxfPoller *poller)
{
    /* The main loop decides for itself, when it has finished */
    if (poller->on_cpus) {
        link_poll_expect(&poller->policy, get_clock());
    } else if (current_cpu && !poller->threaded) {
        rxf_hand_to_cpus(poller);
    }
}

static void rxf_serve_on_main_loop(void *opaque)
{
    RxfPoller *poller = opaque;

    RXF_LOCK_GUARD();
    if (poller->threaded) {
        poller->scheduled = poller->on_loan = false;
        if (poller->serve(poller->link, false)) {
            rxf_poller_schedule(poller);
        }
        rxf_thread_kick();
        return;
    }
    if (poller->on_cpus) {
        rxf_poller_schedule(poller);
        return;
    }
    link_set_attention(poller->link, LINK_AWAKE);
    if (poller->serve(poller->link, false)) {
        rxf_poller_schedule(poller);
    } else if (!rxf_hand_to_cpus(poller)) {
        rxf_set_on_cpus(poller, false);
    }
}

static void rxf_woken(EventNotifier *wake)
{
    event_notifier_test_and_clear(wake);
    rxf_serve_on_main_loop(container_of(wake, RxfPoller, wake.notifier));
}

static void rxf_tick(void *opaque)
{
    RxfPoller *poller = opaque;

    if (poller->on_cpus) {
        rxf_obey(poller, link_poll_tick(&poller->policy, get_clock(),
                                        atomic_load(rxf_kick(poller))));
    }
    if (poller->on_cpus) {
        timer_mod_ns(poller->tick, poller->policy.next_tick);
    }
}

#ifdef RXF_HAVE_CPU_POLL
#include "system/cpu-poll.h"

static void rxf_serve_on_cpu(RxfPoller *poller, bool halted)
{
    int64_t start;

    BQL_LOCK_GUARD();
    RXF_LOCK_GUARD();
    if (!atomic_exchange(rxf_kick(poller), false) || !poller->on_cpus) {
        return;
    }
    poller->scheduled = false;
    start = get_clock();
    if (poller->serve(poller->link, false)) {
        rxf_poller_schedule(poller);
    }
    if (poller->on_cpus) {
        rxf_obey(poller, link_poll_served(&poller->policy, start, get_clock(),
                                          halted));
    }
}

static void rxf_cpu_kicked(void *opaque)
{
    rxf_serve_on_cpu(opaque, false);
}

/* Returns false if nothing came, and nothing else is to be done either */
static bool rxf_spin(RxfPoller *poller, CPUState *cpu)
{
    while (qatomic_read(&poller->on_cpus) && cpu_thread_is_idle(cpu)) {
        if (atomic_load(rxf_kick(poller))) {
            rxf_serve_on_cpu(poller, true);
        } else if (!link_poll_may_spin(&poller->policy, get_clock())) {
            return false;
        }
        cpu_relax();
    }
    return true;
}

static void rxf_cpu_left_guest(void *opaque, CPUState *cpu)
{
    RxfPoller *poller = opaque;
    bool busy;

    qatomic_set(&poller->cpus_can_poll, true);
    if (!poller->on_cpus || poller->spinning) {
        return;
    }
    if (cpu->stop || cpu->stopped) {
        rxf_set_on_cpus(poller, false);
    } else if (!rxf_any_cpu_runs()) {
        poller->spinning = true;
        bql_unlock();
        busy = rxf_spin(poller, cpu);
        bql_lock();
        poller->spinning = false;
        if (!busy && poller->on_cpus && !rxf_any_cpu_runs()) {
            rxf_obey(poller, link_poll_end_spin(&poller->policy, get_clock()));
        }
    }
}

static void rxf_offer_to_cpus(RxfPoller *poller)
{
    /* On a single core, polling would only keep the peer from sending */
    if (!cpu_poll.word && g_get_num_processors() > 1) {
        cpu_poll = (CpuPoll) { (void *)rxf_kick(poller), rxf_cpu_kicked,
                               rxf_cpu_left_guest, poller };
    }
}
#else
static void rxf_offer_to_cpus(RxfPoller *poller)
{
}
#endif

void rxf_poller_start(RxfPoller *poller, int eventfd)
{
    event_notifier_init_fd(&poller->wake.notifier, eventfd);
    event_notifier_set_handler(&poller->wake.notifier, rxf_woken);
    poller->bh = qemu_bh_new(rxf_serve_on_main_loop, poller);
    poller->tick = timer_new_ns(QEMU_CLOCK_REALTIME, rxf_tick, poller);
    rxf_set_on_cpus(poller, false);
    rxf_offer_to_cpus(poller);
}

void rxf_poller_needs_bql(RxfPoller *poller)
{
    poller->on_loan = true;
    qemu_bh_schedule(poller->bh);
}

static bool rxf_serve_in_thread(RxfThreadClient *client, uint32_t *requests)
{
    RxfPoller *poller = container_of(client, RxfPoller, client);

    if (!poller->awake) {
        poller->awake = true;
        link_set_attention(poller->link, LINK_AWAKE);
    }
    if (poller->on_loan ||
        !(poller->scheduled || link_has_news(poller->link))) {
        return false;
    }
    poller->scheduled = false;
    if (poller->serve(poller->link, true)) {
        poller->scheduled = true;
    }
    return !poller->on_loan;
}

/* A loan ends with a kick */
static bool rxf_rest_in_thread(RxfThreadClient *client, bool sleep)
{
    RxfPoller *poller = container_of(client, RxfPoller, client);

    poller->awake = poller->on_loan;
    return !poller->on_loan && link_set_attention(poller->link, LINK_ASLEEP);
}

/* If the thread cannot have the eventfd, the link stays where it is */
void rxf_poller_use_thread(RxfPoller *poller)
{
    if (poller->threaded || !rxf_thread_add_waker(&poller->wake)) {
        return;
    }
    event_notifier_set_handler(&poller->wake.notifier, NULL);
    poller->threaded = true;
    rxf_set_on_cpus(poller, false);
    poller->client = (RxfThreadClient) { .serve = rxf_serve_in_thread,
                                         .rest = rxf_rest_in_thread };
    rxf_thread_add(&poller->client);
}
