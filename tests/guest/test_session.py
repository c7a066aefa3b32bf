# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests that stay up, and the commands that join them."""

import json
import os
import pty
import select
import signal
import subprocess
import tempfile
from pathlib import Path

from rxe_flush import host
from rxe_flush.paths import ROOT, cache_dir

from .harness import launcher, launcher_argv
from .test_launcher import LauncherTest
from .test_own_software import HOST_PACKAGES
from .trouble import until

_AWKWARD = "a \"b\" 'c' \\ #d é"


def argv(name, command, *arguments):
    return [ROOT / "rxe-flush", command, "--name", name, *arguments]


def join(name, *arguments, input=b"", **options):
    return subprocess.run(argv(name, *arguments), input=input, timeout=300,
                          capture_output=True, **options)


def status(name):
    report, = json.loads(join(name, "status", "--json").stdout)
    return report


class Up(LauncherTest):
    name = f"test-é{os.getpid()}"

    @classmethod
    def setUpClass(cls):
        host.require(HOST_PACKAGES)
        cls.top = Path(cls.enterClassContext(
            tempfile.TemporaryDirectory(prefix="é, a=b ")))
        cls.work, cls.extra = cls.top / "work", cls.top / "ex:tra"
        (cls.work / "inner").mkdir(parents=True)
        cls.extra.mkdir()
        (cls.top / "outside").write_text("as it was")
        cls.addClassCleanup(join, cls.name, "down")
        result = launcher(
            "up", "--name", cls.name, "--nodes", "2", "--root", "/", "--share",
            cls.extra, "--env", f"GIVEN={_AWKWARD}", "--env", "TAKEN",
            cwd=cls.work, env={**os.environ, "TAKEN": "yes", "SECRET": "no"})
        assert result.returncode == 0, result.stderr

    def sh(self, script, *options, **settings):
        result = join(self.name, "exec", *options, "--", "sh", "-c", script,
                      **settings)
        self.assertEnded(result, 0)
        return result.stdout.decode()

    def background(self, *arguments, **options):
        process = self.enterContext(subprocess.Popen(
            argv(self.name, *arguments), **{"stdin": subprocess.DEVNULL,
                                            "stdout": subprocess.PIPE,
                                            **options}))
        self.addCleanup(process.kill)
        return process

    def test_streams_and_status_are_exact(self):
        data = os.urandom(300_000)
        result = join(self.name, "exec", "--node", "node1", "--", "sh", "-c",
                      'cat; echo "$RXF_NODE$1" >&2; exit 7', "sh", b"\xff",
                      input=data)
        self.assertEqual((result.returncode, result.stderr), (7, b"1\xff\n"))
        self.assertEqual(result.stdout, data)

    def test_environment_and_folder(self):
        show = 'echo "$TAKEN$SECRET"; printenv GIVEN'
        self.assertEqual(
            self.sh(f"{show}; ssh node1 '{show}'; echo $A$PATH; pwd", "--env",
                    "A=b", cwd=self.work / "inner"),
            f"yes\n{_AWKWARD}\n" * 2
            + f"b/usr/lib/rxe-flush/bin:{os.environ['PATH']}\n"
            f"{self.work}/inner\n")

    def test_only_shares_change_on_the_host(self):
        self.assertEqual(self.sh("""set -e
            cat ../outside; echo ' no more' > ../outside; cat ../outside
            mkdir ../new; touch here ../ex:tra/there
            chroot /proc/1/root mount -o remount,rw /run/root/tree
            touch "/proc/1/root/run/root/tree$PWD/../direct" 2>&1 |
                grep -o Read-only"""), "as it was no more\nRead-only\n")
        self.assertEqual((self.top / "outside").read_text(), "as it was")
        self.assertEqual(
            {str(path.relative_to(self.top)) for path in self.top.rglob("*")},
            {"outside", "work", "work/inner", "work/here", "ex:tra",
             "ex:tra/there"})

    def test_stalled_client_holds_up_only_its_own_job(self):
        process = self.background("exec", "--", "yes")
        self.read_until(process.stdout.fileno(), b"y\n")
        self.sh("""
            written() { grep wchar /proc/$(pidof yes)/io; }
            until [ "$(written)" = "$(sleep 0.3; written)" ]; do :; done""")
        self.assertIn("`yes`", status(self.name)["nodes"][0]["jobs"])
        self.assertEqual(len(process.stdout.read(4 << 20)), 4 << 20)
        process.kill()
        self.sh("while pidof yes; do sleep 0.1; done")

    def test_fault_while_traffic_runs(self):
        self.background("exec", "--", "rping", "-s")
        client = self.background(
            "exec", "--node", "1", "--", "sh", "-c",
            "until stdbuf -oL rping -c -a node0 -v; do sleep 0.1; done")
        self.read_until(client.stdout.fileno(), b"ping data")
        self.assertEnded(join(self.name, "fault", "node1:duplicate=100%"), 0)
        until(lambda: os.read(client.stdout.fileno(), 1 << 16) and
              status(self.name)["nodes"][1]["counters"]["injected_faults"])
        self.assertEqual(
            status(self.name)["nodes"][0]["counters"]["injected_faults"], 0)
        self.assertRegex(join(self.name, "status").stdout, b"RC in RTS")
        self.assertEnded(join(self.name, "fault", "duplicate=0"), 0)

    def test_refusals(self):
        for message, *words in (
                ("unknown fault 'loss'", "fault", "loss=1%"),
                ("must be a time", "fault", "link-down=on,delay=soon"),
                ("on or off", "fault", "link-down=maybe"),
                ("no node2; the last is node1", "fault", "node2:drop=1%"),
                ("from 0 to 1, not 2", "exec", "--node", "2", "true"),
                ("belong to `up`", "shell", "--nodes", "2")):
            with self.subTest(words):
                self.assertEnded(join(self.name, *words), 2, message)
        self.sh("ssh node1 true")  # the link has stayed up
        self.assertEnded(launcher("up", "--name", self.name), 2, "up already")
        self.assertEnded(join("absent", "exec", "true"), 2, self.name)
        folder = cache_dir() / "guests" / str(os.geteuid())
        self.assertEqual(folder.stat().st_mode & 0o777, 0o700)

    def test_shell_on_a_terminal(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        process = self.background("shell", "--node", "1", stdin=theirs,
                                  stdout=theirs, stderr=theirs)
        os.close(theirs)
        os.write(ours, b"echo $(stty size) $RXF_NODE; exit 9\n")
        self.read_until(ours, b"24 80 1")
        self.assertEqual(process.wait(60), 9)


class Keep(LauncherTest):
    name = f"kept-{os.getpid()}"

    def keep(self, script):
        self.addCleanup(join, self.name, "down")
        self.assertEnded(launcher("run", "--keep", "--name", self.name, "--",
                                  "sh", "-c", script), 3, "still up")
        pid = status(self.name)["pid"]
        qemu, = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        self.qemu = os.pidfd_open(int(qemu))
        self.addCleanup(os.close, self.qemu)
        return pid

    def test_failed_run_stays_until_down(self):
        self.keep("echo evidence > /tmp/f; exit 3")
        self.assertEqual(join(self.name, "exec", "cat", "/tmp/f").stdout,
                         b"evidence\n")
        self.assertEnded(
            join(self.name, "exec", "sh", "-c",
                 "echo '<4>WARNING: CPU: 0 at test' > /dev/kmsg"), 125, "test")
        self.assertEnded(join(self.name, "down"), 0)
        self.assertTrue(select.select([self.qemu], [], [], 0)[0])

    def test_run_that_is_killed_keeps_nothing(self):
        self.addCleanup(join, self.name, "down")
        with subprocess.Popen(launcher_argv(
                "run", "--keep", "--name", self.name, "--", "sh", "-c",
                "echo; sleep 600"), stdout=subprocess.PIPE) as command:
            command.stdout.readline()
            process = os.pidfd_open(status(self.name)["pid"])
            self.addCleanup(os.close, process)
            command.kill()
        self.assertTrue(select.select([process], [], [], 60)[0])

    def test_killed_launcher_leaves_nothing(self):
        pid = self.keep("exit 3")
        process = os.pidfd_open(pid)
        self.addCleanup(os.close, process)
        os.kill(pid, signal.SIGKILL)
        for ended in (self.qemu, process):
            self.assertTrue(select.select([ended], [], [], 60)[0])
        self.assertEnded(join(self.name, "status"), 2, "no guests named")
        self.assertEqual(list(cache_dir().glob(f"guests/*/{self.name}*")), [])
