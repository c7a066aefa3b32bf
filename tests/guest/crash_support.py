# SPDX-License-Identifier: GPL-2.0-or-later
"""The log example with its faulty variants, and looking into pmem."""

import os
import shutil

from rxe_flush import cache
from rxe_flush.build import image, sysroot
from rxe_flush.crash import power
from rxe_flush.paths import ROOT
from rxe_flush.step import Step

EXAMPLE = ROOT / "examples" / "log"

_FLUSH_RECORD = "    flush(record_at, sizeof(record));\n"
_WRITE_TAIL = "    ibv_wr_atomic_write(qp, target.rkey, tail_at, &tail);\n"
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
    "global-writer": ("log-writer", {
        "IBV_FLUSH_PERSISTENT": "IBV_FLUSH_GLOBAL"}),
    "short-writer": ("log-writer", {
        _FLUSH_RECORD: "flush(record_at, sizeof(record) - 8);\n"}),
    "early-tail-writer": ("log-writer", {
        _FLUSH_RECORD: "", _WRITE_TAIL: _WRITE_TAIL + _FLUSH_RECORD}),
    "unfenced-writer": ("log-writer", {_WRITE_TAIL: _plain_tail("0")}),
    "fenced-writer": ("log-writer", {
        _WRITE_TAIL: _plain_tail("IBV_SEND_FENCE")}),
    "early-ack-writer": ("log-writer", {
        _WAIT + _ACKNOWLEDGE: _ACKNOWLEDGE + _WAIT}),
}


def install_logs(folder):
    """Put the example's programs, and the faulty ones, in a folder."""
    base = image.base()
    files = {"log.h": (EXAMPLE / "log.h").read_bytes()}
    for name, (original, replacements) in _PROGRAMS.items():
        source = (EXAMPLE / f"{original}.c").read_text()
        for old, new in replacements.items():
            assert source.count(old) == 1, f"{original}.c has changed: {old}"
            source = source.replace(old, new)
        files[f"{name}.c"] = source.encode()

    def make(out):
        with (Step("compiling the log's variants", "log-variants") as step,
              sysroot.workspace(step, base, files) as space):
            for name in _PROGRAMS:
                space.run("gcc", *sysroot.CFLAGS, "-o", name, f"{name}.c",
                          "-lrdmacm", "-libverbs")
                shutil.copy(space.folder / name, out)

    key = cache.digest(base.folder.name, sysroot.CFLAGS, files)
    for program in cache.artifact("log-variants", key, make).iterdir():
        shutil.copy(program, folder)


def log_workload(count, target="log-target", writer="log-writer", options="",
                 node=0):
    return (f"if [ $RXF_NODE = {node} ]; then ./{target}; "
            f"else ./{writer} node{node} {count} {options}; fi")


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
