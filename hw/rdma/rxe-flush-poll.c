/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: which thread serves a link
 *
 * Waking the main loop takes a system call, an IPI, and a core that a polling
 * guest would rather keep. So while frames flow, emulated CPUs look for them
 * themselves, between blocks of code and for a moment after they halt. The main
 * loop takes over when they are idle, when the host does not run them, and when
 * the guest would be left too little of their time.
 */

#include "qemu/osdep.h"
#include "hw/core/cpu.h"
#include "qemu/main-loop.h"
#include "qemu/processor.h"
#include "qemu/timer.h"
#include "system/cpu-watch.h"
#include "system/cpus.h"

#include "hw/rdma/rxe-flush-poll.h"
#include "trace.h"

#define TICK_NS         (2 * SCALE_MS)
/* A tick takes a core from a CPU, so it is rarer while they serve this often */
#define BUSY_SERVES     64
#define BUSY_TICK_NS    (16 * SCALE_MS)
#define SPIN_NS         (100 * SCALE_US)
/* The guest keeps one part in this many, plus one */
#define SERVING_SHARE   3
/* One that has halted needs none, but the main loop must get at the BQL */
#define HALTED_SHARE    16
#define MAX_DEBT_NS     (500 * SCALE_US)
/* A CPU that returns after so long, to so much work, was kept from running */
#define AWAY_NS         (500 * SCALE_US)
#define BACKLOG_NS      (20 * SCALE_US)
/* How long the main loop keeps the job, which doubles while the CPUs fail */
#define MIN_REST_NS     (250 * SCALE_US)
#define MAX_REST_NS     (128 * SCALE_MS)
/* After a spin in vain, as with slow traffic or a peer on the same core */
#define MAX_PAUSE_NS    (8 * SCALE_MS)
#define USEFUL_SERVES   3

static _Atomic uint32_t *rxf_kick(RxfPoller *poller)
{
    return &link_own_port(poller->link)->kick;
}

void rxf_poller_schedule(RxfPoller *poller)
{
    if (poller->on_cpus) {
        poller->scheduled = true;
        atomic_store_explicit(rxf_kick(poller), true, memory_order_relaxed);
    } else {
        qemu_bh_schedule(poller->bh);
    }
}

static void rxf_set_on_cpus(RxfPoller *poller, bool on_cpus)
{
    LinkAttention attention = on_cpus ? LINK_POLLING : LINK_ASLEEP;
    bool kicked = atomic_exchange(rxf_kick(poller), false) || poller->scheduled;

    poller->scheduled = false;
    qatomic_set(&poller->on_cpus, on_cpus);
    if (link_set_attention(poller->link, attention) || kicked) {
        rxf_poller_schedule(poller);
    }
}

static void rxf_rest(RxfPoller *poller, int64_t most_ns, const char *cause)
{
    poller->rest_ns = CLAMP(2 * poller->rest_ns, MIN_REST_NS, most_ns);
    poller->rest_until = get_clock() + poller->rest_ns;
    trace_rxf_poller_rest(cause, poller->rest_ns);
    rxf_set_on_cpus(poller, false);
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
    int64_t now = get_clock();

    if (!qatomic_read(&poller->cpus_can_poll) || now < poller->rest_until ||
        first_cpu->stop || first_cpu->stopped) {
        return false;
    }
    poller->active_at = now;
    poller->debt = poller->serves = 0;
    poller->serves_at_tick = UINT64_MAX;
    rxf_set_on_cpus(poller, true);
    if (!timer_pending(poller->tick)) {
        timer_mod_ns(poller->tick, now + TICK_NS);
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
        poller->active_at = get_clock();
    } else if (current_cpu) {
        rxf_hand_to_cpus(poller);
    }
}

static void rxf_serve_on_main_loop(void *opaque)
{
    RxfPoller *poller = opaque;

    if (poller->on_cpus) {
        rxf_poller_schedule(poller);
        return;
    }
    link_set_attention(poller->link, LINK_AWAKE);
    if (poller->serve(poller->opaque)) {
        rxf_poller_schedule(poller);
    } else if (!rxf_hand_to_cpus(poller)) {
        rxf_set_on_cpus(poller, false);
    }
}

static void rxf_woken(EventNotifier *wake)
{
    event_notifier_test_and_clear(wake);
    rxf_serve_on_main_loop(container_of(wake, RxfPoller, wake));
}

static void rxf_tick(void *opaque)
{
    RxfPoller *poller = opaque;
    bool busy = poller->serves - poller->serves_at_tick >= BUSY_SERVES;

    if (!poller->on_cpus) {
        return;
    }
    if (poller->serves != poller->serves_at_tick) {
        poller->serves_at_tick = poller->serves;
        if (busy && get_clock() - poller->rest_until > BUSY_TICK_NS) {
            poller->rest_ns = 0;
        } else if (poller->serves >= USEFUL_SERVES) {
            poller->rest_ns -= poller->rest_ns / 4;
        }
        timer_mod_ns(poller->tick, get_clock() +
                                  (busy ? BUSY_TICK_NS : TICK_NS));
    } else if (atomic_load(rxf_kick(poller))) {
        rxf_rest(poller, MAX_REST_NS, "the CPUs are not being run");
    } else {
        rxf_set_on_cpus(poller, false);
    }
}

static void rxf_serve_on_cpu(RxfPoller *poller, bool halted)
{
    int64_t share = halted ? HALTED_SHARE : SERVING_SHARE;
    int64_t start, idle;

    BQL_LOCK_GUARD();
    if (!atomic_exchange(rxf_kick(poller), false) || !poller->on_cpus) {
        return;
    }
    poller->scheduled = false;
    start = get_clock();
    idle = start - poller->active_at;
    if (poller->serve(poller->opaque)) {
        rxf_poller_schedule(poller);
    }
    poller->serves++;
    poller->active_at = get_clock();
    poller->debt = MAX(poller->debt - share * idle, 0) +
                   poller->active_at - start;
    if (poller->debt > MAX_DEBT_NS && poller->on_cpus) {
        rxf_rest(poller, MAX_REST_NS, "the CPUs do little else");
    } else if (idle > AWAY_NS && poller->active_at - start > BACKLOG_NS &&
               poller->on_cpus) {
        rxf_rest(poller, MAX_REST_NS, "the CPUs share their cores");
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
        } else if (get_clock() - qatomic_read(&poller->active_at) > SPIN_NS) {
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
        if (busy || !poller->on_cpus || rxf_any_cpu_runs()) {
            return;
        }
        if (poller->serves < USEFUL_SERVES) {
            rxf_rest(poller, MAX_PAUSE_NS, "nothing came");
        } else {
            rxf_set_on_cpus(poller, false);
        }
    }
}

void rxf_poller_start(RxfPoller *poller, int eventfd)
{
    event_notifier_init_fd(&poller->wake, eventfd);
    event_notifier_set_handler(&poller->wake, rxf_woken);
    poller->bh = qemu_bh_new(rxf_serve_on_main_loop, poller);
    poller->tick = timer_new_ns(QEMU_CLOCK_REALTIME, rxf_tick, poller);
    rxf_set_on_cpus(poller, false);
    /* On a single core, polling would only keep the peer from sending */
    if (!cpu_watch.word && g_get_num_processors() > 1) {
        cpu_watch = (CpuWatch) { (void *)rxf_kick(poller), rxf_cpu_kicked,
                                 rxf_cpu_left_guest, poller };
    }
}
