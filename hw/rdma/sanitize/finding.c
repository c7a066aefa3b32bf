/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The sanitizer's rules, and what it has found
 */

#include "hw/rdma/sanitize/finding.h"

#define MAX_STACKS 16384

const SanRuleInfo san_rules[SAN_NUM_RULES] = {
    [SAN_SEND_BUFFER] = { "send-buffer-changed", false,
        "Leave the buffer alone until this request's completion, or a later "
        "one's, has been polled. Or post it with IBV_SEND_INLINE." },
    [SAN_RECEIVE_BUFFER] = { "receive-buffer-written", false,
        "Prepare the buffer before the post, and use it again only when its "
        "completion has been polled." },
    [SAN_QUEUE_OVERFLOW] = { "queue-overflow", false,
        "Count a slot as free only when its completion, or a later one's, has "
        "been polled. Or create a deeper queue." },
    [SAN_CQ_OVERRUN] = { "cq-overrun", false,
        "Give the CQ an entry for each receive and each signalled request "
        "that its QPs can have outstanding, or poll it sooner." },
    [SAN_DEREGISTERED] = { "deregistered-in-flight", false,
        "Poll the completion, or destroy the QP, before ibv_dereg_mr." },
    [SAN_FREED] = { "freed-in-flight", false,
        "Poll the completion, or destroy the QP, before the memory is freed "
        "or unmapped. Deregister memory that a peer may still use." },
    [SAN_POISONED] = { "poisoned-memory", false,
        "Keep the buffer's length within its allocation, and post no memory "
        "that is freed or goes out of scope before the completion." },
    [SAN_STALE_KEY] = { "stale-key", false,
        "Deregister memory before it is unmapped or freed, drop it from any "
        "registration cache, and register the new memory." },
    [SAN_MISSING_FENCE] = { "missing-fence", false,
        "Post this request with IBV_SEND_FENCE, or poll the earlier one's "
        "completion first." },
    [SAN_LOST_WAKEUP] = { "lost-wakeup", false,
        "Call ibv_req_notify_cq, then poll until the CQ is empty, and only "
        "then sleep. Do so again after each event. An edge-triggered loop "
        "must read events until there are none." },
    [SAN_ORPHANED_RECEIVE] = { "orphaned-receive", true,
        "Disconnect or destroy the QP before its buffers are deregistered or "
        "used again." },
    [SAN_UNFLUSHED_PMEM] = { "unflushed-pmem", true,
        "If the data is to survive a power failure, FLUSH it or have the "
        "target persist it." },
    [SAN_UNCHECKED] = { "unchecked", true,
        "Remove the cause if you can. Until then a mistake there can pass." },
};

static const char *const gaps[SAN_NUM_GAPS] = {
    [RXF_GAP_NO_WITNESS] = "the witness library is not loaded, so there are "
        "no stacks, and sleeps, sockets, free() and poison are not seen",
    [RXF_GAP_IO_URING] = "it has an io_uring whose requests or waits cannot be "
        "followed, so sleeps in that are not checked for lost-wakeup",
    [RXF_GAP_STACKS] = "there are too many call stacks, so a finding may have "
        "none",
    [RXF_GAP_EPOLL] = "/proc/self/fdinfo cannot be read, so sleeps in epoll "
        "are not checked for lost-wakeup",
    [RXF_GAP_ALLOCATOR] = "it has an allocator of its own, so a buffer that is "
        "freed in flight may be found only if it then changes",
    [RXF_GAP_SLEEPS] = "it armed a CQ but was never seen to wait for an event, "
        "which is harmless unless it sleeps by system calls of its own: those "
        "are not checked for lost-wakeup",
    [SAN_GAP_PROVIDER] = "it does not use the rxe_flush provider, so its "
        "polls, sleeps and posts of receives are not seen: requests are "
        "checked only until their completions are written",
    [SAN_GAP_KERNEL] = "the kernel's polls are not seen, so its requests are "
        "checked only until their completions are written, and its fast "
        "regions not at all",
    [SAN_GAP_MIGRATED] = "the VM was migrated or loaded, so requests in "
        "flight, unmapped pages and the sizes of queues were forgotten",
    [SAN_GAP_ABSENT] = "a buffer was not compared, since a page of its "
        "on-demand region was absent",
    [SAN_GAP_COPIES] = "a buffer was not compared, since the limit of 1 GiB "
        "of posted buffers was reached",
    [SAN_GAP_LOG] = "a buffer changed, but the NIC has written to so much "
        "since the post that it may have done that itself",
    [SAN_GAP_REQUESTS] = "a queue is no longer checked, since the limit of "
        "262,144 requests was reached",
    [SAN_GAP_FENCES] = "a request was checked for missing-fence only against "
        "the latest 256 READs and atomics",
    [SAN_GAP_HOLES] = "unmapped or freed memory was forgotten, since the "
        "limit of 1,048,576 holes in regions was reached",
    [SAN_GAP_FINDINGS] = "there are over 1,024 findings, so further ones are "
        "folded into one for each rule",
    [SAN_GAP_ANSWER] = "a buffer was reused before its completion, which is "
        "right only if the peer had answered; an answer may have come, but "
        "what the peer knew cannot be seen",
    [SAN_GAP_OVERWRITTEN] = "the NIC wrote other data over a buffer before its "
        "completion was polled, which is right only if the first is not needed",
    [SAN_GAP_REPEATED] = "a buffer was written while several receives were "
        "posted to it, which is right only if their data is not needed",
    [SAN_GAP_UNSOLICITED] = "a thread slept while unsolicited completions "
        "waited, which is right only if they are meant to",
    [SAN_GAP_OTHER_POLLER] = "a thread slept while completions waited, which "
        "is right only if the thread that last polled them will do so again",
};

