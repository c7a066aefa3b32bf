# SPDX-License-Identifier: GPL-2.0-or-later
"""What a power failure takes from a real guest, and what it must not."""

import json
import os
import re
import shutil
import signal
import subprocess
import unittest

from rxe_flush.build import image, qemu, sysroot
from rxe_flush.crash.power import Range
from rxe_flush.paths import ROOT
from rxe_flush.vm.config import MIB, RXE_FLUSH, DeviceOption
from rxe_flush.vm.pmem import PmemFile
from rxe_flush_dev.testing import tiers

from . import test_launcher
from .crash_support import blink, erase_dax, read_dax
from .harness import GuestTest, guests, launcher, tshark
from .trouble import until

STEPS = "tests/guest/pmem-steps.c"
STREAMS = """
    movnti movnti32 movntq movntdq movntps movntpd movntss movntsd vmovntdq128
    vmovntdq vmovntps vmovntpd maskmovq maskmovdqu vmaskmovdqu
""".split()

_SIGN = 1 << 15  # where the steps show that they are over


class PowerTest(GuestTest):
    def survivors(self, steps, length=128, node=0, seed=0):
        """Take the steps, cut the power, and return the start of pmem."""
        node = self.nodes[node]
        blink(node)
        erase_dax(node)
        job = node.start([self.program(STEPS), *steps.split(),
                          f"hang:{_SIGN}"])
        until(lambda: read_dax(node, _SIGN, 1) == b"H" or not job.running)
        self.assertTrue(job.running, job.output)
        self.loss = blink(node, seed)
        job.signal(signal.SIGKILL)
        self.printed = job.wait(check=False).stdout
        return read_dax(node, 0, length)

    def assertLost(self, *ranges):
        self.assertEqual([it for it in self.loss.ranges if it.offset < _SIGN],
                         [Range(*it) for it in ranges])


class Strict(PowerTest):
    config = guests(RXE_FLUSH, RXE_FLUSH, accel="tcg")

    def test_all_that_the_nic_writes_needs_a_flush(self):
        for step in ("write", "send", "read-into", "fetch-add",
                     "atomic-write"):
            with self.subTest(step):
                self.assertEqual(
                    self.survivors(f"{step}:0:8 {step}:64:8 flush:0:8"),
                    b"N" * 8 + bytes(120))

    def test_loss_names_the_offset_qp_and_key(self):
        self.survivors("write:4099:3000")
        qp, key = self.printed.split()
        self.assertLost((4099, 3000, f"QP {int(qp):#x} with key {key}",
                         "FLUSH"))

    def test_neither_a_read_nor_a_global_flush_persists(self):
        self.assertEqual(
            self.survivors("write:0:128 read:0:128 global-flush:0:128"),
            bytes(128))

    def test_stores_need_a_write_back(self):
        self.assertEqual(self.survivors("store:0:64 movdqa:64:64 sfence"),
                         bytes(128))
        self.assertLost((0, 128, "CPU 0", "write-back"))

    def test_write_back_persists_its_lines_only(self):
        for step in ("clwb", "clflushopt", "clflush"):
            with self.subTest(step):
                self.assertEqual(
                    self.survivors(f"send:0:128 store:128:128 {step}:70 "
                                   f"{step}:128 sfence", 256),
                    bytes(64) + b"N" * 64 + b"C" * 64 + bytes(64))

    def test_only_clflush_needs_no_fence(self):
        self.assertEqual(
            self.survivors("store:0:192 clflush:0 clwb:64 clflushopt:128 "
                           "lfence", 192), b"C" * 64 + bytes(128))
        self.assertLost((64, 128, "CPU 0", "fence"))

    def test_each_fence(self):
        for fence in ("sfence", "mfence", "lock", "xchg", "cpuid"):
            with self.subTest(fence):
                self.assertEqual(
                    self.survivors(f"store:0:64 clwb:0 movnti:64:64 {fence}"),
                    b"C" * 128)

    def test_non_temporal_stores_need_only_a_fence(self):
        steps = " ".join(f"{name}:{line * 64}:64"
                         for line, name in enumerate(STREAMS))
        size = 64 * len(STREAMS)
        self.assertEqual(self.survivors(f"{steps} sfence", size), b"C" * size)
        self.assertEqual(self.survivors(steps, size), bytes(size))
        self.assertLost((0, size, "CPU 0", "fence"))

    def test_streaming_what_the_nic_wrote_persists_it(self):
        self.assertEqual(
            self.survivors("store:0:128 clflush:0:128 write:0:128 same:0:64 "
                           "sfence"), b"N" * 64 + b"C" * 64)

    def test_another_devices_dma_needs_a_write_back(self):
        kept = self.survivors("disk:0:512 clflush:0", 512)
        self.assertEqual((kept[:4], kept[64:]), (b"hsqs", bytes(448)))
        self.assertLost((64, 448, "another device", "write-back"))

    def test_200_mib_are_lost_whole(self):
        node = self.nodes[0]
        blink(node)
        node.run([self.program(STEPS), f"disk:0:{200 * MIB}"])
        self.assertEqual(blink(node).size, 200 * MIB)
        for mib in (1, 100, 199):
            self.assertEqual(read_dax(node, mib * MIB + 8192, 64), bytes(64))

    def test_seed_keeps_lines_and_repeats(self):
        first, again, other = (self.survivors("write:0:2048", 2048, seed=seed)
                               for seed in (7, 7, 8))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
        self.assertEqual({first[at:at + 64] for at in range(0, 2048, 64)},
                         {bytes(64), b"N" * 64})

    def test_line_is_left_as_it_once_was(self):
        """Stores to a line persist in order, but streams tear."""
        kept = self.survivors("store:0:4096 movnti:4096:4096", 8192, seed=1)
        lines = [kept[at:at + 64] for at in range(0, 8192, 64)]
        stored, streamed = set(lines[:64]), set(lines[64:])
        prefixes = {(b"C" * size).ljust(64, b"\0") for size in range(0, 65, 8)}
        self.assertLessEqual(stored, prefixes)
        self.assertGreater(len(stored), 2)
        self.assertTrue(streamed - prefixes)


