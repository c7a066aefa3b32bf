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

SOURCES = ("mistakes", "reported", "lifetimes", "answers", "uring")
TWINS = dict(re.findall(r'(?m)^TWINS\((\w+), "(.*)"\)', "".join(
    (ROOT / verbs.FOLDER / f"{name}.c").read_text() for name in SOURCES)))


class Rules(StockTest):
    config = guests(RXE_FLUSH, RXE_FLUSH, device_options=(
        DeviceOption("sanitize", "on"),
        *arguments.nic_limits("node1:portable")))

    def cases(self, node, *names, wrong=False, env=None, **options):
        program = self.program(
            *(verbs.FOLDER / f"{name}.c"
              for name in ("cases", "lib", *SOURCES)),
            flags=("-g", "-O0", "-libverbs"))
        return node.run([program, *names],
                        env={"WRONG": "1"} if wrong else env or {}, **options)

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
                                 r"\S*/\w+\.c:\d+")
        by_name = {it.process: it for it in found}
        for name, cause in (("key_after_reply", "deregistered"),
                            ("freed_payload", "freed"),
                            ("reallocated", "freed"),
                            ("late_write", "freed"),
                            ("reregistered", "deregistered"),
                            ("mapped_over", "unmapped"),
                            ("unmapped_read", "unmapped"),
                            ("partly_unmapped", "unmapped")):
            self.assertRegex(str(by_name[name]),
                             rf"{cause} at:\n +#0 {name}_twin ")
        self.assertEqual(by_name["threads"].count, 100)
        first = found[0]
        self.assertEqual((first.opcode, first.wr_id, first.address % 4096),
                         ("WRITE", 77, 5000 % 4096))

    def test_what_goes_unchecked_is_told(self):
        node = self.nodes[0]
        for name, env, words in (
                ("send_buffer", {"RXF_PROVIDER": "stock"},
                 "does not use the rxe_flush provider"),
                ("by_shared_memory", {}, "only if the peer had answered"),
                ("never_waits", {}, "never seen to wait"),
                ("unseen_ring", {}, "has an io_uring"),
                ("small_cq", {"LD_PRELOAD": "libc.so.6"},
                 "has an allocator of its own")):
            self.cases(node, name, env=env)
            gap, = self.cluster.findings.take(node)
            self.assertEqual(gap.rule, "unchecked")
            self.assertIn(words, gap.message)

    def test_address_sanitizer(self):
        node, findings = self.nodes[0], self.cluster.findings
        program = self.program(
            *(verbs.FOLDER / f"{name}.c"
              for name in ("lifetimes", "cases", "lib")),
            flags=("-O0", "-fsanitize=address", "-DWITH_ASAN", "-libverbs"))
        command = ["env", "ASAN_OPTIONS=detect_leaks=0", program, "overlong",
                   "freed_payload", "pooled", "poisoned_target"]
        node.run(command)
        self.assertEqual(findings.take(node), [])
        node.run(command, env={"WRONG": "1"})
        self.assertEqual([it.rule for it in findings.take(node)],
                         ["poisoned-memory", "freed-in-flight",
                          *["poisoned-memory"] * 3])

    def test_stock_tools_are_clean(self):
        self.rping(self.server, self.client)
        self.pingpong("rc", "--events --new_send")
        self.perftest("ib_send_bw", 65536)
        self.assertEqual([str(it) for node in self.nodes
                          for it in self.cluster.findings.take(node)
                          if it.fails], [])

    def test_post_whose_system_call_is_refused_completes(self):
        node = self.nodes[0]
        node.run([self.program(*(verbs.FOLDER / f"{name}.c" for name in (
            "provider", "cases", "lib"))), "post_needs_no_valid_handle"])
        self.assertEqual([str(it) for it in self.cluster.findings.take(node)
                          if it.fails], [])

    def test_limits(self):
        plain, portable = self.nodes
        self.cases(portable, "portable_limits", "quiver")
        portable.run([self.program(*(verbs.FOLDER / f"{name}.c" for name in (
            "completions", "cases", "lib"))), "newer_verbs_are_refused"])
        self.cases(plain, "quiver", wrong=True)
        refused = self.cases(portable, "quiver", wrong=True, check=False)
        self.assertRegex(refused.stdout, r"ibv_modify_qp.* is 22, not 0")


class TransportPrograms:
    def transports(self):
        """Return the one that links libibverbs, and the one that loads it."""
        folder = Path("tests/guest/transports")
        return [self.program(
            *(folder / f"{name}.c" for name in names.split()),
            verbs.FOLDER / "lib.c", flags=("-g", "-O0", *flags))
            for names, flags in (
                ("transports sending receiving registration ordering events",
                 ["-libverbs"]), ("dlopen transports nccl", []))]


class Transports(TransportPrograms, StockTest):
    """Twins that were written with no knowledge of the sanitizer."""

    config = Rules.config
    caught = {
        "send-buffer-changed": """
            nccl_fifo ring_written_credits ring_read_credits erpc_heartbeat
            gloo_socket_ack ucx_shared_cq brpc_shared_block mooncake_one_byte
            threads_one_qp""",
        "receive-buffer-written": """
            erpc_early_repost timeout_then_destroy timeout_then_reset
            timeout_then_exit spdk_srq_disconnect lock_result_cleared""",
        "queue-overflow": "send_queue_unreaped",
        "cq-overrun": "cq_too_small",
        "deregistered-in-flight": "nccl_early_dereg nvme_reply_then_dereg",
        "freed-in-flight": """
            freed_small_message freed_large_message gloo_unmapped_receive""",
        "stale-key": """
            rcache_remapped rcache_purged rcache_moved rcache_many_holes
            rcache_not_on_demand""",
        "missing-fence": "proxy_unfenced_send log_unfenced_clear",
        "lost-wakeup": """
            loop_select loop_ppoll loop_raw_ppoll loop_fortified_poll
            loop_epoll_before_cq loop_nested_epoll loop_lazy_send_cq
            loop_masked_poll loop_oneshot loop_async_edge loop_io_uring""",
    }

    # A right program can make the same calls, and the summary says so.
    unchecked = {"pool_double_put", "hedged_read", "brpc_unsolicite"}

    def run_twins(self, twin):
        node = self.nodes[0]
        for program in self.transports():
            listed = node.run([program, "list"]).stdout
            node.run([program, twin, *re.findall(r"(?m)^\w+", listed)])
        return self.cluster.findings.take(node)

    def test_right_twins_are_not_blamed(self):
        self.assertEqual([str(it) for it in self.run_twins("right")], [])

    def test_wrong_twins_are_caught(self):
        found = self.run_twins("wrong")
        self.assertEqual({(it.process, it.rule) for it in found if it.fails},
                         {(name[:15], rule)
                          for rule, names in self.caught.items()
                          for name in names.split()})
        self.assertLessEqual(self.unchecked, {
            it.process for it in found if it.rule == "unchecked"})
        for it in found:
            if it.process == "threads_one_qp":
                self.assertIn("guilty_worker", it.names)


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
