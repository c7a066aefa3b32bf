# SPDX-License-Identifier: GPL-2.0-or-later
"""--sanitize and --limits. tests/sanitized has other people's software."""

import json
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from rxe_flush import arguments
from rxe_flush.paths import ROOT
from rxe_flush.vm.config import RXE_FLUSH, DeviceOption

from . import verbs
from .harness import guests, launcher
from .stock import StockTest

SOURCES = ("mistakes", "reported")
TWINS = dict(re.findall(r'(?m)^TWINS\((\w+), "(.*)"\)', "".join(
    (ROOT / verbs.FOLDER / f"{name}.c").read_text() for name in SOURCES)))


class Rules(StockTest):
    config = guests(RXE_FLUSH, RXE_FLUSH, device_options=(
        DeviceOption("sanitize", "on"),
        *arguments.nic_limits("node1:portable")))

    def cases(self, node, *names, wrong=False, **options):
        program = self.program(
            *(verbs.FOLDER / f"{name}.c"
              for name in ("cases", "lib", *SOURCES)),
            flags=("-g", "-O0", "-libverbs"))
        return node.run([program, *names], env={"WRONG": "1"} if wrong else {},
                        **options)

    def test_right_programs_pass_and_wrong_ones_are_caught(self):
        node, findings = self.nodes[0], self.cluster.findings
        self.cases(node, *TWINS, user="user")
        self.assertEqual(list(map(str, findings.take(node))), [])

        self.cases(node, *TWINS, user="user", wrong=True)
        found = findings.take(node)
        self.assertEqual(
            {(it.process, it.rule) for it in found},
            {(name[:15], rule) for name, rule in TWINS.items() if rule})
        for it in found:
            if it.opcode and it.fails:
                self.assertRegex(str(it), rf"#\d {it.process}\w*_twin "
                                 r"\S*/(mistakes|reported)\.c:\d+")
        first = found[0]
        self.assertEqual((first.opcode, first.wr_id, first.address % 4096),
                         ("WRITE", 77, 5000 % 4096))

    def test_stock_tools_are_clean(self):
        self.rping(self.server, self.client)
        self.pingpong("rc", "--events --new_send")
        self.perftest("ib_send_bw", 65536)
        self.assertEqual([str(it) for node in self.nodes
                          for it in self.cluster.findings.take(node)
                          if it.fails], [])

    def test_limits(self):
        plain, portable = self.nodes
        self.cases(portable, "portable_limits", "quiver")
        portable.run([self.program(*(verbs.FOLDER / f"{name}.c" for name in (
            "completions", "cases", "lib"))), "newer_verbs_are_refused"])
        self.cases(plain, "quiver", wrong=True)
        refused = self.cases(portable, "quiver", wrong=True, check=False)
        self.assertRegex(refused.stdout, r"ibv_modify_qp.* is 22, not 0")


class Example(unittest.TestCase):
    def test_report_status_and_log(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(ROOT / "examples/sanitize", folder, dirs_exist_ok=True)
        result = launcher(
            "run", "--sanitize", "--findings", folder / "found.json",
            "--shuffle", "1", "--limits", "E810", "--share", folder, "--",
            "sh", "-c", "make -sB && ./count fixed && ./count > /dev/null && "
            "! ibv_rc_pingpong --rx-depth 9000")
        report = result.stderr.decode()
        self.assertEqual(result.returncode, 66, report)
        self.assertIn(b"message 0\nmessage 1\nmessage 2\n", result.stdout)
        source = (folder / "count.c").read_text().splitlines()
        line = int(re.search(r"#\d send_all /share/count.c:(\d+)", report)[1])
        self.assertIn("ibv_post_send", source[line - 1])
        self.assertIn("9000 is more than the limit max_qp_wr, which is 4063",
                      report)
        found, = json.loads((folder / "found.json").read_text())
        self.assertEqual(
            [found[key] for key in ("rule", "node", "process", "opcode",
                                    "wr_id", "count")],
            ["send-buffer-changed", "node0", "count", "SEND", 0, 3])
