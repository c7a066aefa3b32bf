# SPDX-License-Identifier: GPL-2.0-or-later
"""Files of limits and of suppressions, and the wording of findings."""

import json
import re
import tempfile
import unittest
from pathlib import Path
from types import SimpleNamespace

from rxe_flush import limits
from rxe_flush.errors import UsageError
from rxe_flush.paths import ROOT
from rxe_flush.sanitize import findings, suppressions, symbols
from rxe_flush.vm.config import Config

DEVINFO = """\
hca_id:\tirdma0
\ttransport:\t\t\tInfiniBand (0)
\tmax_mr_size:\t\t\t0x200000000000
\tdevice_cap_flags:\t\t0x01221000
\t\t\t\t\tRC_RNR_NAK_GEN
\tmax_sge:\t\t\t6
\tatomic_cap:\t\t\tATOMIC_NONE (0)
\t\tport:\t1
\t\t\tmax_msg_sz:\t\t0x7fffffff
"""


class FileTest(unittest.TestCase):
    def file(self, content):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        path = Path(folder, "my café, 2.txt")
        path.write_bytes(content.encode() if isinstance(content, str)
                         else content)
        return path


class Limits(FileTest):
    def test_names_as_people_spell_them(self):
        for name in ("ConnectX-6", "connectx6", "CONNECTX 6"):
            self.assertEqual(limits.named(name)["max_qp_rd_atom"], 16)
        self.assertEqual(limits.named("bnxt-re")["max_qp_wr"], 4351)
        with self.assertRaisesRegex(UsageError, "neither a file nor.*e810"):
            limits.named("e811")

    def test_portable_is_the_least_of_all(self):
        portable = limits.named("portable")
        self.assertEqual(
            [portable[name] for name in ("max_qp_wr", "max_recv_sge",
                                         "max_qp_rd_atom", "max_msg_sz")],
            [4351, 1, 8, 1 << 30])

    def test_the_device_has_the_same_names(self):
        source = (ROOT / "hw/rdma/roce/verbs/limits.c").read_text()
        self.assertEqual(re.findall(r'\] = \{ "(\w+)"', source),
                         limits.NUMBERS + limits.FEATURES)

    def test_a_typed_file(self):
        path = self.file("\ufeff# ours\r\nMax-QP-WR: 8,127 # yes\r\n\r\n"
                         "max_msg_sz\t1 GiB\r\nmax_sge=0x4\r\nuc = No")
        self.assertEqual(limits.named(str(path)), {
            "max_qp_wr": 8127, "max_msg_sz": 1 << 30, "max_sge": 4,
            "max_recv_sge": 4, "uc": 0})

    def test_ibv_devinfo(self):
        self.assertEqual(limits.read(self.file(DEVINFO)), {
            "max_mr_size": 1 << 45, "max_sge": 6, "max_recv_sge": 6,
            "atomic_cap": 0, "max_msg_sz": (1 << 31) - 1, "flush": 0,
            "atomic_write": 0})

    def test_mistakes_are_named(self):
        for content, message in (
                ("\nmax_sg = 3", "line 2: 'max_sg' is not a limit"),
                ("max_sge = 1.024", "'1.024' is not a whole number"),
                ("max_sge = 4,5", "'4,5' is not a whole number"),
                ("max_sge", "'' is not a whole number"),
                ("uc = maybe", "neither yes nor no"),
                ("max_sge=3\nmax_sge=4", "given twice, as 3 and as 4"),
                ("# nothing", "has no limits"),
                ("hca_id: a\nfw_ver: 1", "needs -v"),
                (DEVINFO * 2, "describes 2 devices"),
                ("uc=no".encode("utf-16"), "not text in UTF-8"),
                (bytes(2 << 20), "longer than 1 MiB")):
            with self.subTest(message), self.assertRaisesRegex(UsageError,
                                                               message):
                limits.read(self.file(content))


class Suppressions(FileTest):
    def test_the_device_and_the_manual_have_the_same_rules(self):
        source = (ROOT / "hw/rdma/sanitize/finding.c").read_text()
        manual = (ROOT / "docs/sanitizer.md").read_text()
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

    def test_addr2line(self):
        known = symbols.parse("/p", (
            "0x0000000000000010\ninner\n/a b.h:7\n"
            "outer\n/a.c:9 (discriminator 2)\n"
            "0x0000000000000020\nmain\n??:?\n"
            "0x0000000000000030\n??\n??:0\n"))
        self.assertEqual(
            [str(frame) for frames in known.values() for frame in frames],
            ["inner /a b.h:7", "outer /a.c:9", "main /p+0x20", "/p+0x30"])
