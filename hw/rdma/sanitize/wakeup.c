/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A thread that sleeps on a CQ which holds completions and owes it no event
 */

#include "hw/rdma/sanitize/wakeup.h"

/*
 * It is no mistake to sleep past unsolicited completions, to leave the polling
 * to another thread, or never to arm one of several CQs on a channel.
 */
static bool is_neglected(const SanCq *books)
{
    const RoceCq *cq = books->cq;

    return !books->announced &&
           (cq->arm != ROCE_ARM_SOLICITED ||
            books->last_urgent > MAX(books->polled, 0)) &&
           (!books->poller || books->poller == books->sleeper) &&
           (books->alone || books->was_armed || cq->arm) && san_cq_entries(cq);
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

void san_wakeup_sleep(RoceCq *cq, uint32_t thread, bool alone,
                      const char *stack)
{
    SanCq *books = san_cq(cq);

    books->sleeper = thread;
    books->alone = alone;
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

void san_wakeup_completed(SanCq *books, bool urgent)
{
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
