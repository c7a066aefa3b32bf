#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Check that includes, and so calls, go only down the layers."""

import graphlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEVICE = ROOT / "hw/rdma"
LAYERS = [DEVICE / name for name in (
    "base", "roce/wire", "link", "fault", "pmem", "roce/verbs",
    "roce/transport", "sanitize", "nic", "state", ".")]
ABI = "hw/rdma/rxe-flush-abi.h"


def includes(path):
    return re.findall(r'^#include "(.*)"', path.read_text(), re.M)


def layer_problems(path):
    if path.parent not in LAYERS:
        yield "is in no layer"
        return
    for name in includes(path):
        folder = (ROOT / name).parent
        if name == ABI or path.parent == DEVICE:
            continue
        if folder not in LAYERS[:LAYERS.index(path.parent) + 1]:
            yield f"includes {name}, which is above it or is QEMU's"


def cycle(files):
    """A .c file and its header are one module."""
    graph = {}
    for path in files:
        uses = graph.setdefault(path.with_suffix(""), set())
        for name in includes(path):
            uses |= {(base / name).with_suffix("")
                     for base in (ROOT, path.parent) if base / name in files}
        uses.discard(path.with_suffix(""))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "a cycle: " + " <- ".join(path.name for path in error.args[1])


def main():
    device = set(DEVICE.rglob("*.[ch]"))
    problems = [f"{path.relative_to(ROOT)} {problem}"
                for path in sorted(device) for problem in layer_problems(path)]
    problems += [*cycle(device),
                 *cycle(set((ROOT / "linux-driver").rglob("*.[ch]")))]
    return "\n".join(problems) or 0


if __name__ == "__main__":
    sys.exit(main())
