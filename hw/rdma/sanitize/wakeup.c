/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A thread that sleeps on a CQ which holds completions and owes it no event
 */

#include "hw/rdma/sanitize/wakeup.h"

/*
 * A thread that has other CQs to wait for may never arm this one, or may reap
 * its sends only when it needs their slots.
 */
static bool is_awaited(const SanCq *books)
{
    bool has_news = books->last_news > MAX(books->polled, 0);

    return books->how & RXF_SLEEP_ALONE ||
           (books->cq->arm && !books->announced) ||
           (books->was_armed && has_news);
}

/*
 * It is no mistake to sleep past unsolicited completions, or to leave the
 * polling to another thread.
 */
static bool is_neglected(const SanCq *books)
{
    const RoceCq *cq = books->cq;

    return (!books->announced || books->how & RXF_SLEEP_PAST_EVENTS) &&
           (cq->arm != ROCE_ARM_SOLICITED ||
            books->last_urgent > MAX(books->polled, 0)) &&
           (!books->poller || books->poller == books->sleeper) &&
           is_awaited(books) && san_cq_entries(cq);
}

static void report(SanCq *books)
{
    const SanRequest *oldest = san_first(&books->unpolled);
    SanSubject subject = oldest ? san_subject(oldest) : (SanSubject) { 0 };
    const RoceCq *cq = books->cq;

    subject.process = books->process;
    subject.stack = books->stack;
    san_report(&san_of(cq->obj.verbs)->findings, SAN_LOST_WAKEUP, subject,
               "thread %u sleeps on CQ 0x%x, which holds %u completion(s) and "
               "%s", books->sleeper, cq->obj.handle, san_cq_entries(cq),
               books->announced ? "has had its event, with no poll since" :
               cq->arm ? "was armed after they came" : "is not armed");
}

static void set_timer(SanCq *books, bool on)
{
    RoceVerbs *verbs = books->cq->obj.verbs;

    roce_timer_set(san_of(verbs)->sched, &books->timer,
                   on ? verbs->host->now + SAN_SLEEP_NS : RXF_NEVER);
}

static void look(void *opaque)
{
    SanCq *books = opaque;
    bool neglected = is_neglected(books);

    if (neglected && books->held) {
        report(books);
        books->held = false;
    } else {
        books->held = neglected;
        set_timer(books, true);
    }
}

void san_wakeup_sleep(RoceCq *cq, uint32_t thread, uint32_t how,
                      const char *stack)
{
    SanCq *books = san_cq(cq);

    books->sleeper = thread;
    books->how = how;
    books->stack = stack;
    books->held = false;
    books->timer.expire = look;
    look(books);
}

void san_wakeup_wake(RoceCq *cq, bool timed_out)
{
    SanCq *books = san_cq(cq);

    if (timed_out && books->held && is_neglected(books)) {
        report(books);
    }
    books->held = false;
    set_timer(books, false);
}

void san_wakeup_completed(SanCq *books, bool urgent, bool has_data)
{
    if (urgent || has_data) {
        books->last_news = books->written;
    }
    if (urgent) {
        books->last_urgent = books->written;
    }
    if (roce_cq_notifies(books->cq, urgent)) {
        books->announced = books->was_armed = true;
    }
}

void san_wakeup_polled(SanCq *books, uint32_t thread)
{
    books->poller = thread;
    books->announced = books->held = false;
    if (thread == books->sleeper) {
        set_timer(books, false);
    }
}
