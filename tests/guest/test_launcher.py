# SPDX-License-Identifier: GPL-2.0-or-later
"""`rxe-flush run` and `shell`, as a user meets them."""

import contextlib
import os
import pty
import select
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from rxe_flush import hints
from rxe_flush.build import image, sysroot
from rxe_flush.paths import ROOT
from rxe_flush.vm import standing

from .harness import GuestTest, launcher, launcher_argv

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

    def test_on_some_nodes_with_no_rdma(self):
        result = launcher("run", "--nic", "rxe-flush,soft-roce", "--on", "1",
                          "--", "sh", "-c", "cat; ssh -n node0 hostname",
                          input=b"in ")
        self.assertEnded(result, 0, "no RoCE frame was sent")
        self.assertEqual(result.stdout, b"in node0\n")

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

    def test_forgotten_share_is_named(self):
        (self.folder / "t.sh").touch()
        self.assertEnded(launcher("run", *SOFT, "--", "./t.sh",
                                  cwd=self.folder), 127, "--share DIR")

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

    def test_failed_node_ends_the_run_and_each_knows_its_platform(self):
        result = launcher(
            "run", "--nodes", "2", "--pmem", self.folder, "--pmem-size", "32M",
            "--device-option", "node1:platform=eADR", "--fault",
            "delay = 1 \u00b5s,opcode=Flush_Response,seed=0x10,link_down=OFF",
            "--share", self.folder, "--timeout", "5m", "--", "sh", "-c", """
            cat /sys/bus/nd/devices/region0/persistence_domain
            [ $RXF_NODE = 1 ] || { touch up; exec rping -s; }
            until [ -e up ]; do sleep 0.1; done; exit 3""")
        self.assertEnded(result, 3, "stopping node0")
        self.assertEqual(sorted(result.stdout.splitlines()),
                         [b"[node0] memory_controller", b"[node1] cpu_cache"])

    def test_crash_test_names_a_forgotten_share(self):
        (self.folder / "t.sh").touch()
        result = launcher("crash-test", "--nodes", "1", "--workload", "./t.sh",
                          "--check", "true", cwd=self.folder)
        self.assertEnded(result, 3, "./t.sh is on the host")

    def test_the_device_refuses_bad_options_before_any_guest_boots(self):
        for option, value, message in (
                ("--device-option", "colour=red", "unknown property 'colour'"),
                ("--device-option", "help=on", "unknown property 'help'"),
                ("--device-option", "flsh=off", "did you mean flush?"),
                ("--device-option", "flush=maybe", "'on' or 'off'"),
                ("--device-option", "flush=on,id=x", "'on' or 'off'"),
                ("--device-option", "0:platform=adr", "platform is 'adr'"),
                ("--device-option", "min-timeout-ms=4000000", "at most"),
                ("--device-option", "power-fail=on", "power-fail: this"),
                ("--fault", "loss=1%", "unknown fault 'loss'; choose from "
                 "chance, corrupt, delay, drop, duplicate"),
                ("--fault", "seed=1,drop=5", "must be a chance"),
                ("--fault", "delay", "must be a time"),
                ("--fault", "link-down=on", "never become active")):
            with self.subTest(value):
                self.assertEnded(
                    launcher("run", "--pmem", self.folder, option, value, "--",
                             "true"), 2, f"rxe-flush: {option}: ", message)
                self.assertEqual(os.listdir(self.folder), [])


class Explanations(GuestTest):
    def explain(self, *command, shared=True):
        node, config = self.nodes[0], self.cluster.config
        status = node.run(command, check=False,
                          cwd=None if shared else "/root").status
        self.assertNotEqual(status, 0)
        return hints.explain(command, status, config.share if shared else None,
                             node.finds)

    def test_commands_that_do_not_start(self):
        folder = Path(self.enterContext(
            tempfile.TemporaryDirectory(dir=self.cluster.config.share)))
        here = f"./{folder.name}"
        elf = Path("/bin/true").read_bytes()
        for name, content in {
                "crlf": b"#!/bin/sh\r\n", "env": b"#!/usr/bin/env sh\r\n",
                "a b.sh": b"true\r\n", "bom": b"\xef\xbb\xbf#!/bin/sh\n",
                "ruby": b"#!/usr/bin/env ruby\n", "zsh": b"#! /bin/zsh -e\n",
                "musl": elf.replace(b"/ld-linux", b"/ld-other"),
                "arm": elf[:18] + b"\xb7" + elf[19:],
                "fine": b"#!/bin/sh\nexit 127\n"}.items():
            (folder / name).write_bytes(content)
            (folder / name).chmod(0o755)
        (folder / "text").touch()
        (folder / "link").symlink_to(ROOT / "rxe-flush")
        for cause, *command in (
                (r"-- sh -c 'ls \| wc'$", "ls | wc"),
                ("-- env 'A=b c' true$", "A=b c", "true"),
                ("-- sh -c 'cd /tmp'$", "cd", "/tmp"),
                ("no program 'absent'; --package", "absent"),
                ("no ./absent; its working directory", "./absent"),
                ("CRLF", f"{here}/crlf"), ("CRLF", f"{here}/env"),
                ("CRLF", "sh", "-c", f"true && {here}/crlf"),
                ("CRLF", "sh", f"{here}/a b.sh"),
                ("byte order mark", f"{here}/bom"),
                ("interpreter ruby,", f"{here}/ruby"),
                ("interpreter /bin/zsh,", f"/share/{here}/zsh"),
                ("interpreter .*ld-other", f"{here}/musl"),
                ("another CPU", f"{here}/arm"), ("chmod", f"{here}/text"),
                ("is a folder", here), ("is a link", f"{here}/link"),
                ("on the host", str(folder / "fine"))):
            with self.subTest(command):
                self.assertRegex(str(self.explain(*command)), cause)
        for command in ([f"{here}/fine"], ["/bin/sh", "-c", "exit 127"]):
            self.assertIsNone(self.explain(*command))
        with contextlib.chdir(folder):
            for command in (["./fine"], ["sh", "a b.sh"],
                            ["sh", "-c", "true;./fine"]):
                self.assertIn("only the folder that --share",
                              self.explain(*command, shared=False))
        bare = Path(shutil.copy(folder / "fine", folder.parent))
        self.addCleanup(bare.unlink)
        self.assertIn("write ./fine", self.explain("fine"))

    def test_description_has_idle_nodes_qps_and_counters(self):
        server, client = self.nodes
        self.serve(server, "rping -s")
        pinging = client.start("stdbuf -oL rping -c -a node0 -v")
        pinging.wait_for_output("ping data")
        pinging.signal(signal.SIGSTOP)
        qp, = (qp["qp"] for qp in client.get("qps") if qp["type"] == "RC")
        client.set("fault-fatal-qp", qp)
        text = standing.describe(client)
        self.assertRegex(text, rf"QP {qp:#x}: RC in ERR, to QP 0x\w+; \w")
        self.assertRegex(text, r"\btx_packets=[1-9]")
        self.assertNotIn("=0", text.partition("console:")[0])
        pinging.signal(signal.SIGKILL)
        pinging.wait(check=False)
        text = standing.describe(client)
        self.assertIn("its command has ended", text)
        self.assertNotIn("does not answer", text)


class NothingLeftBehind(LauncherTest):
    def end_with(self, number):
        process = self.start(
            "run", *SOFT, "--pcap", self.folder / "c", "--", "sh", "-c",
            "echo up; sleep 600", stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.read_until(process.stdout.fileno(), b"up")
        listing = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        children = [os.pidfd_open(int(p)) for p in listing.read_text().split()]
        self.assertEqual(len(children), 1)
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
