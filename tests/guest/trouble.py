# SPDX-License-Identifier: GPL-2.0-or-later
"""What the tests of faults, migration and the life cycle share."""

import time

from rxe_flush.vm.agent import DEFAULT_TIMEOUT
from rxe_flush.vm.config import MIB, RXE_FLUSH

from . import verbs
from .harness import guests

# Small, so that they migrate and save quickly.
SMALL_TRIO = guests(RXE_FLUSH, RXE_FLUSH, RXE_FLUSH, share=None,
                    memory=384 * MIB, pmem_size=32 * MIB)

BAD_NETWORK = {"drop": "5%", "duplicate": "5%", "reorder": "5%", "seed": "7"}

UNTIL_USABLE = """
port=/sys/class/infiniband/$RXF_DEV/ports/1
until grep -qs ACTIVE $port/state && grep -qs 0000:ffff: $port/gids/*
do sleep 0.02; done
"""

_HARMLESS = {"opcode": "any", "delay": "0ms", "persist_delay": "0ms",
             "link_down": False}


def set_faults(node, **faults):
    for name, value in faults.items():
        node.set(f"fault-{name.replace('_', '-')}", value)


def objects(node):
    counters = node.get("counters")
    return {name: counters[name] for name in verbs.OBJECTS}


def until(condition):
    deadline = time.monotonic() + DEFAULT_TIMEOUT
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError("gave up waiting")
        time.sleep(0.02)
    return result


class Growth:
    """How far a device's counters have moved since this was made."""

    def __init__(self, node):
        self._node = node
        self._start = node.get("counters")

    def __getitem__(self, name):
        return self._node.get("counters")[name] - self._start[name]


class Faults:
    """Mixed into a GuestTest. Its faults end with the test at the latest."""

    def inject(self, *nodes, **faults):
        """Return a function that ends them."""
        def heal():
            for node in nodes:
                if node.alive:
                    set_faults(node, **{name: _HARMLESS.get(name, "0")
                                        for name in faults})

        self.addCleanup(heal)
        for node in nodes:
            set_faults(node, **faults)
        return heal


class TroubleTest(Faults, verbs.TrafficTest):
    def start_part(self, node, name, ready="step 0"):
        """Start a part of trouble.c, and wait until it has got so far."""
        program = self.program("tests/guest/trouble.c",
                               verbs.FOLDER / "cases.c",
                               verbs.FOLDER / "lib.c")
        job = node.start([program, name], keep_input_open=True)
        job.wait_for_output(ready)
        return job

    def proceed(self, job, step=None):
        """Let a part run to that step, or else to its end."""
        job.write(b"\n")
        return job.wait_for_output(f"step {step}") if step else job.wait()
