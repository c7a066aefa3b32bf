/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * lockstep: one node of a cluster whose run depends on a seed and nothing else
 *
 * The machine runs only during a step, which the launcher orders from all nodes
 * at once. Meanwhile the main loop is held, and the CPUs' thread does its work
 * at points that virtual time fixes. Between steps the cluster stands, and the
 * main loop serves the monitor.
 */

#include "qemu/osdep.h"
#include <isa-l/crc64.h>
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "qemu/units.h"
#include "system/runstate.h"

#include "hw/lockstep/barrier.h"
#include "hw/lockstep/compat.h"
#include "hw/lockstep/control.h"
#include "hw/lockstep/cpus.h"
#include "hw/lockstep/lockstep.h"
#include "hw/rdma/base/random.h"

#define TYPE_LOCKSTEP "lockstep"
DECLARE_INSTANCE_CHECKER(Lockstep, LOCKSTEP, TYPE_LOCKSTEP)

#define SHARED_AREA     (64 * KiB)      /* its offset in the memory */
/* Output waits this long for more, since each stand takes the host a while */
#define OUTPUT_DELAY_NS (1 * SCALE_MS)

QEMU_BUILD_BUG_ON(sizeof(LockstepMemory) > SHARED_AREA);

typedef enum LockstepPhase {
    LOCKSTEP_STANDING,
    LOCKSTEP_ORDERED,
    LOCKSTEP_RUNNING,
    LOCKSTEP_REPORTING,         /* once the main loop has made a pass */
} LockstepPhase;

struct Lockstep {
    DeviceState parent_obj;

    /* Properties */
    int32_t memory_fd;
    int64_t epoch;
    char *disturb;
    uint64_t seed;

    size_t memory_size;
    LockstepBarrier barrier;
    LockstepControl control;
    LockstepCpus cpus;
    LockstepMedium medium;
    Disturber *disturber;

    LockstepPhase phase;
    Notifier main_loop, shutdown;
    QemuCond stood;
    int64_t offset;             /* of the cluster's time from the machine's */
    LockstepReport report;
    uint64_t digest;
    bool new_seed;
};

Lockstep *lockstep;

static LockstepWindow *lockstep_window(void)
{
    return &lockstep->barrier.memory->window;
}

int64_t lockstep_now(void)
{
    return lockstep->phase == LOCKSTEP_RUNNING
           ? qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + lockstep->offset
           : lockstep_window()->end;
}

int64_t lockstep_wall_clock(void)
{
    return lockstep->epoch * NANOSECONDS_PER_SECOND + lockstep_now();
}

void lockstep_order(void)
{
    if (lockstep->phase == LOCKSTEP_RUNNING) {
        lockstep_barrier_order(&lockstep->barrier);
    }
}

void *lockstep_shared_area(size_t *size)
{
    *size = lockstep->memory_size - SHARED_AREA;
    return (char *)lockstep->barrier.memory + SHARED_AREA;
}

void lockstep_set_medium(const LockstepMedium *medium)
{
    lockstep->medium = *medium;
}

static void lockstep_end_window_within(int64_t ns)
{
    if (lockstep->phase == LOCKSTEP_RUNNING) {
        lockstep_window_shorten(lockstep_window(), lockstep->barrier.node,
                                lockstep_now() + ns);
        cpu_exit(lockstep->cpus.current);
    }
}

void lockstep_staged(void)
{
    if (!lockstep->report.staged) {
        lockstep->report.staged = true;
        lockstep_end_window_within(LOCKSTEP_LATENCY_NS);
    }
}

static void lockstep_stand_within(int64_t ns)
{
    if (lockstep_now() + ns < lockstep->report.stand_by) {
        lockstep->report.stand_by = lockstep_now() + ns;
        lockstep_end_window_within(ns);
    }
}

uint64_t lockstep_hash(uint64_t hash, const void *data, size_t len)
{
    return crc64_ecma_refl(hash, data, len);
}

void lockstep_digest(const void *data, size_t len)
{
    lockstep->digest = lockstep_hash(lockstep->digest, data, len);
}

static void lockstep_record(LockstepRecordKind kind, uint64_t value,
                            const void *data, size_t len)
{
    lockstep_control_add(&lockstep->control,
                         (LockstepRecord) { kind, len, lockstep_now(), value },
                         data);
}

static void lockstep_output(const void *data, size_t len)
{
    lockstep_digest(data, len);
    lockstep_record(LOCKSTEP_OUTPUT, 0, data, len);
    lockstep_stand_within(OUTPUT_DELAY_NS);
}

void lockstep_note_input(const char *path, uint64_t hash)
{
    lockstep_record(LOCKSTEP_INPUT, hash, path, strlen(path));
}

void lockstep_note_change(const char *path)
{
    lockstep_record(LOCKSTEP_CHANGE, 0, path, strlen(path));
}

