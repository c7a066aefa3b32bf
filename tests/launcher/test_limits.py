# SPDX-License-Identifier: GPL-2.0-or-later
"""The limits of real NICs, and files of them."""

import re
import tempfile
import unittest
from pathlib import Path

from rxe_flush import limits
from rxe_flush.errors import UsageError
from rxe_flush.paths import ROOT

DEVINFO = """\
hca_id:\tirdma0
\ttransport:\t\t\tInfiniBand (0)
\tmax_mr_size:\t\t\t0x200000000000
\tdevice_cap_flags:\t\t0x01221000
\t\t\t\t\tRC_RNR_NAK_GEN
\t\t\t\t\tXRC
\tmax_pd:\t\t\t\t262141
\tmax_res_rd_atom:\t\t0
\tcq moderation caps:
\t\t\t\t\tNO SUPPORT
\tcore clock not supported
\ta_vendors_field:\t\t3
\tmax_sge:\t\t\t6
\tatomic_cap:\t\t\tATOMIC_NONE (0)
\tmax_ops:\t\t\t32768
\tmax_sge:\t\t\t1
\t\tport:\t1
\t\t\tmax_msg_sz:\t\t0x7fffffff
"""


class Limits(unittest.TestCase):
    def file(self, content):
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "é, 2")
        path.write_bytes(content if isinstance(content, bytes)
                         else content.encode())
        return path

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
            [4063, 1, 8, 1 << 30])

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

    def test_lines_added_to_ibv_devinfo(self):
        added = limits.read(self.file(DEVINFO + "max_inline_data: 64\nxrc no"))
        self.assertEqual((added["max_inline_data"], added["xrc"]), (64, 0))
        for line in ("max_inlin_data = 64", "\tmax_inlin_data:\t64", "cu: no",
                     "max-inline 64", "inline: 64", "paging = 0", "odp"):
            with self.subTest(line), self.assertRaisesRegex(UsageError,
                                                            "line 19: "):
                limits.read(self.file(DEVINFO + line))

    def test_what_linux_allows_each_nic(self):
        for nic, expected in {
                "connectx-6": {"max_qp_wr": 8192, "max_sq_size": 32768 * 64,
                               "max_srq_sge": 31, "odp_uc": 0,
                               "odp_ud_recv": 0, "xrc": None},
                "bnxt_re": {"max_msg_sz": 1 << 30, "max_srq_sge": 6},
                "e810": {"max_qp_wr": (32768 - 258) // 8, "max_mw": None,
                         "wc_lids": 0},
                "erdma": {"ud": 0, "atomic_cap": 0}}.items():
            found = limits.named(nic)
            self.assertEqual({name: found.get(name) for name in expected},
                             expected, nic)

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
