# SPDX-License-Identifier: GPL-2.0-or-later
"""`rxe-flush run` and `shell`, as a user meets them."""

import os
import pty
import select
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from rxe_flush.build import image, sysroot
from rxe_flush.paths import ROOT

from .harness import launcher, launcher_argv

# These tests are of the launcher, so most leave our device out of it.
SOFT = ("--nic", "soft-roce")


class LauncherTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(
            tempfile.TemporaryDirectory(prefix="é, a=b ")))

    def assertEnded(self, result, status, *messages):
        stderr = result.stderr.decode()
        self.assertEqual(result.returncode, status, stderr)
        self.assertNotIn("Traceback", stderr)
        for message in messages:
            self.assertIn(message, stderr)

    def start(self, *arguments, **options):
        process = self.enterContext(
            subprocess.Popen(launcher_argv(*arguments), **options))
        self.addCleanup(process.kill)
        return process

    def read_until(self, fd, text):
        seen = b""
        while text not in seen:
            self.assertTrue(select.select([fd], [], [], 600)[0], seen)
            data = os.read(fd, 4096)
            self.assertTrue(data, seen)
            seen += data


class Run(LauncherTest):
    def test_arguments_streams_and_status_are_exact(self):
        words = [b"a b", b"", b"$HOME;'\"\\", b"--", b"--nodes", b"\xff\n"]
        result = launcher("run", *SOFT, "--", "sh", "-c",
                          'printf "%s|" "$@"; cat; echo oh >&2; exit 7', "sh",
                          *words, input=b"\0in")
        self.assertEnded(result, 7, "oh\n")
        self.assertEqual(result.stdout, b"|".join([*words, b"\0in"]))

    def test_several_nodes(self):
        result = launcher("run", *SOFT, "--nodes", "2", "--", "sh", "-c",
                          "hostname; printf x >&2; exit $((RXF_NODE * 5))")
        self.assertEnded(result, 5, "[node0] x\n", "[node1] x\n")
        self.assertEqual(sorted(result.stdout.splitlines()),
                         [b"[node0] node0", b"[node1] node1"])

    def test_share_pmem_and_capture_on_an_awkward_path(self):
        shutil.copy(sysroot.program(image.base(), "dax-word",
                                    [ROOT / "tests/guest/dax-word.c"]),
                    self.folder)
        options = [*SOFT, "--share", self.folder, "--pmem", self.folder / "p",
                   "--pcap", self.folder / "c.pcap"]
        self.assertEnded(launcher("run", *options, "--pmem-size", "32MiB",
                                  "--", "./dax-word", "77"), 0)
        self.assertEnded(launcher("run", *options, "--", "sh", "-c",
                                  "./dax-word > seen; ! ping -c1 -W.1 "
                                  "10.77.0.9"), 0)
        self.assertEqual((self.folder / "seen").read_text(), "77\n")
        self.assertEqual((self.folder / "p/node0.pmem").stat().st_size, 2**25)
        self.assertIn(bytes([10, 77, 0, 9]),
                      (self.folder / "c.pcap").read_bytes())

    def test_package_memory_and_cpus(self):
        result = launcher("run", *SOFT, "--package", "hello", "--cpus", "2",
                          "--memory", "256m", "--", "sh", "-c",
                          "hello; nproc; free -m | awk '/Mem/ { print $2 }'")
        self.assertEnded(result, 0)
        greeting, cpus, memory = result.stdout.splitlines()
        self.assertEqual((greeting, cpus), (b"Hello, world!", b"2"))
        self.assertIn(int(memory), range(128, 256))

    def test_timeout_shows_where_the_guest_stood(self):
        result = launcher("run", *SOFT, "--timeout", "0.1", "--", "sleep",
                          "600")
        self.assertEnded(result, 124, "timed out", "node0 is ")

    def test_kernel_warning_fails_the_run(self):
        result = launcher("run", *SOFT, "--", "sh", "-c",
                          "echo '<4>WARNING: CPU: 0 at test' > /dev/kmsg")
        self.assertEnded(result, 125, "WARNING: CPU: 0 at test")

    def test_panic_fails_the_run(self):
        result = launcher("run", *SOFT, "--", "sh", "-c",
                          "echo c > /proc/sysrq-trigger")
        self.assertEnded(result, 125, "Kernel panic")

    def test_closed_output_ends_the_run(self):
        process = self.start("run", *SOFT, "--", "yes", stdout=subprocess.PIPE,
                             stdin=subprocess.DEVNULL)
        self.read_until(process.stdout.fileno(), b"y\n")
        process.stdout.close()
        self.assertEqual(process.wait(60), 128 + signal.SIGPIPE)


class Device(LauncherTest):
    def test_default_node_has_our_driver_and_not_soft_roce(self):
        result = launcher("run", "--", "sh", "-c",
                          "lspci -k -d 1af4:10f0; cat /proc/modules")
        self.assertEnded(result, 0)
        self.assertRegex(result.stdout, b"driver in use: rxe.flush")
        self.assertNotIn(b"rdma_rxe", result.stdout)

    def test_unknown_property_is_named(self):
        result = launcher("run", "--device-option", "colour=red", "--", "true")
        self.assertEnded(result, 125, "rxe-flush-pci.colour' not found")


class NothingLeftBehind(LauncherTest):
    def end_with(self, number):
        process = self.start(
            "run", *SOFT, "--pcap", self.folder / "c", "--", "sh", "-c",
            "echo up; sleep 600", stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.read_until(process.stdout.fileno(), b"up")
        listing = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        children = [os.pidfd_open(int(p)) for p in listing.read_text().split()]
        self.assertEqual(len(children), 2, "the node and the hub")
        process.send_signal(number)
        for child in children:
            self.addCleanup(os.close, child)
            self.assertTrue(select.select([child], [], [], 60)[0])
        return process.wait(60)

    def test_terminated(self):
        self.assertEqual(self.end_with(signal.SIGTERM), 128 + signal.SIGTERM)

    def test_killed(self):
        self.assertEqual(self.end_with(signal.SIGKILL), -signal.SIGKILL)


class Shell(LauncherTest):
    def test_on_a_terminal(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        process = self.start("shell", *SOFT, stdin=theirs, stdout=theirs,
                             stderr=theirs)
        os.close(theirs)
        self.read_until(ours, b"root@node0")
        os.write(ours, b"sh -c 'stty size; exec sleep 600'\n")
        self.read_until(ours, b"24 80")
        os.write(ours, b"\x03")
        self.read_until(ours, b"root@node0")
        os.write(ours, b"exit 9\n")
        self.assertEqual(process.wait(60), 9)


class Qemu(LauncherTest):
    def test_the_device_needs_no_other_option(self):
        result = subprocess.run(
            [ROOT / "rxe-flush", "qemu", "-device", "rxe-flush-pci", "-S",
             "-display", "none", "-monitor", "stdio"],
            input=b"info pci\nquit\n", capture_output=True, timeout=1200)
        self.assertEnded(result, 0)
        self.assertIn(b"1af4:10f0", result.stdout)
