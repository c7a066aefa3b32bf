# SPDX-License-Identifier: GPL-2.0-or-later
"""`rxe-flush trace`, on a trace that a run has written."""

import re
import tempfile
import unittest
from pathlib import Path

from rxe_flush.commands.trace import KINDS
from rxe_flush.paths import ROOT
from rxe_flush.sanitize.symbols import Frame
from rxe_flush.vm import timeline
from rxe_flush_dev import traces

from .support import LauncherTest, launcher

# Its format is released, so it must keep being read.
_TRACE = Path(__file__).with_name("trace-v1.json")


class Printing(unittest.TestCase):
    def names(self, *filters):
        result = launcher("trace", _TRACE, *filters)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return [line[35:57].strip() for line in result.stdout.splitlines()]

    def test_a_line(self):
        self.assertEqual(
            launcher("trace", _TRACE, "--kind", "drop").stdout,
            "    708096.615  node0    0x9a1a00  drop packet            "
            'why="an earlier one is missing"\n')

    def test_filters(self):
        self.assertEqual(len(self.names()),
                         _TRACE.read_text().count('"ph":"X"'))
        for filters, names in (
                ("--kind faults,drop", ["inject drop", "drop packet"]),
                ("--kind fault --kind drop --node node1", ["inject drop"]),
                ("--thread 153 --last 2", ["post FLUSH", "poll FLUSH"]),
                ("--qp 10164736 --kind state", []),
                ("--qp 10159616 --kind state", ["enter ERR"]),
                ("--qp 0x9A1A00 --kind fault", ["inject drop"]),
                ("--wr-id 0 --kind completion,event", ["complete FLUSH"]),
                ("--wr-id 1", []),
                ("--from 708.0956ms --to 708096.615",
                 ["rx ATOMIC WRITE", "drop packet"]),
                ("--failure --last 2", ["poll FLUSH", "enter ERR"])):
            self.assertEqual(self.names(*filters.split()), names, filters)

    def test_other_files(self):
        whole = _TRACE.read_bytes()
        for content, message in (
                (b"", "it is not a trace"), (b"{}", "it is not a trace"),
                (whole[:3000], "it has been cut short"),
                (whole.replace(b'"args":', b"\0" * 9999)[:-3], "cut short")):
            with tempfile.NamedTemporaryFile() as file:
                Path(file.name).write_bytes(content)
                result = launcher("trace", file.name)
            self.assertEqual(result.returncode, 125, result.stderr)
            self.assertIn(message, result.stderr)

    def test_manual_has_every_kind(self):
        self.assertEqual(set(KINDS), set(re.findall(
            r"(?m)^\| `(\w+)` \| .* \| .* \|$",
            (ROOT / "docs/tracing.md").read_text())))

    def test_picture_is_of_this_trace(self):
        self.assertEqual((ROOT / "docs/trace.svg").read_text().splitlines(),
                         list(traces.draw(*traces.read(_TRACE))))


class Options(LauncherTest):
    def test_of_a_run(self):
        self.assertRunRefused("--trace: ", "--trace", "none/trace.json")
        self.assertRunRefused("is a folder", "--trace", ".")
        self.assertRunRefused("another option writes", "--trace", "a",
                              "--pcap", "a")
        self.assertRunRefused("--trace-size", "--trace-size", "1M")
        self.assertRunRefused("--trace-size", "--trace-size", "5G")

    def test_of_the_command(self):
        for message, *options in (
                ("unknown kind 'posting'", "--kind", "posting"),
                ("not a number", "--qp", "abc"),
                ("not a time", "--from", "1h"),
                ("--last", "--last", "0")):
            self.assertRefused(message, "trace", _TRACE, *options)


class Source(unittest.TestCase):
    def test_only_the_users_lines(self):
        self.assertEqual(timeline.source([
            Frame("/lib/libc.so.6", 1),
            Frame("/app", 2, "memcpy", "/usr/include/string.h", 9),
            Frame("/app", 2, "put.part.0", "/src/log.c", 12),
            Frame("/app", 2, "put", "/src/log.c", 10),
            Frame("/app", 3, "main", "/src/main.c", 5)]),
            "log.c:12 from main.c:5")

    def test_with_no_debug_information(self):
        self.assertEqual(
            timeline.source([Frame("/bin/app", 0x10), Frame("/bin/app", 0x20),
                             Frame("/lib/libc.so.6", 1)]),
            "app+0x10 from app+0x20")