class Platforms(PowerTest):
    config = guests(RXE_FLUSH, RXE_FLUSH, accel="tcg", cpus=2, device_options=(
        DeviceOption("platform", "ddio-off", 0),
        DeviceOption("platform", "eadr", 1)))

    def test_another_cpus_fence_does_not_count(self):
        self.assertEqual(
            self.survivors("start-other-cpu store:0:64 clwb:0 movnti:64:64 "
                           "fence-on-other-cpu"), bytes(128))
        self.assertLost(*((at, 64, "CPU 0", "fence") for at in (0, 64)))

    def test_wbinvd_persists_everything(self):
        """Linux executes it on a CPU that goes offline."""
        node = self.nodes[0]
        erase_dax(node)
        node.run(f"taskset 2 {self.program(STEPS)} store:0:64 write:64:64")
        self.assertGreaterEqual(node.get("counters")["unflushed_bytes"], 128)
        node.run("cd /sys/devices/system/cpu/cpu1; echo 0 > online; "
                 "echo 1 > online")
        blink(node)
        self.assertEqual(read_dax(node, 0, 128), b"C" * 64 + b"N" * 64)

    def test_without_ddio_a_read_persists_earlier_writes(self):
        self.assertEqual(self.survivors("write:0:64 read:4096:8 write:64:64"),
                         b"N" * 64 + bytes(64))

    def test_eadr_loses_only_streams_with_no_fence(self):
        self.assertEqual(
            self.survivors("write:0:64 store:64:64 movnti:128:64", 192, 1),
            b"N" * 64 + b"C" * 64 + bytes(64))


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
            "write:0:64 read:0:8 write:64:1024")
        self.assertEnded(result, 0, "node0 lost")
        qp, key = result.stdout.decode().split()
        expected = bytearray(b"N" * 1088)
        for offset, length in re.findall(
                rf"offset (\w+), (\d+) bytes, written by QP {int(qp):#x} "
                f"with key {key}", result.stderr.decode()):
            expected[int(offset, 0):int(offset, 0) + int(length)] = (
                bytes(int(length)))
        self.assertEqual(self.dax(1088), expected)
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
