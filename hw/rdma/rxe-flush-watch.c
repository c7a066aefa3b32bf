/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * rxe-flush: which thread answers a link's bell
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

#include "hw/rdma/rxe-flush-watch.h"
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

static _Atomic uint32_t *rxf_knock(RxfWatch *watch)
{
    return &link_own_port(watch->link)->knock;
}

void rxf_watch_schedule(RxfWatch *watch)
{
    if (watch->on_cpus) {
        watch->scheduled = true;
        atomic_store_explicit(rxf_knock(watch), true, memory_order_relaxed);
    } else {
        qemu_bh_schedule(watch->bh);
    }
}

static void rxf_set_on_cpus(RxfWatch *watch, bool on_cpus)
{
    LinkAttention attention = on_cpus ? LINK_WATCHING : LINK_ASLEEP;
    bool knocked = atomic_exchange(rxf_knock(watch), false) || watch->scheduled;

    watch->scheduled = false;
    qatomic_set(&watch->on_cpus, on_cpus);
    if (link_set_attention(watch->link, attention) || knocked) {
        rxf_watch_schedule(watch);
    }
}

static void rxf_rest(RxfWatch *watch, int64_t most_ns, const char *cause)
{
    watch->rest_ns = CLAMP(2 * watch->rest_ns, MIN_REST_NS, most_ns);
    watch->rest_until = get_clock() + watch->rest_ns;
    trace_rxf_watch_rest(cause, watch->rest_ns);
    rxf_set_on_cpus(watch, false);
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

static bool rxf_hand_to_cpus(RxfWatch *watch)
{
    int64_t now = get_clock();

    if (!qatomic_read(&watch->cpus_can_watch) || now < watch->rest_until ||
        first_cpu->stop || first_cpu->stopped) {
        return false;
    }
    watch->active_at = now;
    watch->debt = watch->serves = 0;
    watch->serves_at_tick = UINT64_MAX;
    rxf_set_on_cpus(watch, true);
    if (!timer_pending(watch->tick)) {
        timer_mod_ns(watch->tick, now + TICK_NS);
    }
    if (!rxf_any_cpu_runs()) {
        async_run_on_cpu(first_cpu, rxf_nothing, RUN_ON_CPU_NULL);
    }
    return true;
}

void rxf_watch_expect(RxfWatch *watch)
{
    /* The main loop decides for itself, when it has finished */
    if (watch->on_cpus) {
        watch->active_at = get_clock();
    } else if (current_cpu) {
        rxf_hand_to_cpus(watch);
    }
}

static void rxf_serve_on_main_loop(void *opaque)
{
    RxfWatch *watch = opaque;

    if (watch->on_cpus) {
        rxf_watch_schedule(watch);
        return;
    }
    link_set_attention(watch->link, LINK_AWAKE);
    if (watch->serve(watch->opaque)) {
        rxf_watch_schedule(watch);
    } else if (!rxf_hand_to_cpus(watch)) {
        rxf_set_on_cpus(watch, false);
    }
}

static void rxf_woken(EventNotifier *wake)
{
    event_notifier_test_and_clear(wake);
    rxf_serve_on_main_loop(container_of(wake, RxfWatch, wake));
}

static void rxf_tick(void *opaque)
{
    RxfWatch *watch = opaque;
    bool busy = watch->serves - watch->serves_at_tick >= BUSY_SERVES;

    if (!watch->on_cpus) {
        return;
    }
    if (watch->serves != watch->serves_at_tick) {
        watch->serves_at_tick = watch->serves;
        if (busy && get_clock() - watch->rest_until > BUSY_TICK_NS) {
            watch->rest_ns = 0;
        } else if (watch->serves >= USEFUL_SERVES) {
            watch->rest_ns -= watch->rest_ns / 4;
        }
        timer_mod_ns(watch->tick, get_clock() +
                                  (busy ? BUSY_TICK_NS : TICK_NS));
    } else if (atomic_load(rxf_knock(watch))) {
        rxf_rest(watch, MAX_REST_NS, "the CPUs are not being run");
    } else {
        rxf_set_on_cpus(watch, false);
    }
}

static void rxf_serve_on_cpu(RxfWatch *watch, bool halted)
{
    int64_t share = halted ? HALTED_SHARE : SERVING_SHARE;
    int64_t start, idle;

    BQL_LOCK_GUARD();
    if (!atomic_exchange(rxf_knock(watch), false) || !watch->on_cpus) {
        return;
    }
    watch->scheduled = false;
    start = get_clock();
    idle = start - watch->active_at;
    if (watch->serve(watch->opaque)) {
        rxf_watch_schedule(watch);
    }
    watch->serves++;
    watch->active_at = get_clock();
    watch->debt = MAX(watch->debt - share * idle, 0) + watch->active_at - start;
    if (watch->debt > MAX_DEBT_NS && watch->on_cpus) {
        rxf_rest(watch, MAX_REST_NS, "the CPUs do little else");
    } else if (idle > AWAY_NS && watch->active_at - start > BACKLOG_NS &&
               watch->on_cpus) {
        rxf_rest(watch, MAX_REST_NS, "the CPUs share their cores");
    }
}

static void rxf_cpu_knocked(void *opaque)
{
    rxf_serve_on_cpu(opaque, false);
}

/* Returns false if nothing came, and nothing else is to be done either */
static bool rxf_spin(RxfWatch *watch, CPUState *cpu)
{
    while (qatomic_read(&watch->on_cpus) && cpu_thread_is_idle(cpu)) {
        if (atomic_load(rxf_knock(watch))) {
            rxf_serve_on_cpu(watch, true);
        } else if (get_clock() - qatomic_read(&watch->active_at) > SPIN_NS) {
            return false;
        }
        cpu_relax();
    }
    return true;
}

static void rxf_cpu_left_guest(void *opaque, CPUState *cpu)
{
    RxfWatch *watch = opaque;
    bool busy;

    qatomic_set(&watch->cpus_can_watch, true);
    if (!watch->on_cpus || watch->spinning) {
        return;
    }
    if (cpu->stop || cpu->stopped) {
        rxf_set_on_cpus(watch, false);
    } else if (!rxf_any_cpu_runs()) {
        watch->spinning = true;
        bql_unlock();
        busy = rxf_spin(watch, cpu);
        bql_lock();
        watch->spinning = false;
        if (busy || !watch->on_cpus || rxf_any_cpu_runs()) {
            return;
        }
        if (watch->serves < USEFUL_SERVES) {
            rxf_rest(watch, MAX_PAUSE_NS, "nothing came");
        } else {
            rxf_set_on_cpus(watch, false);
        }
    }
}

void rxf_watch_start(RxfWatch *watch, int eventfd)
{
    event_notifier_init_fd(&watch->wake, eventfd);
    event_notifier_set_handler(&watch->wake, rxf_woken);
    watch->bh = qemu_bh_new(rxf_serve_on_main_loop, watch);
    watch->tick = timer_new_ns(QEMU_CLOCK_REALTIME, rxf_tick, watch);
    rxf_set_on_cpus(watch, false);
    /* On a single core, watching would only keep the peer from sending */
    if (!cpu_watch.word && g_get_num_processors() > 1) {
        cpu_watch = (CpuWatch) { (void *)rxf_knock(watch), rxf_cpu_knocked,
                                 rxf_cpu_left_guest, watch };
    }
}
