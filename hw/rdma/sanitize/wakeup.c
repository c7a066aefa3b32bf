/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A thread that sleeps on a CQ which holds completions and owes it no event
 */

#include "hw/rdma/sanitize/wakeup.h"

/*
 * A thread that has other CQs to wait for may never arm this one, or may reap
 * its sends only when it needs their slots.
 */
static bool is_awaited(const SanCq *shadow)
{
    bool has_news = shadow->last_news > MAX(shadow->polled, 0);

    return shadow->how & RXF_SLEEP_ALONE ||
           (shadow->cq->arm && !shadow->announced) ||
           (shadow->was_armed && has_news);
}

/*
 * It is no mistake to sleep past unsolicited completions, or to leave the
 * polling to another thread.
 */
static bool is_neglected(const SanCq *shadow)
{
    const RoceCq *cq = shadow->cq;

    return (!shadow->announced || shadow->how & RXF_SLEEP_PAST_EVENTS) &&
           (cq->arm != ROCE_ARM_SOLICITED ||
            shadow->last_urgent > MAX(shadow->polled, 0)) &&
           (!shadow->poller || shadow->poller == shadow->sleeper) &&
           is_awaited(shadow) && san_cq_entries(cq);
}

static void report(SanCq *shadow)
{
    const SanRequest *oldest = san_first(&shadow->unpolled);
    SanSubject subject = oldest ? san_subject(oldest) : (SanSubject) { 0 };
    const RoceCq *cq = shadow->cq;

    subject.process = shadow->process;
    subject.stack = shadow->stack;
    san_report(&san_of(cq->obj.verbs)->findings, SAN_LOST_WAKEUP, subject,
               "thread %u sleeps on CQ 0x%x, which holds %u completion(s) and "
               "%s", shadow->sleeper, cq->obj.handle, san_cq_entries(cq),
               shadow->announced ? "has had its event, with no poll since" :
               cq->arm ? "was armed after they came" : "is not armed");
}

static void set_timer(SanCq *shadow, bool on)
{
    RoceVerbs *verbs = shadow->cq->obj.verbs;

    roce_timer_set(san_of(verbs)->sched, &shadow->timer,
                   on ? verbs->host->now + SAN_SLEEP_NS : RXF_NEVER);
}

static void look(void *opaque)
{
    SanCq *shadow = opaque;
    bool neglected = is_neglected(shadow);

    if (neglected && shadow->held) {
        report(shadow);
        shadow->held = false;
    } else {
        shadow->held = neglected;
        set_timer(shadow, true);
    }
}

void san_wakeup_sleep(RoceCq *cq, uint32_t thread, uint32_t how,
                      const char *stack)
{
    SanCq *shadow = san_cq(cq);

    shadow->sleeper = thread;
    shadow->how = how;
    shadow->stack = stack;
    shadow->held = false;
    shadow->timer.expire = look;
    look(shadow);
}

void san_wakeup_wake(RoceCq *cq, bool timed_out)
{
    SanCq *shadow = san_cq(cq);

    if (timed_out && shadow->held && is_neglected(shadow)) {
        report(shadow);
    }
    shadow->held = false;
    set_timer(shadow, false);
}

void san_wakeup_completed(SanCq *shadow, bool urgent, bool has_data)
{
    if (urgent || has_data) {
        shadow->last_news = shadow->written;
    }
    if (urgent) {
        shadow->last_urgent = shadow->written;
    }
    if (roce_cq_notifies(shadow->cq, urgent)) {
        shadow->announced = shadow->was_armed = true;
    }
}

void san_wakeup_polled(SanCq *shadow, uint32_t thread)
{
    shadow->poller = thread;
    shadow->announced = shadow->held = false;
    if (thread == shadow->sleeper) {
        set_timer(shadow, false);
    }
}
