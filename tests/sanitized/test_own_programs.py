# SPDX-License-Identifier: GPL-2.0-or-later
"""The sanitizer's own programs that need more than the guest tier has."""

from guest import test_sanitize, verbs
from guest.harness import GuestTest, guests
from rxe_flush.paths import ROOT
from rxe_flush.vm.config import RXE_FLUSH, DeviceOption


class Libraries(GuestTest):
    config = guests(RXE_FLUSH, pmem=None,
                    packages=("liburing-dev", "valgrind"),
                    device_options=(DeviceOption("sanitize", "on"),))

    def build(self, sources, *flags):
        """The compiler is the guest's, as only that has the packages."""
        node = self.nodes[0]
        for name in ("cases.c", "cases.h", "lib.c", "lib.h", "twins.h",
                     *sources):
            node.run(["tee", f"/tmp/{name}"],
                     input=(ROOT / verbs.FOLDER / name).read_bytes())
        node.run(["gcc", "-D_GNU_SOURCE", "-o", "/tmp/program",
                  *(f"/tmp/{name}" for name in ("cases.c", "lib.c", *sources)),
                  "-libverbs", *flags])

    def found(self, *command, **env):
        node = self.nodes[0]
        node.run(list(command), env=env)
        return [(it.process, it.rule)
                for it in self.cluster.findings.take(node)]

    def test_valgrind(self):
        self.build(["checked.c", "lifetimes.c"], "-DWITH_VALGRIND")
        valgrind = ("valgrind", "--quiet", "--error-exitcode=1",
                    "/tmp/program")
        self.assertEqual(self.found(
            *valgrind, "received", "received_by_extended_poll",
            "received_from_an_srq", "fetched_and_written", "freed_payload"),
            [])
        self.assertEqual(self.found(*valgrind, "freed_payload", WRONG="1"),
                         [("freed_payload", "poisoned-memory")])

    def test_liburing(self):
        self.build(["uring.c"], "-DLIBURING", "-luring")
        names = ["uring_paused", "uring_multishot", "uring_cancelled"]
        self.assertEqual(self.found("/tmp/program", *names), [])
        self.assertEqual(self.found("/tmp/program", *names, WRONG="1"),
                         [(name, "lost-wakeup") for name in names])


class AssumedOrder(test_sanitize.TransportPrograms, GuestTest):
    """No rule sees what these assume, so the NIC must break it."""

    config = guests(RXE_FLUSH, device_options=(DeviceOption("shuffle", "1"),))

    def assert_damaged(self, program, name):
        self.nodes[0].run([program, "right", *[name] * 20])
        self.assertIn("damage:", self.nodes[0].run(
            [program, "wrong", *[name] * 40]).stdout)

    def test_shuffling(self):
        linked, loaded = self.transports()
        self.assert_damaged(loaded, "nccl_relaxed_flag")
        for name in ("herd_last_byte", "rails_notice_overtakes",
                     "ucx_rendezvous", "reconnect_same_psn"):
            with self.subTest(name):
                self.assert_damaged(linked, name)