static bool lockstep_choose(DisturbanceKind kind, const char *name,
                            Disturbance *choice)
{
    g_autofree char *text = NULL;

    if (!disturber_choose(lockstep->disturber, kind, name, choice)) {
        return false;
    }
    text = g_strdup_printf("%s=%" PRIu64, name, choice->number);
    lockstep_record(LOCKSTEP_DISTURBANCE, choice->ns, text, strlen(text));
    return true;
}

int64_t lockstep_disturb(DisturbanceKind kind, const char *name)
{
    Disturbance choice;

    return lockstep_choose(kind, name, &choice) ? choice.ns : 0;
}

void lockstep_wake_cpus(void)
{
    lockstep_cpus_wake(&lockstep->cpus);
}

void lockstep_device_event(void)
{
    Disturbance choice;

    lockstep_wake_cpus();
    if (lockstep_choose(DISTURB_CPU, "stall", &choice)) {
        lockstep_cpus_stall(&lockstep->cpus, choice.after_ns, choice.ns);
    }
}

void lockstep_cpu_polled(bool first)
{
    lockstep_cpus_polled(&lockstep->cpus, first);
}

void lockstep_machine_stops(void)
{
    lockstep->cpus.stopping = true;
}

static uint32_t lockstep_commit(void *opaque)
{
    LockstepMedium *medium = opaque;

    return medium->commit(medium->opaque);
}

static uint32_t lockstep_commit_nothing(void *opaque)
{
    return 0;
}

static bool lockstep_meet(Lockstep *s)
{
    LockstepReport report = s->report;

    s->report.staged = false;
    return lockstep_barrier_meet(&s->barrier, &report);
}

static void lockstep_run_window(Lockstep *s)
{
    LockstepWindow *window = lockstep_window();
    uint64_t before = s->cpus.instructions, position[3];
    int64_t next;

    lockstep_cpus_skip_to(window->reports[s->barrier.node].next - s->offset);
    if (s->medium.receive) {
        s->medium.receive(s->medium.opaque);
    }
    for (;;) {
        next = lockstep_cpus_serve(&s->cpus);
        if (lockstep_cpus_need_main_loop(&s->cpus)) {
            lockstep_stand_within(OUTPUT_DELAY_NS);
            s->report.stopped = true;
            break;
        }
        if (lockstep_now() >= window->end || next >= window->end - s->offset) {
            break;
        }
        lockstep_cpus_advance(&s->cpus, window->end - s->offset);
    }
    s->report.next = next == LOCKSTEP_NEVER ? next : next + s->offset;
    s->report.instructions = s->cpus.instructions - before;

    position[0] = lockstep_now();
    position[1] = s->report.instructions;
    position[2] = s->cpus.current->cc->get_pc(s->cpus.current);
    lockstep_digest(position, sizeof(position));
}

static void lockstep_run_step(Lockstep *s)
{
    current_cpu = s->cpus.current;
    s->cpus.stopping = false;
    if (s->new_seed) {
        s->new_seed = false;
        lockstep_cpus_seed(rxf_random(s->seed, s->barrier.node));
    }
    lockstep_control_feed(&s->control);
    while (lockstep_meet(s)) {
        lockstep_run_window(s);
    }
    lockstep_cpus_skip_to(lockstep_window()->end - s->offset);
}

static void lockstep_cpus_thread(void)
{
    Lockstep *s = lockstep;

    for (;;) {
        while (s->phase != LOCKSTEP_RUNNING) {
            lockstep_cpus_wait();
        }
        lockstep_run_step(s);
        s->phase = LOCKSTEP_REPORTING;
        qemu_cond_signal(&s->stood);
    }
}

/* A machine's clock stands while it is stopped, as it does without a seed */
static void lockstep_hold_main_loop(Lockstep *s)
{
    int64_t now = lockstep_window()->end;

    s->offset = now - qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    s->report = (LockstepReport) {
        .next = now, .stand_by = LOCKSTEP_NEVER, .staged = s->report.staged,
        .stopped = !runstate_is_running(),
    };
    if (s->report.stopped) {
        lockstep_meet(s);
        s->phase = LOCKSTEP_REPORTING;
        return;
    }
    s->phase = LOCKSTEP_RUNNING;
    qemu_cond_broadcast(first_cpu->halt_cond);
    while (s->phase == LOCKSTEP_RUNNING) {
        qemu_cond_wait_bql(&s->stood);
    }
}

static void lockstep_report(Lockstep *s)
{
    if (s->phase == LOCKSTEP_REPORTING) {
        s->phase = LOCKSTEP_STANDING;
        lockstep_record(LOCKSTEP_STAND, s->digest, &s->cpus.instructions,
                        sizeof(s->cpus.instructions));
        lockstep_control_send(&s->control);
        s->cpus.instructions = 0;
    }
}

/* A guest that powers off may have printed something first */
static void lockstep_before_shutdown(Notifier *notifier, void *data)
{
    lockstep_report(container_of(notifier, Lockstep, shutdown));
}

