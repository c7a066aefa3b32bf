# SPDX-License-Identifier: GPL-2.0-or-later
"""Failures whose cause the launcher has to name."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from rxe_flush import api, cache
from rxe_flush.paths import ROOT

from .harness import GuestTest, launcher, launcher_argv
from .test_launcher import LauncherTest
from .test_session import join
from .trouble import until

_TCG = ("--accel", "tcg")
_AVX512 = "wide died of SIGILL at an AVX-512 instruction"
_PROGRAM = """
int main(int argc, char **argv)
{
    if (argc > 1) {
        __builtin_trap();
    }
    asm("vpxord %zmm0, %zmm0, %zmm0");
}
"""
_STORE = ("dd if=/dev/zero of=/trial/f count=1 status=none; "
          "python3 -c \"import mmap, os; mmap.mmap(os.open('/dev/dax0.0', "
          "os.O_RDWR), 2 << 20)[:4096] = b'x' * 4096\"")


class IllegalInstruction(LauncherTest):
    def setUp(self):
        super().setUp()
        subprocess.run(["gcc", "-xc", "-", "-o", self.folder / "wide"],
                       input=_PROGRAM, text=True, check=True)
        self.options = (*_TCG, "--share", str(self.folder))

    def test_run_names_it_on_any_node(self):
        self.assertEnded(launcher(
            "run", *self.options, "--nodes", "2", "--on", "0", "--", "sh",
            "-c", "ssh node1 /share/wide || exit 8"), 8, _AVX512)

    def test_exec_tells_it_from_a_trap(self):
        name = f"illegal-{os.getpid()}"
        self.addCleanup(join, name, "down")
        self.assertEnded(launcher("up", "--name", name, *self.options), 0)
        self.assertEnded(join(name, "exec", "--", "./wide"), 132, _AVX512)
        trapped = join(name, "exec", "--", "./wide", "trap")
        self.assertEnded(trapped, 132, "at a trap")
        self.assertNotIn(b"AVX-512", trapped.stderr)

    def test_api(self):
        with (api.cluster(options=self.options) as (node,),
              self.assertRaisesRegex(api.CommandFailed, _AVX512)):
            node.run(["./wide"])

    def test_crash_test(self):
        self.assertEnded(launcher(
            "crash-test", *self.options, "--nodes", "1", "--workload",
            "exec ./wide", "--check", "true"), 3, _AVX512)


class NoTimeout(GuestTest):
    def test_description_names_it(self):
        server, client = self.nodes
        command = "ib_write_lat -d $RXF_DEV -x $RXF_GID --qp-timeout=0"
        self.serve(server, command)
        self.addCleanup(client.clear_faults)
        client.fault(drop="100%")
        client.start(f"{command} node0")
        until(lambda: "its timeout is 0" in self.cluster.describe())


class FullDisk(LauncherTest):
    """Each launcher has a small tmpfs of its own, at `disk`."""

    def setUp(self):
        super().setUp()
        self.disk = self.folder / "disk"
        self.disk.mkdir()
        # Whatever has to be built or saved is, before the disk is small.
        self.assertEnded(launcher("run", *_TCG, "--", "true"), 0)

    def start_on(self, size, command, *arguments, first=":", **options):
        """`first` is for the shell, once the disk is there."""
        process = self.enterContext(subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh", "-ec",
             f'mount -t tmpfs -o size={size} tmpfs "$0"; {first}; exec "$@"',
             self.disk, *launcher_argv(command, *_TCG, *arguments)],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.PIPE, cwd=self.folder, **options))
        self.addCleanup(process.kill)
        return process

    def fill(self, process):
        disk = Path(f"/proc/{process.pid}/root{self.disk}")
        with (contextlib.suppress(OSError),
              (disk / "filler").open("wb", buffering=0) as filler):
            os.posix_fallocate(filler.fileno(), 0,
                               max(shutil.disk_usage(disk).free // 2, 1))
            filler.seek(0, os.SEEK_END)
            while True:
                filler.write(bytes(1 << 20))

    def assertNamed(self, process, pattern):
        stderr = process.communicate(timeout=300)[1].decode()
        self.assertEqual(process.returncode, 125, stderr)
        self.assertRegex(stderr, f"{re.escape(str(self.disk))}/{pattern}.*"
                         "No space left on device")
        self.assertNotRegex(stderr, "Traceback|Exception")

    def test_pmem(self):
        self.assertNamed(self.start_on("1M", "run", "--pmem", self.disk, "--",
                                       "true"), "node0.pmem")

    def test_capture(self):
        self.assertNamed(self.start_on(
            "64k", "run", "--nodes", "2", "--on", "0", "--pcap",
            self.disk / "out", "--", "ping", "-fc100", "-s4000", "node1"),
            "out")

    def test_reports_and_output(self):
        full = "cat /dev/zero > disk/filler 2> /dev/null || true"
        file = self.disk / "file"
        for first, *arguments in (
                (full, "run", "--sanitize", "--findings", file, "--", "true"),
                (f"{full}; exec > disk/file", "run", "--", "echo"),
                (full, "crash-test", "--nodes", "1", "--junit", file,
                 "--workload", "true", "--check", "true")):
            with self.subTest(arguments):
                self.assertNamed(self.start_on("64k", *arguments, first=first),
                                 "file")
        with open("/dev/full", "wb") as output:
            result = subprocess.run([ROOT / "rxe-flush", "status", "--json"],
                                    stdout=output, stderr=subprocess.PIPE)
        self.assertEnded(result, 125, "No space left")

    def test_console_that_may_have_lost_a_warning_is_no_pass(self):
        self.disk = cache.area("runs")
        run = self.start_on("1M", "run", "--share", self.folder, "--", "sh",
                            "-c", "echo up; until [ -e go ]; do :; done")
        self.read_until(run.stdout.fileno(), b"up")
        self.fill(run)
        (self.folder / "go").touch()
        self.assertNamed(run, "run-.*console.log")

    def test_saved_boot(self):
        (self.folder / "links").mkdir()
        for artifact in cache.area("store").iterdir():
            if not artifact.name.startswith("boot-"):
                (self.folder / "links" / artifact.name).symlink_to(artifact)
        self.assertNamed(self.start_on(
            "16M", "run", "--", "true",
            first="touch disk/rxe-flush-cache; cp -a links disk/store",
            env={**os.environ, "RXE_FLUSH_CACHE": str(self.disk)}),
            "store/boot-")

    def test_crash_test_blames_neither_workload_nor_check(self):
        self.disk = cache.area("runs")
        options = ("crash-test", "--nodes", "1", "--pmem-size", "32M",
                   "--workload", _STORE, "--check", "[ -s /trial/f ]")
        self.assertNamed(self.start_on("48M", *options), "run-")
        search = self.start_on("1G", *options, "--seeds", "100")
        self.read_until(search.stderr.fileno(), b"crash point 1 ")
        self.fill(search)
        self.assertNamed(search, "run-")
