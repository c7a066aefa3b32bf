# SPDX-License-Identifier: GPL-2.0-or-later
"""The log example with its faulty variants, and running `crash-test`."""

import argparse
import contextlib
import io
import os
import shutil
import tempfile
import unittest
from pathlib import Path

from rxe_flush import arguments, cache
from rxe_flush.build import image, sysroot
from rxe_flush.commands import crash_test
from rxe_flush.crash import junit, power, rig
from rxe_flush.paths import ROOT
from rxe_flush.step import Step
from rxe_flush_dev.testing import subject, tiers

EXAMPLE = ROOT / "examples" / "log"
CHECK = "./log-check < /trial/node1.out"
OWN_CHECK = "./log-check < /trial/node0.out"

_FLUSH_RECORD = "    flush(record_at, sizeof(record));\n"
_WRITE_TAIL = "    ibv_wr_atomic_write(qp, target.rkey, tail_at, &tail);\n"
_TO_INBOX = {"offsetof(Log, tail)": "LOG_SIZE - 8"}
_WAIT = "        wait_for_completion();\n"
_ACKNOWLEDGE = '        printf("durable %" PRIu64 "\\n", n + 1);\n'


def _plain_tail(flags):
    return (f"qp->wr_flags = {flags};"
            "ibv_wr_rdma_write(qp, target.rkey, tail_at);"
            "ibv_wr_set_inline_data(qp, &tail, sizeof(tail));\n")


# Each is a program of the example, and the replacements to make in it.
_PROGRAMS = {
    "log-target": ("log-target", {}),
    "log-writer": ("log-writer", {}),
    "log-check": ("log-check", {}),
    "global-target": ("log-target", {
        "IBV_ACCESS_FLUSH_PERSISTENT": "IBV_ACCESS_FLUSH_GLOBAL"}),
    "paged-target": ("log-target", {
        "IBV_ACCESS_LOCAL_WRITE": "IBV_ACCESS_ON_DEMAND | "
        "IBV_ACCESS_LOCAL_WRITE",
        ".responder_resources": ".rnr_retry_count = 7, .responder_resources"}),
    "global-writer": ("log-writer", {
        "IBV_FLUSH_PERSISTENT": "IBV_FLUSH_GLOBAL"}),
    "short-writer": ("log-writer", {
        _FLUSH_RECORD: "flush(record_at, sizeof(record) - 8);\n"}),
    "shorter-writer": ("log-writer", {
        _FLUSH_RECORD: "flush(record_at, sizeof(record) - 128);\n"}),
    "early-tail-writer": ("log-writer", {
        _FLUSH_RECORD: "", _WRITE_TAIL: _WRITE_TAIL + _FLUSH_RECORD}),
    "unfenced-writer": ("log-writer", {_WRITE_TAIL: _plain_tail("0")}),
    "fenced-writer": ("log-writer", {
        _WRITE_TAIL: _plain_tail("IBV_SEND_FENCE")}),
    "early-ack-writer": ("log-writer", {
        _WAIT + _ACKNOWLEDGE: _ACKNOWLEDGE + _WAIT}),
    # These two leave the commit to cpu-log.
    "placing-writer": ("log-writer", _TO_INBOX),
    "staging-writer": ("log-writer", {
        **_TO_INBOX, "records[number]": "records[MAX_RECORDS / 2 + number]"}),
}


def line_of(path, text):
    """Name the one line of a file that has this text."""
    number, = (number for number, line
               in enumerate(path.read_text().splitlines(), 1) if text in line)
    return f"{path.name}:{number}"


def install_logs(folder):
    """Put the example's programs, and the faulty ones, in a folder."""
    base, flags = image.base(), [*sysroot.CFLAGS, "-g"]
    files = {"log.h": (EXAMPLE / "log.h").read_bytes(),
             "cpu-log.c": Path(__file__).with_name("cpu-log.c").read_bytes()}
    for name, (original, replacements) in _PROGRAMS.items():
        source = (EXAMPLE / f"{original}.c").read_text()
        for old, new in replacements.items():
            assert source.count(old) == 1, f"{original}.c has changed: {old}"
            source = source.replace(old, new)
        files[f"{name}.c"] = source.encode()

    def make(out):
        with (Step("compiling the log's variants", "log-variants") as step,
              sysroot.workspace(step, base, files) as space):
            for name in [*_PROGRAMS, "cpu-log"]:
                space.run("gcc", *flags, "-o", name, f"{name}.c",
                          "-lrdmacm", "-libverbs")
                shutil.copy(space.folder / name, out)

    key = cache.digest(base.identity, flags, files)
    for program in cache.artifact("log-variants", key, make).iterdir():
        shutil.copy(program, folder)


def log_workload(count, target="log-target", writer="log-writer", options="",
                 node=0):
    return (f"if [ $RXF_NODE = {node} ]; then ./{target}; "
            f"else ./{writer} node{node} {count} {options}; fi")


def mixed_workload(source, bug="none"):
    """The NIC brings the records, and the target's CPU commits them."""
    writer = {"placed": "placing-writer", "staged": "staging-writer"}[source]
    return (f"if [ $RXF_NODE = 0 ]; then ./log-target & ./cpu-log {source} "
            f"{bug} 20; else ./{writer} node0 20 --no-flush; fi")


def _remote(finding, **variant):
    return (log_workload(20, **variant), "--check", CHECK), finding


def _local(source, bug, finding):
    return (f"[ $RXF_NODE != 0 ] || ./cpu-log {source} {bug} 20", "--check",
            OWN_CHECK, "--wait-for", "0"), finding


