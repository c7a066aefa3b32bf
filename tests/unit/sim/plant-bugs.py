#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Plant bugs in copies of the engine's files, and run the simulator on each.

Given a build folder of the top-level meson project, it fails unless every bug
is caught. Given none, it only checks that each bug still has its place.
"""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
ENGINE = ROOT / "hw/rdma"
COMPLETER, EXECUTE, FLUSH, REQUESTER, RESPONDER = (
    f"roce/transport/{name}.c"
    for name in ("completer", "execute", "flush", "requester", "responder"))
TRACKER = "pmem/tracker.c"
LIBRARIES = ["tests/unit/libsimulator.a", "tests/unit/libharness.a",
             "libroce.a"]
SEEDS = 3000  # as many as the unit tests run
TIMEOUT = 300


class Bug(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str

    def source(self) -> str:
        text = (ENGINE / self.file).read_text()
        if text.count(self.right) != 1:
            sys.exit(f"'{self.name}' needs '{self.right}' to be in "
                     f"{self.file} exactly once")
        return text.replace(self.right, self.wrong)


BUGS = [
    Bug("FLUSH is answered before the sync ends", "pmem/commit.c",
        "    g_array_append_val(batch->waiters, waiter);",
        "g_array_append_val(batch->waiters, waiter);"
        "listener->persisted(listener, ticket, true);"),
    Bug("a FLUSH joins a sync that has begun", "pmem/commit.c",
        "    g_array_append_val(batch->waiters, waiter);",
        "g_array_append_val((domain->syncing ?: batch)->waiters, waiter);"),
    Bug("a shared sync covers only the first FLUSH", "pmem/commit.c",
        "other->end = MAX(other->end, extent.end);", ""),
    Bug("FLUSH leaves out its last byte", "roce/verbs/key.c",
        "visit(verbs->pmem, addr, run)", "visit(verbs->pmem, addr, run - 1)"),
    Bug("a whole-region FLUSH covers only its range", FLUSH,
        "pkt->level == RXF_FLUSH_WHOLE_MR;", "false;"),
    Bug("an ATOMIC WRITE overtakes a waiting FLUSH", RESPONDER,
        "return pkt->op == ROCE_OP_SEND ||",
        "return pkt->op == ROCE_OP_ATOMIC_WRITE ||"
        " pkt->op == ROCE_OP_SEND ||"),
    Bug("nothing overtakes a READ or a FLUSH", RESPONDER,
        "return pkt->op == ROCE_OP_SEND || pkt->op == ROCE_OP_WRITE;",
        "return false;"),
    Bug("a fence does not wait for a FLUSH", REQUESTER,
        "RXF_SEND_FENCE && window->awaiting",
        "RXF_SEND_FENCE && window->awaiting &&"
        " roce_sq_oldest(&conn->qp)->kind->op != ROCE_OP_FLUSH"),
    Bug("a fence is ignored", REQUESTER,
        "RXF_SEND_FENCE && window->awaiting", "RXF_SEND_FENCE && false"),
    Bug("an overtaker's failure ends the READ before it", RESPONDER,
        "verdict != ROCE_DONE && overtakes", "verdict && overtakes && false"),
    Bug("a retry counts against max_dest_rd_atomic", RESPONDER,
        "!roce_psn_before(other->psn, unseen)", "true"),
    Bug("an unsignaled request frees its slot", "roce/verbs/sq.c",
        "    if (!signaled) {\n", "if (!signaled) { qp->sq.unreported = 0;"
        "roce_ring_consume(&qp->sq.ring, 1);"),
    Bug("a completion frees only its own slot", "roce/verbs/sq.c",
        "ring, qp->sq.unreported))", "ring, 1))"),
    Bug("an unsignaled error has no completion", "roce/verbs/sq.c",
        "status != RXF_WC_SUCCESS || qp->signal_all", "qp->signal_all"),
    Bug("an error completion keeps its opcode", "roce/verbs/cq.c",
        "        keep_promised_fields(cqe);", "(void)keep_promised_fields;"),
    Bug("a paused peer is taken to have had its chance",
        "roce/transport/probe.c",
        "!port->attr.up || roce_port_is_silent(port, attr->av.dmac)", "true"),
    Bug("a duplicate atomic is executed again", EXECUTE,
        "reply = atomic_reply(pkt, original);",
        "execute_atomic(conn, pkt, &(RxfError) { 0 });"
        "reply = atomic_reply(pkt, original);"),
    Bug("a duplicate atomic gets the newest result", EXECUTE,
        "replay->psn[i] == psn", "true"),
    Bug("a duplicate ATOMIC WRITE is executed again", EXECUTE,
        "        reply = roce_empty_reply(pkt);",
        "if (pkt->payload_len) {"
        "execute_atomic_write(conn, pkt, &(RxfError) { 0 }); }"
        "reply = roce_empty_reply(pkt);"),
    Bug("a duplicate is not acknowledged", EXECUTE,
        "if (pkt->ack_request &&", "if (false &&"),
    Bug("PSNs do not wrap", RESPONDER,
        "if (roce_psn_before(pkt->psn, resp->psn)) {",
        "if (pkt->psn < resp->psn) {"),
    Bug("a gap in the PSNs is ignored", RESPONDER,
        "    if (pkt->psn != resp->psn) {", "if (false) {"),
    Bug("UC splices messages", RESPONDER,
        "ROCE_FIRST || pkt->psn != resp->psn", "ROCE_FIRST"),
    Bug("the ICRC is not checked", "roce/wire/packet.c",
        "return ROCE_PARSE_BAD_ICRC;", ""),
    Bug("an ACK completes a READ or a FLUSH", COMPLETER,
        "roce_send_needs_response(roce_sq_oldest(qp))", "false"),
    Bug("progress does not restore the retries", COMPLETER,
        "c->retries = c->rnr_retries = 0;", ""),
    Bug("nothing is resent after an RNR wait", COMPLETER,
        "RUNNING;\n        roce_window_go_back(conn);", "RUNNING;"),
    Bug("a retried READ starts at its first address", REQUESTER,
        "le64toh(wqe->rdma.addr) + offset", "le64toh(wqe->rdma.addr)"),
    Bug("an idle ring goes on saying that it is busy", REQUESTER,
        "roce_sq_set_busy(&conn->qp, false)", "false"),
    Bug("an error is blamed on the oldest request", REQUESTER,
        "    if (is_oldest(conn, send)) {", "if (true) {"),
    Bug("a range may overrun its key", "roce/verbs/key.c",
        "len > key->length - start", "len > key->length - start + 8"),
    Bug("a resize loses the oldest entry", "roce/verbs/ring.c",
        "read_slot(from, oldest + i,", "read_slot(from, oldest + i + 1,"),
    Bug("migration forgets the slots that are taken", "state/conn.c",
        "RXF_STREAM_U24(stream, qp->sq.unreported);", ""),
    Bug("migration forgets the atomics' results", "state/conn.c",
        "    replay(conn, stream);", "(void)replay;"),
    Bug("migration forgets a waiting FLUSH", "state/pmem.c",
        "(flushes, PMEM_SYNC, true)", "(flushes, PMEM_SYNC, false)"),
    Bug("migration forgets what awaits a fence", "state/pmem.c",
        "RXF_STREAM_U64(stream, page->claimed[PMEM_FENCE]);", ""),
    Bug("a page that changes is not sent again", TRACKER,
        "    page->unsent = false;\n", ""),
    Bug("a write after a claim counts as claimed", TRACKER,
        "persist(t, index, page, lines & evicted, lines);",
        "(void)evicted;"),
    Bug("a failed sync counts as done", "pmem/commit.c",
        "(ret) {\n        pmem_commit_void", "(0) { pmem_commit_void"),
    Bug("an overlapping write hides the first", TRACKER,
        "bytes &= ~line->dirty;", ""),
    Bug("a FLUSH reorders the writes to a line", TRACKER,
        "!line->version && line->writer.kind == PMEM_BY_QP", "true"),
    Bug("a non-temporal store is an ordinary one", TRACKER,
        "streams ? lines : 0", "0"),
    Bug("a write-back needs no fence", "pmem/cpu.c",
        "        domain->activity++;",
        "pmem_tracker_write_back(line.region->tracker, line.start,"
        " line.end);"),
    Bug("any thread's fence will do", "pmem/cpu.c",
        "if (thread->id == id) {", "if (true) {"),
    Bug("a fence leaves out the kernel's write-backs", "pmem/cpu.c",
        "    drain(domain, find_thread(domain, cpu.index));", ""),
    Bug("ordinary stores tear", "pmem/outcome.c",
        "line->state->writer.kind == PMEM_BY_STREAM", "true"),
    Bug("a line remembers states from before it was durable", TRACKER,
        "line->dirty = line->version = 0;", "line->dirty = 0;"),
    Bug("a READ persists only a page's latest lines", "pmem/unread.c",
        "(lines | page->lines)", "page->lines"),
    Bug("an invalidation leaves its last page", "roce/verbs/page-table.c",
        "page <= last; page++", "page < last; page++"),
    Bug("a read-only page takes writes", "roce/verbs/paging.c",
        "need->write ? RXF_PAGE_WRITE", "false ? RXF_PAGE_WRITE"),
    Bug("a FLUSH looks only for its first page", FLUSH,
        "return roce_odp_request(conn, span, 1, write, err);",
        "span->length = head.length ? 0 : span->length;"
        "return roce_odp_request(conn, span, 1, write, err);"),
    Bug("a UC packet that met a page fault is passed over", RESPONDER,
        "        resp->psn = pkt->psn;", ""),
    Bug("an atomic with a bad lkey is never sent", REQUESTER,
        "if (!roce_send_needs_response(send) &&", "if ("),
    Bug("migration forgets an XRC target's SRQ", "state/conn.c",
        "if (stream->loading && number) {", "if (false && number) {"),
    Bug("migration forgets a moderated event", "state/objects.c",
        "roce_cq_announce(cq, unannounced);", ""),
    Bug("moderation counts one completion too many", "roce/verbs/cq.c",
        "count >= cq->max_count", "count + 1 >= cq->max_count"),
    Bug("re-registration loses the page table", "roce/verbs/mr.c",
        "    *key = next;", "next.pages.table = NULL; *key = next;"),
]


def simulate(build: Path, source: str) -> subprocess.CompletedProcess[str]:
    """The linker takes this source in place of the library's member."""
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "glib-2.0", "libisal"], text=True)
    with tempfile.TemporaryDirectory() as folder:
        copy, program = Path(folder, "planted.c"), Path(folder, "simulate")
        copy.write_text(source)
        subprocess.run(["cc", "-O1", "-D_GNU_SOURCE",
                        "-I", ROOT, "-I", ROOT / "include", "-o", program,
                        copy, HERE / "main.c",
                        *(build / name for name in LIBRARIES),
                        *shlex.split(flags)], check=True)
        return subprocess.run([program, f"--seeds={SEEDS}", "--jobs=1"],
                              capture_output=True, text=True, timeout=TIMEOUT)


def main() -> int:
    sources = [bug.source() for bug in BUGS]
    if len(sys.argv) < 2:
        return 0
    build = Path(sys.argv[1])
    control = simulate(build, (ENGINE / BUGS[0].file).read_text())
    if control.returncode:
        sys.exit(f"it fails with no bug planted:\n{control.stderr}")
    caught = 0
    for bug, source in zip(BUGS, sources):
        result = simulate(build, source)
        if result.returncode == 1 and " failed; " in result.stderr:
            *cause, verdict = result.stderr.splitlines()
            print(f"caught  {bug.name}\n        {verdict.split(' failed')[0]}:"
                  f" {cause[-1] if cause else 'a crash'}", flush=True)
            caught += 1
        else:
            print(f"MISSED  {bug.name}", flush=True)
    print(f"{caught} of {len(BUGS)} bugs caught")
    return caught != len(BUGS)


if __name__ == "__main__":
    sys.exit(main())
