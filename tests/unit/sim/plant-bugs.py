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
ENGINE = ROOT / "hw/rdma/roce"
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
    Bug("FLUSH is answered before the sync ends", "reply.c",
        "dev->ops->persist_commit(dev->host, reply.ticket);",
        "dev->ops->persist_commit(dev->host, reply.ticket);"
        "roce_persist_done(dev, reply.ticket, true);"),
    Bug("FLUSH leaves out its last byte", "access.c",
        "visit(dev->host, addr, run)", "visit(dev->host, addr, run - 1)"),
    Bug("a whole-region FLUSH covers only its range", "execute.c",
        "pkt->level == RXF_FLUSH_WHOLE_MR;", "false;"),
    Bug("an ATOMIC WRITE overtakes a waiting FLUSH", "responder.c",
        "return pkt->op == ROCE_OP_SEND ||",
        "return pkt->op == ROCE_OP_ATOMIC_WRITE ||"
        " pkt->op == ROCE_OP_SEND ||"),
    Bug("nothing overtakes a READ or a FLUSH", "responder.c",
        "resp->reply.op && !may_overtake(pkt)", "resp->reply.op"),
    Bug("a fence does not wait for a FLUSH", "requester.c",
        "RXF_SEND_FENCE && req->awaiting", "RXF_SEND_FENCE && req->awaiting &&"
        " roce_send_oldest(qp)->kind->op != ROCE_OP_FLUSH"),
    Bug("an overtaker's failure ends the READ before it", "responder.c",
        "verdict != ROCE_DONE && overtakes", "verdict && overtakes && false"),
    Bug("a retry counts against max_dest_rd_atomic", "responder.c",
        "!roce_psn_before(other->psn, unseen)", "true"),
    Bug("an unsignaled request frees its slot", "send.c",
        "    if (!signaled) {\n", "if (!signaled) { qp->req.unreported = 0;"
        "roce_ring_consume(qp->obj.dev, &qp->sq, 1);"),
    Bug("a completion frees only its own slot", "send.c",
        "&qp->sq, qp->req.unreported))", "&qp->sq, 1))"),
    Bug("an error completion keeps its opcode", "cq.c",
        "        keep_promised_fields(cqe);", "(void)keep_promised_fields;"),
    Bug("a paused peer is taken to have had its chance", "probe.c",
        "    if (!dev->port.link_up) {", "if (true) {"),
    Bug("a duplicate atomic is executed again", "execute.c",
        "reply = atomic_reply(pkt, original);",
        "execute_atomic(qp, pkt); reply = atomic_reply(pkt, original);"),
    Bug("a duplicate atomic gets the newest result", "execute.c",
        "replay->psn[i] == psn", "true"),
    Bug("a duplicate ATOMIC WRITE is executed again", "execute.c",
        "        reply = empty_reply(pkt);",
        "if (pkt->payload_len) { execute_atomic_write(qp, pkt); }"
        "reply = empty_reply(pkt);"),
    Bug("a duplicate is not acknowledged", "execute.c",
        "if (pkt->ack_request &&", "if (false &&"),
    Bug("PSNs do not wrap", "responder.c",
        "if (roce_psn_before(pkt->psn, resp->psn)) {",
        "if (pkt->psn < resp->psn) {"),
    Bug("a gap in the PSNs is ignored", "responder.c",
        "    if (pkt->psn != resp->psn) {", "if (false) {"),
    Bug("UC splices messages", "responder.c",
        "ROCE_FIRST || pkt->psn != resp->psn", "ROCE_FIRST"),
    Bug("the ICRC is not checked", "packet.c",
        "return ROCE_PARSE_BAD_ICRC;", ""),
    Bug("an ACK completes a READ or a FLUSH", "completer.c",
        "!roce_qp_can_send(qp) || roce_send_needs_response(send)",
        "!roce_qp_can_send(qp)"),
    Bug("progress does not restore the retries", "completer.c",
        "req->retries = req->rnr_retries = 0;", ""),
    Bug("nothing is resent after an RNR wait", "completer.c",
        "req->rnr_wait = false;\n        go_back(qp);",
        "req->rnr_wait = false;"),
    Bug("a retried READ starts at its first address", "requester.c",
        "le64toh(wqe->rdma.addr) + offset", "le64toh(wqe->rdma.addr)"),
    Bug("a fence is ignored", "requester.c",
        "RXF_SEND_FENCE && req->awaiting", "RXF_SEND_FENCE && false"),
    Bug("an idle ring goes on saying that it is busy", "requester.c",
        "roce_requester_set_busy(qp, false)", "false"),
    Bug("an error is blamed on the oldest request", "requester.c",
        "    if (is_oldest(qp, send)) {", "if (true) {"),
    Bug("an unsignaled error has no completion", "send.c",
        "status != RXF_WC_SUCCESS || qp->signal_all", "qp->signal_all"),
    Bug("a range may overrun its key", "access.c",
        "len > key->length - start", "len > key->length - start + 8"),
    Bug("a resize loses the oldest entry", "ring.c",
        "read_slot(dev, from, oldest + i, entry)",
        "read_slot(dev, from, oldest + i + 1, entry)"),
    Bug("migration forgets the slots that are taken", "migrate-qp.c",
        "ROCE_STREAM(stream, req->unreported, ROCE_24_BITS);", ""),
    Bug("migration forgets the atomics' results", "migrate-qp.c",
        "    replay(resp, stream);", "(void)replay;"),
    Bug("a write that races a sync counts as flushed", "tracker.c",
        "clear_layer(t, &t->layers[SYNCING]);", "clear(t);"),
    Bug("a failed sync counts as done", "tracker.c",
        "    if (durable) {", "if (true) { clear_layer(t, &t->layers[0]); }"
        "if (durable) {"),
    Bug("a power failure takes back a CPU's store", "tracker.c",
        "!((memory_word(t, at) ^ word->after) & word->mask)", "true"),
    Bug("an overlapping write hides the first", "tracker.c",
        "(word->before & older) | (newer->before & ~older)", "newer->before"),
    Bug("the tracker ignores its limit", "tracker.c",
        "evict(t, write->limit);", "evict(t, UINT64_MAX);"),
]


def simulate(build: Path, source: str) -> subprocess.CompletedProcess[str]:
    """The linker takes this source in place of the library's member."""
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "glib-2.0", "libisal"], text=True)
    with tempfile.TemporaryDirectory() as folder:
        copy, program = Path(folder, "planted.c"), Path(folder, "simulate")
        copy.write_text(source)
        subprocess.run(["cc", "-O1", "-D_GNU_SOURCE", "-iquote", ENGINE,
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
