# SPDX-License-Identifier: GPL-2.0-or-later
"""Running the launcher with seeds, and reading what it says of them."""

import os
import re
import shlex
import shutil
import subprocess
import sys

from rxe_flush.build import image, sysroot
from rxe_flush.paths import ROOT

from . import races
from .harness import launcher
from .test_launcher import LauncherTest

PINGPONG = """
if [ $RXF_NODE = 0 ]; then ibv_rc_pingpong -g $RXF_GID -n 50; else
until ibv_rc_pingpong -g $RXF_GID -n 50 node0; do sleep 1; done; fi
date +%N; od -N8 -An -tx8 /dev/urandom; echo $$ > node$RXF_NODE
ls -i; cat node*
"""

FAILOVER_TEST = """
import pytest

@pytest.mark.rxe_flush(root=None)
def test_failover(cluster):
    server, client = cluster
    for round in range(2):
        job = server.serve("rping -s")
        pinging = client.start("exec rping -c -a node0")
        cluster.sleep(0.02)
        cluster.partition(server, client)
        print(pinging.wait(check=False).stderr, cluster.time())
        server.kill()
        cluster.heal()
        server.boot()
        print(server.run("date +%N; od -N8 -tx8 /dev/urandom").stdout)
        assert not job.running
"""


def on_one_core():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])


def digest_of(text):
    return re.search(r"gave the digest (\w{16})", text)[1]


def repeat_command(report):
    """Return the words of the command that a report ends with."""
    line = re.search(r"to repeat it:\n +(.*)", report)[1]
    return shlex.split(line.removesuffix(" < /dev/null"))


class SeedTest(LauncherTest):
    def setUp(self):
        super().setUp()
        self.share = self.folder / "share"
        self.share.mkdir()

    def install_races(self):
        """Return the options with which `./races` runs."""
        shutil.copy(sysroot.program(
            image.base(), "races",
            [ROOT / path for path in (*races.SOURCES, *races.HEADERS)],
            ["-libverbs", "-lrdmacm"]), self.share)
        return "--share", self.share, "--nodes", "2", "--rails", "2"

    def everything(self, *arguments, status=0, **options):
        """Return all that a run in an empty share prints and writes."""
        files = [self.folder / name for name in ("pcap", "trace.json")]
        for path in self.share.iterdir():
            path.unlink()
        result = launcher("run", "--share", self.share, "--pcap", files[0],
                          "--trace", files[1], *arguments, cwd=self.folder,
                          **options)
        self.assertEnded(result, status)
        # The first run may have had to build something.
        said = re.sub(rb"(?m)^rxe-flush: (?!seed|this).*\n", b"",
                      result.stderr)
        return (result.stdout, said, *(path.read_bytes() for path in files))

    def pytest(self, source, *arguments, **options):
        (self.folder / "test_it.py").write_text(source)
        return subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider",
             "-p", "rxe_flush.pytest_plugin", *arguments], cwd=self.folder,
            text=True, env={**os.environ, "PYTHONPATH": str(ROOT / "scripts")},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=900,
            **options).stdout

    def failover(self, **options):
        """Return what a test prints that partitions and reboots."""
        output = self.pytest(FAILOVER_TEST, "-s", "--rxe-flush-seed=5",
                             "--rxe-flush-disturb=all", **options)
        self.assertIn(" 1 passed in ", output)
        self.assertNotIn("not a repeat", output)
        return digest_of(output), re.findall(r"\d{6,}|\b\w{16}\b", output)
