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
    [SAN_STALE_KEY] = { "stale-key", false,
        "Deregister memory before it is unmapped or freed, drop it from any "
        "registration cache, and register the new memory." },
    [SAN_MISSING_FENCE] = { "missing-fence", false,
        "Post this request with IBV_SEND_FENCE, or poll the earlier one's "
        "completion first." },
    [SAN_LOST_WAKEUP] = { "lost-wakeup", false,
        "Call ibv_req_notify_cq, then poll until the CQ is empty, and only "
        "then sleep. Do so again after each event." },
    [SAN_ORPHANED_RECEIVE] = { "orphaned-receive", true,
        "Disconnect or destroy the QP before ibv_dereg_mr." },
    [SAN_UNFLUSHED_PMEM] = { "unflushed-pmem", true,
        "If the data is to survive a power failure, FLUSH it or have the "
        "target persist it." },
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

    return a->rule == b->rule && a->subject.stack == b->subject.stack &&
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

void san_report(SanFindings *findings, SanRule rule, SanSubject subject,
                const char *fmt, ...)
{
    SanFinding wanted = { .rule = rule, .subject = subject };
    SanFinding *finding = g_hash_table_lookup(findings->index, &wanted);
    va_list ap;

    if (!finding && findings->list->len >= SAN_MAX_FINDINGS) {
        wanted.subject = (SanSubject) { .qpn = subject.qpn };
        finding = g_hash_table_lookup(findings->index, &wanted);
    }
    if (!finding) {
        finding = g_memdup2(&wanted, sizeof(wanted));
        va_start(ap, fmt);
        g_vsnprintf(finding->text, sizeof(finding->text), fmt, ap);
        va_end(ap);
        g_ptr_array_add(findings->list, finding);
        g_hash_table_add(findings->index, finding);
        log_finding(findings->host, finding);
    }
    finding->count++;
}
