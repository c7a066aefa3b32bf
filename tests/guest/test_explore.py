# SPDX-License-Identifier: GPL-2.0-or-later
"""`explore`, and the pytest plugin's exploring."""

import subprocess
from xml.etree import ElementTree

from rxe_flush import host

from .harness import launcher
from .seed_support import SeedTest, digest_of, repeat_command

_CHANGES = """
set -e
[ "$(echo *; cat */file; stat -c %a kept/file)" = "inner kept
old
old
644" ]
ln inner/file link; echo new >> link; rm link; [ $(wc -l < /inner/file) = 2 ]
echo new >> kept/file; chmod 600 kept/file; mkdir -p new/deep; chmod 0 new
[ $(($(od -N1 -An -tu1 /dev/urandom) % 2)) = 0 ] || { mv kept moved
    ln -s "$0" kept; }
"""

_TEST = """
import pytest

@pytest.fixture
def marked(cluster):
    cluster[0].run("mkdir /once")
    return cluster

@pytest.mark.rxe_flush_explore(runs=8)
@pytest.mark.rxe_flush(root=None, share="share", rails=2)
@pytest.mark.parametrize("twin", ["right", "wrong"])
def test_race(marked, twin):
    marked[0].run(["./races", twin, "tracked_after_post"])
"""


class Explore(SeedTest):
    def explore(self, status, *arguments):
        result = launcher("explore", *arguments)
        self.assertEnded(result, status)
        return result.stdout.decode()

    def test_race_is_shrunk_and_its_command_repeats_it(self):
        junit = self.folder / "junit.xml"
        report = self.explore(1, *self.install_races(), "--junit", junit, "--",
                              "./races", "wrong", "pd_freed_first")
        self.assertRegex(report, r"it needs this disturbance:\n +at .* a "
                         "thread is preempted")
        self.assertIn("the last events of the QPs", report)
        failure, = ElementTree.parse(junit).iter("failure")
        self.assertIn(failure.text, report)
        again = subprocess.run(repeat_command(report), capture_output=True,
                               text=True)
        self.assertEqual(again.returncode, 1)
        self.assertEqual(digest_of(again.stderr), digest_of(report))

    def test_right_twin_passes(self):
        report = self.explore(0, *self.install_races(), "--runs", "20", "--",
                              "./races", "right", "pd_freed_first")
        self.assertEqual(report, "seeds: 20 passed, 0 failed\n")

    def test_hang_is_a_failure(self):
        report = self.explore(1, *self.install_races(), "--timeout", "5", "--",
                              "./races", "wrong", "poll_then_arm")
        self.assertIn("FAILURE: it was still running after 5 s", report)
        self.assertIn("--timeout", repeat_command(report))

    def test_status_of_a_timeout_is_no_hang(self):
        report = self.explore(1, "--", "timeout", "2", "sleep", "5")
        self.assertNotIn("--timeout", repeat_command(report))

    def test_kernel_warning_is_a_failure(self):
        report = self.explore(1, "--", "sh", "-c",
                              "echo '<2>WARNING: planted' > /dev/kmsg")
        self.assertIn("FAILURE: node0's kernel reported a problem", report)
        self.assertIn("it needs no disturbance", report)

    def test_failure_is_reported_if_its_trace_cannot_be_written(self):
        report = self.explore(1, "--trace", "/proc/trace.json", "--", "false")
        self.assertIn("FAILURE: node0's command exited with status 1", report)

    def test_share_within_another_that_lacks_its_folder(self):
        (inner := self.folder / "inner").mkdir()
        (inner / "file").touch()
        self.explore(0, "--share", self.share, "--share",
                     f"{inner}:/share/a/b", "--runs", "1", "--jobs", "1", "--",
                     "cat", "a/b/file")

    def test_missing_command_is_inconclusive(self):
        self.explore(3, "--", "no-such-program")

    def test_time_ends_a_first_run_that_spins(self):
        result = launcher("explore", "--time", "1s", "--jobs", "1", "--", "sh",
                          "-c", "while :; do :; done")
        self.assertEnded(result, 3, "--time is over, but the first run is at")

    def test_each_run_gets_the_share_as_it_was(self):
        outside = self.folder / "outside"
        folders = self.share / "inner", self.share / "kept", outside
        for folder in folders:
            folder.mkdir()
            (folder / "file").write_text("old\n")
            (folder / "file").chmod(0o644)
        self.explore(0, "--share", self.share, "--share",
                     f"{self.share}/inner:/inner", "--runs", "8", "--", "sh",
                     "-c", _CHANGES, outside)
        self.assertEqual(sorted(self.share.iterdir()), [*folders[:2]])
        for folder in folders:
            self.assertEqual((folder / "file").read_text(), "old\n")

    def test_pytest_marker(self):
        host.require(["python3-pytest"])
        self.install_races()
        report = self.pytest(_TEST)
        self.assertIn(" 1 failed, 1 passed in ", report)
        self.assertRegex(report, r"it needs th.*\n +at .* on node0, ")
        self.assertIn("rxe_flush.pytest_plugin", repeat_command(report))
        self.assertIn(" 1 failed in ",
                      self.pytest(_TEST, *repeat_command(report)[1:]))
