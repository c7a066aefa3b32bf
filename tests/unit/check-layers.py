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
    "roce/transport", "sanitize", "timeline", "nic", "state", ".")]
ABI = "hw/rdma/rxe-flush-abi.h"
# All that the glue may see. What lies behind these is opaque to it.
INTERFACES = {DEVICE / name for name in (
    "nic/nic.h", "pmem/host.h", "state/state.h")}
# And these, which hold no state of a NIC or a domain.
PLAIN = {*DEVICE.glob("base/*.h"), *DEVICE.glob("roce/wire/*.h"),
         *DEVICE.glob("link/*.h"), DEVICE / "fault/settings.h",
         DEVICE / "sanitize/finding.h", DEVICE / "timeline/log.h",
         DEVICE / "timeline/format.h"}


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


def interface_problems(path):
    if path.parent != DEVICE and path not in INTERFACES | PLAIN:
        return
    for name in includes(path):
        header = ROOT / name
        if DEVICE in header.parent.parents and (
                header not in INTERFACES | PLAIN):
            yield f"shows {name} to the glue, which must go through nic.h"


def module(path):
    """A .c file and its header are one, but many implement an interface."""
    return path if path in INTERFACES else path.with_suffix("")


def cycle(files):
    graph = {}
    for path in files:
        uses = graph.setdefault(module(path), set())
        for name in includes(path):
            uses |= {module(base / name)
                     for base in (ROOT, path.parent) if base / name in files}
        uses.discard(module(path))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "a cycle: " + " <- ".join(path.name for path in error.args[1])


def main():
    device = set(DEVICE.rglob("*.[ch]"))
    problems = [f"{path.relative_to(ROOT)} {problem}"
                for path in sorted(device)
                for check in (layer_problems, interface_problems)
                for problem in check(path)]
    problems += [*cycle(device),
                 *cycle(set((ROOT / "linux-driver").rglob("*.[ch]")))]
    return "\n".join(problems) or 0


if __name__ == "__main__":
    sys.exit(main())
