# SPDX-License-Identifier: GPL-2.0-or-later
"""Files of limits and of suppressions, and the wording of findings."""

import json
import re
import tempfile
import unittest
from pathlib import Path
from types import SimpleNamespace

from rxe_flush.errors import UsageError
from rxe_flush.paths import ROOT
from rxe_flush.sanitize import findings, suppressions, symbols
from rxe_flush.vm.config import Config, DeviceOption


class FileTest(unittest.TestCase):
    def file(self, content):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        path = Path(folder, "my café, 2.txt")
        path.write_bytes(content.encode() if isinstance(content, str)
                         else content)
        return path


class Suppressions(FileTest):
    def test_the_device_and_the_manual_have_the_same_rules(self):
        source = (ROOT / "hw/rdma/sanitize/finding.c").read_text()
        manual = (ROOT / "docs/sanitizer-reference.md").read_text()
        for names in (re.findall(r'\] = \{ "([\w-]+)"', source),
                      re.findall(r"(?m)^### `([\w-]+)`", manual)):
            self.assertEqual(tuple(names), suppressions.RULES)

    def test_what_a_line_covers(self):
        names = ["server", "Ring::operator[](int)", "/src/ring.cc:40"]
        for line, covers in (
                ("stale-key", True), ("Stale_Key : server", True),
                ("*:ring.cc:40", True), ("stale-key:Ring::operator[]*", True),
                ("stale-key:serve", False), ("cq-overrun:*", False)):
            with self.subTest(line):
                it, = suppressions.read(self.file(f"# known\n{line}\n"))
                self.assertEqual(it.covers("stale-key", names), covers)

    def test_mistakes_are_named(self):
        for line, message in (("stalekey:x", "such as stale-key"),
                              ("main", "write RULE:PATTERN"),
                              ("stale-key:", "the pattern is empty")):
            with self.assertRaisesRegex(UsageError, f"line 1: .*{message}"):
                suppressions.read(self.file(line))


class Reports(FileTest):
    def raw(self, rule="stale-key", **fields):
        return {"rule": rule, "severity": "error", "message": "it is stale",
                "fix": "Mend it.", "count": 1, **fields}

    def test_boots_are_folded_and_suppressions_keep_the_status(self):
        raws = [self.raw(process="a\x1b", count=2), self.raw(process="a\x1b"),
                self.raw(process="known"),
                self.raw("unflushed-pmem", severity="note")]
        node = SimpleNamespace(name="node1", findings=lambda: raws)
        report = self.file("")
        found = findings.Findings(Config(
            suppressions=(self.file("*:known"),), findings=report), [node])
        first, note = found.take(node)
        self.assertEqual(str(first).splitlines()[0],
                         "sanitizer: error: stale-key on node1, in a?")
        self.assertEqual([(it["count"], it["suppressed"])
                          for it in json.loads(report.read_text())],
                         [(3, False), (1, True), (1, False)])
        self.assertRegex(findings.summary(found.all()),
                         "1 error, 1 note, 1 suppressed\n.*, 3 times")
        self.assertEqual(findings.status(found.all()), 66)
        self.assertEqual(findings.status(found.all()[1:]), 0)

        self.assertEqual(found.take(node), [])
        raws[0]["count"] += 1
        self.assertEqual(found.take(node), [first])

    def test_the_order_does_not_depend_on_when_they_are_asked(self):
        raws = [[], [self.raw()]]
        found = findings.Findings(Config(), [
            SimpleNamespace(name=f"node{k}", findings=raws[k].copy)
            for k in range(2)])
        found.all()
        raws[0].append(self.raw())
        self.assertEqual([it.node for it in found.all()], ["node0", "node1"])

    def test_a_gap_is_never_no_findings(self):
        raws = [self.raw("unchecked", severity="note", process="a", message=it)
                for it in ("one reason", "another")]
        node = SimpleNamespace(name="node0", findings=lambda: raws)
        found = findings.Findings(Config(), [node]).all()
        self.assertEqual(findings.summary(found).splitlines(), [
            "sanitizer: no errors, but not all was checked",
            "    unchecked on node0, in a: one reason",
            "    unchecked on node0, in a: another"])
        self.assertEqual(findings.status(found), 0)
        self.assertEqual(findings.summary([]), "sanitizer: no findings")

    def test_a_gap_says_where(self):
        gap = findings.Finding(
            "unchecked", "note", "why", "", "node0", opcode="SEND",
            stack=[symbols.Frame("/p", 1, name, "p.c", line)
                   for line, name in enumerate(("send", "ask", "main"), 1)])
        self.assertEqual(findings.summary([gap]).splitlines()[1:], [
            "    unchecked on node0: why", "      posted at send p.c:1",
            "      called by ask p.c:2"])

    def test_soft_roce_is_unchecked(self):
        config = Config(nics=("rxe-flush", "soft-roce"),
                        device_options=(DeviceOption("sanitize", "on"),))
        nodes = [SimpleNamespace(name=f"node{k}", index=k, findings=list)
                 for k in range(2)]
        gap, = findings.Findings(config, nodes).all()
        self.assertEqual((gap.rule, gap.node), ("unchecked", "node1"))

    def test_the_cxx_library_is_folded(self):
        stack = [symbols.Frame("/p", 1, *it) for it in (
            ("Pair::send(std::vector<int> const&)", "/pair.cc", 1),
            ("operator()", "/usr/include/c++/14/bits/std_function.h", 2),
            ("void std::__invoke_impl<void, F&>(std::__invoke_other, F&)",),
            ("std::function<void ()>::operator()() const",),
            ("std::string name<int>(int)",))]
        self.assertEqual(symbols.lines(stack), [
            "  #0 Pair::send(std::vector<int> const&) /pair.cc:1",
            "  #1 (3 in the C++ library)",
            "  #4 std::string name<int>(int) /p+0x1"])

    def test_addr2line(self):
        known = symbols.parse("/p", (
            "0x0000000000000010\ninner\n/a b.h:7\n"
            "outer\n/a.c:9 (discriminator 2)\n"
            "0x0000000000000020\nmain\n??:?\n"
            "0x0000000000000030\n??\n??:0\n"))
        self.assertEqual(
            [str(frame) for frames in known.values() for frame in frames],
            ["inner /a b.h:7", "outer /a.c:9", "main /p+0x20", "/p+0x30"])