static void lockstep_before_poll(Notifier *notifier, void *data)
{
    Lockstep *s = container_of(notifier, Lockstep, main_loop);
    MainLoopPoll *poll = data;

    if (poll->state != MAIN_LOOP_POLL_FILL) {
        return;
    }
    if (s->phase == LOCKSTEP_ORDERED) {
        lockstep_hold_main_loop(s);
        poll->timeout = 0;
    } else {
        lockstep_report(s);
    }
}

static void lockstep_take_order(void *opaque)
{
    Lockstep *s = opaque;
    LockstepStep step;

    if (!lockstep_control_receive(&s->control, &step) ||
        !(step.members >> s->barrier.node & 1)) {
        qemu_set_fd_handler(s->control.fd, NULL, NULL, NULL);
        qemu_system_shutdown_request(SHUTDOWN_CAUSE_HOST_ERROR);
        return;
    }
    lockstep_barrier_begin_step(&s->barrier, &step);
    s->phase = LOCKSTEP_ORDERED;
}

static void lockstep_restart(Lockstep *s)
{
    g_clear_pointer(&s->disturber, disturber_free);
    s->disturber = disturber_new(s->seed, s->barrier.node, s->disturb ?: "");
    s->digest = 0;
    s->new_seed = true;
    s->report.staged = false;
    lockstep_cpus_reset(&s->cpus);
    lockstep_control_reset(&s->control);
}

static bool lockstep_map(Lockstep *s, Error **errp)
{
    off_t size = lseek(s->memory_fd, 0, SEEK_END);

    if (size <= SHARED_AREA) {
        error_setg(errp, "memory-fd must be a file of over 64 KiB");
        return false;
    }
    s->memory_size = size;
    s->barrier.memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                             s->memory_fd, 0);
    if (s->barrier.memory == MAP_FAILED) {
        error_setg_errno(errp, errno, "cannot map memory-fd");
        return false;
    }
    return true;
}

static void lockstep_realize(DeviceState *dev, Error **errp)
{
    Lockstep *s = LOCKSTEP(dev);

    if (lockstep || s->barrier.node >= LOCKSTEP_MAX_NODES) {
        error_setg(errp, "a machine can have one, and its node must be below "
                   "%d", LOCKSTEP_MAX_NODES);
        return;
    }
    s->control.output = lockstep_output;
    if (!lockstep_cpus_init(&s->cpus, lockstep_cpus_thread, errp) ||
        !lockstep_map(s, errp) || !lockstep_control_init(&s->control, errp)) {
        return;
    }
    lockstep = s;
    s->medium.commit = lockstep_commit_nothing;
    s->barrier.commit = lockstep_commit;
    s->barrier.opaque = &s->medium;
    s->main_loop.notify = lockstep_before_poll;
    s->shutdown.notify = lockstep_before_shutdown;
    qemu_register_shutdown_notifier(&s->shutdown);
    qemu_cond_init(&s->stood);
    main_loop_poll_add_notifier(&s->main_loop);
    qemu_set_fd_handler(s->control.fd, lockstep_take_order, NULL, s);
    lockstep_restart(s);
}

static void lockstep_set_seed(Object *obj, Visitor *v, const char *name,
                              void *opaque, Error **errp)
{
    Lockstep *s = LOCKSTEP(obj);

    if (visit_type_uint64(v, name, &s->seed, errp) && DEVICE(s)->realized) {
        lockstep_restart(s);
    }
}

static void lockstep_set_disturb(Object *obj, const char *which, Error **errp)
{
    Lockstep *s = LOCKSTEP(obj);

    g_free(s->disturb);
    s->disturb = g_strdup(which);
}

static const Property lockstep_properties[] = {
    DEFINE_PROP_UINT32("node", Lockstep, barrier.node, 0),
    DEFINE_PROP_INT32("memory-fd", Lockstep, memory_fd, -1),
    DEFINE_PROP_INT32("control-fd", Lockstep, control.fd, -1),
    DEFINE_PROP_STRING("port", Lockstep, control.port_id),
    DEFINE_PROP_INT64("epoch", Lockstep, epoch, 0),
};

static void lockstep_class_init(ObjectClass *klass, RxfClassData *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "Runs the machine deterministically, in step with others";
    dc->realize = lockstep_realize;
    dc->hotpluggable = false;
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
    device_class_set_props(dc, lockstep_properties);
    object_class_property_add(klass, "seed", "uint64", NULL, lockstep_set_seed,
                              NULL, NULL);
    object_class_property_set_description(klass, "seed",
        "Setting it starts a run: its digest, and its count of occasions");
    object_class_property_add_str(klass, "disturb", NULL, lockstep_set_disturb);
    object_class_property_set_description(klass, "disturb",
        "For the next seed: all, or a list such as 'delay=3,stall=17'");
}

static const TypeInfo lockstep_types[] = {
    {
        .name = TYPE_LOCKSTEP,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(Lockstep),
        .class_init = lockstep_class_init,
    },
};

DEFINE_TYPES(lockstep_types)