static guint hash_finding(const void *data)
{
    const SanFinding *finding = data;

    return g_direct_hash(finding->subject.stack) + finding->rule +
           g_str_hash(finding->subject.process.name);
}

/* A mistake is a line of a program, on whichever QP and in whichever process */
static gboolean is_repeat(const void *first, const void *second)
{
    const SanFinding *a = first, *b = second;

    return a->rule == b->rule && a->gap == b->gap &&
           a->subject.stack == b->subject.stack &&
           a->subject.cause.stack == b->subject.cause.stack &&
           !g_strcmp0(a->subject.opcode, b->subject.opcode) &&
           !strcmp(a->subject.process.name, b->subject.process.name);
}

void san_findings_init(SanFindings *findings, RxfHost *host)
{
    *findings = (SanFindings) {
        .host = host,
        .list = g_ptr_array_new_with_free_func(g_free),
        .index = g_hash_table_new(hash_finding, is_repeat),
        .stacks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
}

void san_findings_cleanup(SanFindings *findings)
{
    g_hash_table_unref(findings->index);
    g_ptr_array_unref(findings->list);
    g_hash_table_unref(findings->stacks);
}

const char *san_keep_stack(SanFindings *findings, const char *text, size_t len)
{
    g_autofree char *valid = g_utf8_make_valid(text, len);
    char *kept = g_hash_table_lookup(findings->stacks, valid);

    if (!kept && g_hash_table_size(findings->stacks) < MAX_STACKS) {
        kept = g_steal_pointer(&valid);
        g_hash_table_add(findings->stacks, kept);
    } else if (!kept) {
        san_report_gap(findings, (SanGap)RXF_GAP_STACKS, (SanProcess) { 0 });
    }
    return kept;
}

static void log_finding(RxfHost *host, const SanFinding *finding)
{
    const SanSubject *subject = &finding->subject;
    g_autofree char *name = g_strescape(subject->process.name, NULL);

    rxf_log(host, "sanitizer: %s: %s[%u], QP 0x%x, %s (wr_id %" PRIu64 "): %s",
            san_rules[finding->rule].name, name, subject->process.pid,
            subject->qpn, subject->opcode ?: "no request", subject->wr_id,
            finding->text);
}

/* Returns it if it is new, and then it needs its text */
static SanFinding *count(SanFindings *findings, SanFinding wanted)
{
    SanFinding *finding = g_hash_table_lookup(findings->index, &wanted);

    if (!finding && findings->list->len >= SAN_MAX_FINDINGS) {
        if (wanted.gap != SAN_GAP_FINDINGS) {
            san_report_gap(findings, SAN_GAP_FINDINGS, (SanProcess) { 0 });
        }
        wanted.subject = (SanSubject) { .qpn = wanted.subject.qpn };
        finding = g_hash_table_lookup(findings->index, &wanted);
    }
    if (!finding) {
        finding = g_memdup2(&wanted, sizeof(wanted));
        g_ptr_array_add(findings->list, finding);
        g_hash_table_add(findings->index, finding);
    }
    return finding->count++ ? NULL : finding;
}

void san_report(SanFindings *findings, SanRule rule, SanSubject subject,
                const char *fmt, ...)
{
    SanFinding *finding = count(findings, (SanFinding) { .rule = rule,
                                                         .subject = subject });
    va_list ap;

    if (finding) {
        va_start(ap, fmt);
        g_vsnprintf(finding->text, sizeof(finding->text), fmt, ap);
        va_end(ap);
        log_finding(findings->host, finding);
    }
}

void san_report_gap_of(SanFindings *findings, SanGap gap, SanSubject subject)
{
    SanFinding *finding = count(findings, (SanFinding) {
        .rule = SAN_UNCHECKED, .gap = gap, .subject = subject,
    });

    if (finding) {
        g_strlcpy(finding->text, gaps[gap], sizeof(finding->text));
        log_finding(findings->host, finding);
    }
}

void san_report_gap(SanFindings *findings, SanGap gap, SanProcess process)
{
    san_report_gap_of(findings, gap, (SanSubject) { .process = process });
}
