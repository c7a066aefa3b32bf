# SPDX-License-Identifier: GPL-2.0-or-later
"""What guest tests are built on.

    class Ping(GuestTest):
        def test_rping(self):
            server, client = self.nodes
            self.client_server(server, "rping -s -C 3",
                               client, "rping -c -a node0 -C 3 -V")

Tests with equal `config` run one after another on the same booted guests, so
a test must leave them as it found them, or call `discard_guests`.
"""

import atexit
import dataclasses
import shutil
import subprocess
import unittest
import weakref
from pathlib import Path

from rxe_flush import cache
from rxe_flush.api import Cluster, Error
from rxe_flush.build import sysroot
from rxe_flush.paths import ROOT, files_under
from rxe_flush.vm.agent import DEFAULT_TIMEOUT
from rxe_flush.vm.config import RXE_FLUSH, Config, DeviceOption
from rxe_flush_dev.testing import pyunit, subject, tiers

# In a config, these stand for new paths of the cluster's own. The real ones
# are in `self.cluster.config`.
SHARE, PMEM, PCAP = Path("share"), Path("pmem"), Path("capture.pcap")


def guests(*nics, **settings):
    """Describe guests that have a share and pmem, unless set to None."""
    usual = {"share": SHARE, "pmem": PMEM, "warm": True}
    return Config(nics=nics, **usual | settings)


def threaded(config):
    """Describe the same guests, with their NICs in a thread as under KVM."""
    return dataclasses.replace(config, device_options=(
        *config.device_options, DeviceOption("thread", "on")))


PAIR = guests(RXE_FLUSH, RXE_FLUSH)


class _SharedGuests:
    """The one cluster that is up at a time."""

    def __init__(self):
        self.config = self.cluster = self.scratch = None
        self.boot_errors = {}

    def get(self, config):
        if config in self.boot_errors:
            raise Error(f"as before: {self.boot_errors[config]}")
        if config != self.config:
            self.discard()
            try:
                self._boot(config)
            except Error as error:
                self.boot_errors[config] = error
                raise
        return self.cluster

    def discard(self):
        if self.cluster:
            self.cluster.close()
        if self.scratch:
            shutil.rmtree(self.scratch / PMEM, ignore_errors=True)
            cache.release(self.scratch)
        self.config = self.cluster = self.scratch = None

    def _boot(self, config):
        pyunit.shared.callback(self.discard)
        self.scratch = cache.new_run_folder()
        (self.scratch / SHARE).mkdir()
        paths = {name: self.scratch / getattr(config, name)
                 for name in ("share", "pmem", "pcap")
                 if getattr(config, name)}
        raced = subject.current().threaded and tiers.can_be_threaded(config)
        self.cluster = Cluster(dataclasses.replace(
            threaded(config) if raced else config,
            qemu_src=tiers.qemu_source(), kernel=subject.current().kernel,
            **paths))
        if raced:
            self.cluster.artifacts = dataclasses.replace(
                self.cluster.artifacts, emulator=tiers.racing_emulator())
        self.cluster.start()
        self.config = config


_shared = _SharedGuests()
atexit.register(_shared.discard)

# The programs that each boot of each node has been given.
_installed = weakref.WeakKeyDictionary()


class GuestTest(unittest.TestCase):
    config = PAIR

    @property
    def group(self):
        return repr(self.config)

    def setUp(self):
        self.cluster = _shared.get(self.config)
        self.nodes = self.cluster.nodes
        self._reusable = True
        self.addCleanup(self._check_guests)

    def run(self, result):
        problems = len(result.errors) + len(result.failures)
        super().run(result)
        # Whatever a failure left behind must not fail the next test.
        if len(result.errors) + len(result.failures) > problems:
            _shared.discard()
        return result

    def discard_guests(self):
        """Have the next test boot new guests."""
        self._reusable = False

    def _check_guests(self):
        self.cluster.end_jobs()
        if not (self._reusable and all(node.alive for node in self.nodes)):
            _shared.discard()

    def program(self, *sources, flags=("-libverbs", "-lrdmacm")):
        """Compile C files, and return the program's path on every node.

        The paths are from the top of the checkout. The headers beside them
        and under include/ can be included. The first file names the program.
        """
        files = [ROOT / source for source in sources]
        folders = {ROOT / "include", *(file.parent for file in files)}
        headers = {path for path in files_under(*folders)
                   if path.suffix == ".h"}
        binary = sysroot.program(self.cluster.artifacts.image, files[0].stem,
                                 sorted({*files, *headers}), flags)
        path = f"/usr/local/bin/{binary.name}"
        for node in self.nodes:
            present = _installed.setdefault(node.agent, {})
            if node.alive and present.get(path) != binary:
                node.put(binary, path)
                present[path] = binary
        return path

    def forget_programs(self, node):
        """Call this when a guest has rebooted within one QEMU."""
        _installed.pop(node.agent, None)

    def serve(self, node, command, port=None, ready=None, **options):
        return node.serve(command, port, ready, **options)

    def client_server(self, server_node, server_command, client_node,
                      client_command, *, port=None, ready=None,
                      timeout=DEFAULT_TIMEOUT, **options):
        """Run both to success. Return the server's and client's results."""
        server = self.serve(server_node, server_command, port, ready,
                            **options)
        try:
            client = client_node.run(client_command, timeout=timeout,
                                     **options)
        except Error as error:
            error.add_note(f"{server.title} printed:\n{server.output[-4000:]}")
            raise
        return server.wait(timeout), client


def tshark(capture, display_filter, *fields):
    """Return a list of these fields for each frame that matches."""
    options = [f"-e{field}" for field in fields or ["frame.number"]]
    options += [f"-o{layer}.check_checksum:TRUE"
                for layer in ("ip", "tcp", "udp")]
    output = subprocess.run(
        ["tshark", "-n", "-r", capture, "-Y", display_filter, "-Tfields",
         *options], capture_output=True, text=True, check=True).stdout
    return [line.split("\t") for line in output.splitlines()]


def launcher_argv(command, *arguments):
    """Return a command line for the launcher, as a user would run it."""
    source = tiers.qemu_source()
    return [ROOT / "rxe-flush", command, "--kernel", subject.current().kernel,
            *(["--qemu-src", source] if source else []), *arguments]


def launcher(command, *arguments, input=b"", timeout=600, **options):
    """Run the launcher to its end. The result's streams are bytes."""
    return subprocess.run(launcher_argv(command, *arguments), input=input,
                          capture_output=True, timeout=timeout, **options)