def _mixed(source, bug, finding):
    return (mixed_workload(source, bug), "--check", OWN_CHECK, "--wait-for",
            "0,1"), finding


_DAMAGED = r"record \d+ of \d+ is damaged"
_LOST = "were acknowledged, but are lost"

# The arguments of a search, and what its report must say if there is a bug.
REMOTE = {
    "correct": _remote(None),
    "fenced tail": _remote(None, writer="fenced-writer"),
    "no FLUSH": _remote(_LOST, options="--no-flush"),
    "global FLUSH": _remote(_LOST, target="global-target",
                            writer="global-writer"),
    "early tail": _remote(_DAMAGED, writer="early-tail-writer"),
    "early acknowledgement": _remote(_LOST, writer="early-ack-writer"),
    "FLUSH two lines short": _remote(_DAMAGED, writer="shorter-writer"),
}
# Soft-RoCE flushes whole lines, and executes requests strictly in turn.
OUR_NIC = {
    "FLUSH 8 bytes short": _remote(
        "offset 0x138, 8 bytes, written by QP .*, with no FLUSH.*record 1 of "
        "20 is damaged", writer="short-writer"),
    "unfenced tail": _remote(_DAMAGED, writer="unfenced-writer"),
}
LOCAL = {
    "correct stores": _local("stored", "none", None),
    "correct streams": _local("streamed", "none", None),
    "record not written back": _local(
        "stored", "record", f"CPU 0, with no write-back.*{_DAMAGED}"),
    "last line not written back": _local("stored", "last-line", _DAMAGED),
    "tail not written back": _local(
        "stored", "tail", f"offset 0x0, 8 bytes, written by CPU 0.*{_LOST}"),
    "CLWB with no fence": _local(
        "stored", "fence", f"CPU 0, with no fence.*{_DAMAGED}"),
    "stream with no fence": _local(
        "streamed", "fence", f"CPU 0, with no fence.*{_DAMAGED}"),
    "promise before the commit": _local("stored", "promise", _LOST),
}
MIXED = {
    "correct in place": _mixed("placed", "none", None),
    "correct copy": _mixed("staged", "none", None),
    "received data not written back": _mixed(
        "placed", "record", f"written by QP.*{_DAMAGED}"),
    "received data with no fence": _mixed("placed", "fence", _DAMAGED),
    "server's tail not written back": _mixed("placed", "tail", _LOST),
    "copy not written back": _mixed(
        "staged", "record", f"CPU 0, with no write-back.*{_DAMAGED}"),
}


def parse(*options):
    parser = argparse.ArgumentParser()
    crash_test.add_arguments(parser)
    source = tiers.qemu_source()
    return parser.parse_args([
        "--kernel", subject.current().kernel,
        *(["--qemu-src", str(source)] if source else []), *options])


class SearchTest(unittest.TestCase):
    """The command's own search, on guests that are booted only once."""

    guests = ()  # options
    setup = None

    @classmethod
    def install(cls, share):
        install_logs(share)

    @classmethod
    def setUpClass(cls):
        share = cls.enterClassContext(tempfile.TemporaryDirectory())
        cls.install(Path(share))
        config = arguments.guest_config(parse(
            "--workload=", "--check=", "--share", share, "--pmem-size", "32M",
            *cls.guests))
        cls.rig = cls.enterClassContext(rig.assemble(config, cls.setup))

    def search(self, workload, *options):
        """Return the exit status, and keep the report in `printed`."""
        args = parse("--workload", workload, "--check", CHECK, *options)
        with (contextlib.redirect_stdout(io.StringIO()) as printed,
              contextlib.redirect_stderr(io.StringIO()) as said):
            status = crash_test.search(
                self.rig, crash_test.subject_of(args, self.rig.cluster.config),
                args, junit.Suite("test"))
        self.printed, self.said = printed.getvalue(), said.getvalue()
        return status

    def assertPasses(self, points, *search):
        self.search(*search, "--points", str(points))
        self.assertEqual(self.printed,
                         f"crash points: {points} passed, 0 failed\n",
                         self.printed)

    def assertVerdicts(self, cases, points):
        """The default search must find each bug: no case says where."""
        for name, (search, finding) in cases.items():
            with self.subTest(name):
                if finding:
                    self.assertEqual(self.search(*search), 1)
                    self.assertRegex(self.printed,
                                     f"(?s)VIOLATION.*node0 lost.*{finding}")
                else:
                    self.assertPasses(points, *search)

    def assertReplaysAlike(self, times):
        """Of 20 writes, the last is the count that announces record 10."""
        found = set()
        for _ in range(times):
            self.search(mixed_workload("placed"), "--wait-for", "0,1",
                        "--replay", "write=20", "--check",
                        "grep -x 'durable 20' /trial/node0.out || "
                        "{ echo durable 20 | ./log-check; }")
            found.add(self.printed.partition("check ended with:")[2].split(
                "\n")[1].strip())
        self.assertEqual(found, {f"records 10 to 20 {_LOST}"})


def read_dax(node, offset, length):
    """Return what the backing file holds of /dev/dax0.0."""
    with node.machine.pmem.path.open("rb") as file:
        return os.pread(file.fileno(), length,
                        node.machine.pmem.data_offset + offset)


def erase_dax(node, length=1 << 16):
    with node.machine.pmem.path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes(length), node.machine.pmem.data_offset)


def blink(node, seed=0):
    """Cut the power and return the loss, but spare the test a boot."""
    loss = power.fail(node, seed)
    node.qmp("cont")
    return loss
