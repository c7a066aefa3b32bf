/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A thread that sleeps on a CQ which holds completions and owes it no event
 */

#include "hw/rdma/sanitize/wakeup.h"

typedef enum Verdict {
    VERDICT_FINE,
    VERDICT_UNSOLICITED,
    VERDICT_OTHER_POLLER,
    VERDICT_LOST,
} Verdict;

static bool is_unpolled(const SanCq *shadow, int64_t completion)
{
    return completion > MAX(shadow->polled, 0);
}

/*
 * A thread that has other CQs to wait for may never arm this one, or may reap
 * its sends only when it needs their slots.
 */
static bool is_awaited(const SanCq *shadow)
{
    return shadow->how & RXF_SLEEP_ALONE ||
           (shadow->cq->arm && !shadow->announced) ||
           (shadow->was_armed && is_unpolled(shadow, shadow->last_news));
}

/*
 * It may be meant to sleep past unsolicited completions, or to leave the
 * polling to another thread.
 */
static Verdict judge(const SanCq *shadow)
{
    bool has_news = is_unpolled(shadow, shadow->last_news);

    if ((shadow->announced && !(shadow->how & RXF_SLEEP_PAST_EVENTS)) ||
        !is_awaited(shadow) || !san_cq_entries(shadow->cq)) {
        return VERDICT_FINE;
    }
    if (shadow->cq->arm == ROCE_ARM_SOLICITED &&
        !is_unpolled(shadow, shadow->last_urgent)) {
        return has_news ? VERDICT_UNSOLICITED : VERDICT_FINE;
    }
    if (shadow->poller && shadow->poller != shadow->sleeper) {
        return VERDICT_OTHER_POLLER;
    }
    return VERDICT_LOST;
}

static void report(SanCq *shadow, Verdict verdict)
{
    const SanRequest *oldest = san_first(&shadow->unpolled);
    SanSubject subject = oldest ? san_subject(oldest) : (SanSubject) { 0 };
    const RoceCq *cq = shadow->cq;
    SanFindings *findings = &san_of(cq->obj.verbs)->findings;

    subject.process = shadow->process;
    subject.stack = shadow->stack;
    if (verdict != VERDICT_LOST) {
        subject.opcode = NULL;
        san_report_gap_of(findings, verdict == VERDICT_UNSOLICITED
                          ? SAN_GAP_UNSOLICITED : SAN_GAP_OTHER_POLLER,
                          subject);
        return;
    }
    san_report(findings, SAN_LOST_WAKEUP, subject,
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
    Verdict verdict = judge(shadow);
    bool reports = verdict && verdict == shadow->last_verdict;

    if (reports) {
        report(shadow, verdict);
    }
    shadow->last_verdict = reports ? VERDICT_FINE : verdict;
    set_timer(shadow, !reports || verdict != VERDICT_LOST);
}

void san_wakeup_sleep(RoceCq *cq, uint32_t thread, uint32_t how,
                      const char *stack)
{
    SanCq *shadow = san_cq(cq);

    shadow->sleeper = thread;
    shadow->how = how;
    shadow->stack = stack;
    shadow->last_verdict = VERDICT_FINE;
    shadow->timer.expire = look;
    look(shadow);
}

void san_wakeup_wake(RoceCq *cq, bool timed_out)
{
    SanCq *shadow = san_cq(cq);

    if (timed_out && shadow->last_verdict &&
        shadow->last_verdict == judge(shadow)) {
        report(shadow, shadow->last_verdict);
    }
    shadow->last_verdict = VERDICT_FINE;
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
    shadow->announced = false;
    shadow->last_verdict = VERDICT_FINE;
    if (thread == shadow->sleeper) {
        set_timer(shadow, false);
    }
}
