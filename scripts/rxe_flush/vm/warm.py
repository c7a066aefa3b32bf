# SPDX-License-Identifier: GPL-2.0-or-later
"""Starting nodes from a saved boot, which is made once for each kind of node.

The saved guest has its modules loaded. It has no link, and has not touched
its NIC, its pmem or any file of the host's. Its RAM is a file, which each QEMU
maps privately.
"""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from .. import cache
from ..errors import GuestError
from ..progress import say
from . import setup, state_file
from .clock import HOST
from .cmdline import Machine, Ram
from .config import FAULT_PREFIX, GIB, KERNELS, SANITIZE, DeviceOption, Place
from .lockstep import Lockstep
from .monitor import QmpError
from .node import Node

_MAX_MEMORY = 4 * GIB  # the file grows with it
_BOOT_SECONDS = 120
# Properties that only a NIC with a driver shows.
_NOT_SAVED = (FAULT_PREFIX, SANITIZE, "limits", "shuffle")
_HOST_PATH = re.compile(r",(mem-)?path=(,,|[^,])*")


def saved_boot(machine: Machine) -> Path | None:
    """Return a folder for `start`, unless this machine has to boot."""
    config = machine.config
    # KVM boots fast, and its state is tied to the host's CPU. The user's own
    # kernel is what is being tested, and may have its drivers built in.
    if (not config.warm or machine.accel != "tcg" or config.qemu_args
            or config.ram_files or config.kernel not in KERNELS
            or config.memory > _MAX_MEMORY):
        return None
    options = tuple(
        DeviceOption(name, value, 0, rail)
        for rail in range(config.rails)
        for name, value in config.properties(machine.index, rail).items()
        if not name.startswith(_NOT_SAVED))
    soft_rails = tuple(Place(0, it.rail) for it in config.soft_rails
                       if it.node == machine.index)
    template = dataclasses.replace(
        machine, index=0, record=None, config=dataclasses.replace(
            config, nics=(machine.nic,), device_options=options, pcap=None,
            soft_rails=soft_rails, log_refusals=False, restarts=False,
            frozen=()))
    key = cache.digest(
        [_HOST_PATH.sub("", word)
         for word in template.argv(Path(), 0, 0, None, Ram())],
        setup.preload(template),
        machine.artifacts.emulator.stat().st_mtime)  # a package's has no hash
    return cache.artifact("boot", key, lambda out: _save(template, out), 8)


def start(nodes: Mapping[Node, Path]) -> None:
    """Each step is begun on all nodes before it is awaited on any."""
    for node, saved in nodes.items():
        node.launch(state_file.INCOMING, Ram(saved / "ram", private=True))
    for node, saved in nodes.items():
        with _explained(node):
            state_file.start_loading(node, saved / "state")
    for node in nodes:
        with _explained(node):
            state_file.finish_loading(node)
            state_file.leave_out_files(node, False)
        node.agent.refresh()


def _save(machine: Machine, out: Path) -> None:
    say("saving a booted guest, for the next runs to start from...")
    logs = cache.new_run_folder()
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(cache.release, logs)
        clock = (afterwards.enter_context(contextlib.closing(Lockstep()))
                 if machine.config.seeded else HOST)
        node = Node(machine, None, logs, clock)
        afterwards.callback(node.kill)
        node.launch(ram=Ram(out / "ram"))
        if not clock.wait(node.agent.ready.done, _BOOT_SECONDS):
            raise GuestError(node.report("did not boot"))
        node.agent.ready.result()
        node.run(setup.preload(machine), system=True)
        node.check()
        with _explained(node):
            state_file.save(node, out / "state")


@contextlib.contextmanager
def _explained(node: Node) -> Iterator[None]:
    """Add QEMU's own words, since it exits if it cannot start or load."""
    try:
        yield
    except QmpError as error:
        raise GuestError(node.report(f"did not start: {error}")) from None
