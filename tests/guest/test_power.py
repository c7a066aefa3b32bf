# SPDX-License-Identifier: GPL-2.0-or-later
"""What a power failure takes from a real guest, and what it must not."""

import json
import os
import re
import shutil
import subprocess
import unittest

from rxe_flush.build import image, qemu, sysroot
from rxe_flush.crash.power import Range
from rxe_flush.paths import ROOT
from rxe_flush.vm.config import RXE_FLUSH, DeviceOption
from rxe_flush.vm.pmem import PmemFile
from rxe_flush_dev.testing import tiers

from . import test_launcher
from .crash_support import blink, erase_dax, read_dax
from .harness import GuestTest, guests, launcher, tshark

STEPS = "tests/guest/pmem-steps.c"


class PowerTest(GuestTest):
    def survivors(self, steps, length=128, node=0, seed=0):
        """Take the steps, cut the power, and return the start of pmem."""
        node = self.nodes[node]
        blink(node)
        erase_dax(node)
        self.printed = node.run([self.program(STEPS), *steps.split()]).stdout
        self.loss = blink(node, seed)
        return read_dax(node, 0, length)


class Strict(PowerTest):
    config = guests(RXE_FLUSH, RXE_FLUSH, accel="tcg")

    def test_all_that_the_nic_writes_needs_a_flush(self):
        for step in ("write", "send", "read-into", "fetch-add",
                     "atomic-write"):
            with self.subTest(step):
                self.assertEqual(
                    self.survivors(f"{step}:0:8 {step}:8:8 flush:0:8", 16),
                    b"N" * 8 + bytes(8))
                self.assertEqual(self.loss.size, 8)

    def test_loss_names_the_offset_qp_and_key(self):
        self.survivors("write:4099:3000")
        qp, key = (int(word, 0) for word in self.printed.split())
        self.assertEqual(self.loss.ranges, [Range(4099, 3000, qp, key)])

    def test_neither_a_read_nor_a_global_flush_persists(self):
        self.assertEqual(
            self.survivors("write:0:128 read:0:128 global-flush:0:128"),
            bytes(128))

    def test_cpu_stores_are_kept(self):
        self.assertEqual(
            self.survivors("store:0:64 write:32:64 store:80:48"),
            b"C" * 64 + bytes(16) + b"C" * 48)

    def test_cpu_write_back_persists_its_lines_only(self):
        for step in ("clwb", "clflushopt", "clflush"):
            with self.subTest(step):
                self.assertEqual(self.survivors(f"send:0:128 {step}:0:128"),
                                 b"N" * 128)
                self.assertEqual(self.loss.size, 0)
                self.assertEqual(self.survivors(f"send:0:128 {step}:70:1"),
                                 bytes(64) + b"N" * 64)

    def test_seed_tears_at_words_and_repeats(self):
        first, again, other = (self.survivors("write:0:1024", 1024, seed=seed)
                               for seed in (7, 7, 8))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
        self.assertEqual({first[at:at + 8] for at in range(0, 1024, 8)},
                         {bytes(8), b"N" * 8})


class Platforms(PowerTest):
    config = guests(RXE_FLUSH, RXE_FLUSH, accel="tcg", device_options=(
        DeviceOption("platform", "ddio-off", 0),
        DeviceOption("platform", "eadr", 1)))

    def test_without_ddio_a_read_persists_earlier_writes(self):
        self.assertEqual(self.survivors("write:0:64 read:4096:8 write:64:64"),
                         b"N" * 64 + bytes(64))

    def test_eadr_loses_nothing(self):
        self.assertEqual(self.survivors("write:0:128", node=1), b"N" * 128)
        self.assertEqual(self.loss.size, 0)


@unittest.skipUnless(os.access("/dev/kvm", os.R_OK | os.W_OK), "needs KVM")
class Kvm(unittest.TestCase):
    def set(self, device, name, value):
        """Return the reply of a QEMU whose CPU never starts."""
        commands = [
            {"execute": "qmp_capabilities"},
            {"execute": "qom-set", "id": "set", "arguments": {
                "path": "rxf0", "property": name, "value": value}},
            {"execute": "quit"}]
        result = subprocess.run(
            [qemu.emulator(tiers.qemu_source()), "-accel", "kvm", "-S",
             "-machine", "q35", "-nodefaults", "-display", "none", "-qmp",
             "stdio", "-device", f"rxe-flush-pci,id=rxf0{device}"], text=True,
            input="\n".join(map(json.dumps, commands)), capture_output=True,
            timeout=120)
        self.assertEqual(result.returncode, 0, result.stderr)
        reply, = (reply for reply in map(json.loads,
                                         result.stdout.splitlines())
                  if reply.get("id") == "set")
        return reply

    def test_refused_with_the_cause(self):
        for name, value in (("power-fail", True), ("power-fail-at-write", 1),
                            ("power-fail-at-flush", 1)):
            self.assertRegex(self.set("", name, value)["error"]["desc"],
                             "KVM does not report.*use TCG")

    def test_allowed_if_write_backs_do_not_matter(self):
        self.assertIn("return", self.set(",platform=eadr", "power-fail", True))


class Run(test_launcher.LauncherTest):
    def run_steps(self, options, steps):
        shutil.copy(sysroot.program(image.base(), "pmem-steps", [ROOT / STEPS],
                                    ["-libverbs", "-lrdmacm"]), self.folder)
        return launcher("run", "--share", self.folder, "--pmem", self.folder,
                        "--pmem-size", "32M", *options, "--", "./pmem-steps",
                        *steps.split())

    def dax(self, length):
        pmem = PmemFile(self.folder / "node0.pmem", None)
        self.addCleanup(pmem.close)
        return pmem.path.read_bytes()[pmem.data_offset:][:length]

    def test_power_fail_prints_what_the_file_has_lost(self):
        result = self.run_steps(
            ["--power-fail", "7", "--platform", "DDIO_off"],
            "write:0:64 read:0:8 write:64:128")
        self.assertEnded(result, 0, "node0 lost")
        qp, key = result.stdout.decode().split()
        expected = bytearray(b"N" * 192)
        for offset, length in re.findall(
                rf"offset (\w+), (\d+) bytes, written by QP {qp} with key "
                f"{key}", result.stderr.decode()):
            expected[int(offset, 0):int(offset, 0) + int(length)] = (
                bytes(int(length)))
        self.assertEqual(self.dax(192), expected)
        self.assertEqual(expected[:64], b"N" * 64)
        self.assertEqual(set(expected[64:]), {0, ord("N")})

    def test_faults_capture_and_the_reason_for_a_failure(self):
        capture = self.folder / "c.pcap"
        result = self.run_steps(
            ["--pcap", capture, "--fault",
             "drop=100%, opcode=ack, nth=1, seed=7"],
            f"write:0:64 write:{2 << 20}:8")
        self.assertEnded(result, 1, "node0's device reported",
                         "incoming WRITE refused")
        lengths = tshark(capture, "infiniband.bth.opcode == 10",
                         "infiniband.reth.dmalen")
        self.assertEqual(lengths, [["64"], ["64"], ["8"]])
        self.assertEqual(self.dax(64), b"N" * 64, "only power failures lose")
