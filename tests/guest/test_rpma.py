# SPDX-License-Identifier: GPL-2.0-or-later
"""librpma's own examples, unchanged, on /dev/dax0.0."""

import shutil

from rxe_flush import cache
from rxe_flush.build import debian, image, sysroot
from rxe_flush.step import Step
from rxe_flush.vm.config import RXE_FLUSH, DeviceOption

from .crash_support import blink, erase_dax, read_dax
from .harness import PCAP, GuestTest, guests, tshark

_EXAMPLES = ["03-read-to-persistent", "04-write-to-persistent",
             "05-flush-to-persistent", "07-atomic-write",
             "09-flush-to-persistent-GPSPM"]
_PACKAGES = ["librpma0", "librpma-dev", "libpmem2", "libpmem2-dev",
             "libprotobuf-c1", "libprotobuf-c-dev"]
_BUILD = """
set -e
lib=$PWD/usr/lib/x86_64-linux-gnu out=$PWD/out
cc="gcc -DUSE_LIBPMEM2 -I$PWD/usr/include -Icommon"
mkdir "$out"
cp "$lib"/*.so.? "$out"
cd examples
rm common/common-pmem_map_file.c
$cc -c common/*.c common/gpspm/*.c
for example; do
    for role in server client; do
        $cc -o "$out/${example%%-*}-$role" "$example/$role.c" ./*.o -L"$lib" \
            -Wl,-rpath,'$ORIGIN' -lrpma -lpmem2 -lprotobuf-c -libverbs
    done
done
"""

READ, FLUSH, ATOMIC_WRITE = 0x0c, 0x1c, 0x1d
HELLO = b"Hello world!\0"
HELLO_OFFSET = len(b"RPMA_EXAMPLE_SIG\0")


def build_examples():
    base = image.base()

    def make(out):
        with (Step("building librpma's examples", "rpma") as step,
              sysroot.workspace(step, base, {}) as space):
            archive = debian.Archive(step, space.folder / "apt")
            step.run("tar", "-xf", archive.source_file("rpma", ".orig.tar.gz"),
                     "-C", space.folder, "--strip-components=1")
            archive.unpack(_PACKAGES, space.folder)
            space.run("sh", "-c", _BUILD, "sh", *_EXAMPLES)
            shutil.copytree(space.folder / "out", out, dirs_exist_ok=True)

    key = cache.digest(base.identity, _EXAMPLES, _PACKAGES, _BUILD)
    return cache.artifact("rpma", key, make, keep=1)


class RpmaTest(GuestTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(build_examples(), self.cluster.config.share / "rpma",
                        dirs_exist_ok=True)

    def example(self, number, server_words="", client_words="", node=0):
        """Run it, cut the server's power, and return what that printed."""
        self.target, writer = self.nodes[node], self.nodes[1 - node]
        blink(self.target)
        erase_dax(self.target)
        self.earlier = self.cluster.config.pcap.stat().st_size
        where = f"{self.target.address} 7204"
        server, _ = self.client_server(
            self.target,
            f"rpma/{number}-server {where} /dev/dax0.0 {server_words}",
            writer, f"rpma/{number}-client {where} {client_words}")
        self.loss = blink(self.target)
        return server.stdout

    def requests(self):
        """Return the last example's READs, FLUSHes and ATOMIC WRITEs."""
        whole = self.cluster.config.pcap.read_bytes()
        part = self.cluster.config.pcap.with_name("part.pcap")
        part.write_bytes(whole[:24] + whole[self.earlier:])
        # By PSN, as a slow host makes for retransmissions.
        opcodes = dict(
            (psn, int(opcode)) for psn, opcode in tshark(
                part, "infiniband", "infiniband.bth.psn",
                "infiniband.bth.opcode")
            if int(opcode) in (READ, FLUSH, ATOMIC_WRITE))
        return list(opcodes.values())

    def hello(self):
        return read_dax(self.target, HELLO_OFFSET, len(HELLO))

    def log(self):
        """Return the used part of example 07's log."""
        used = int.from_bytes(read_dax(self.target, 8, 8), "little")
        return read_dax(self.target, 0, used)[16:]


class Native(RpmaTest):
    config = guests(RXE_FLUSH, RXE_FLUSH, accel="tcg", pcap=PCAP)

    def test_03_persists_what_it_has_read(self):
        self.assertIn("New value: Hello world!", self.example("03"))
        self.assertEqual(self.hello(), HELLO)

    def test_04_only_makes_its_write_visible(self):
        self.assertIn("New value: Hello world!", self.example("04"))
        self.assertEqual(self.hello(), bytes(len(HELLO)))

    def test_05_flushes(self):
        self.example("05", "on")
        self.assertEqual((self.hello(), self.loss.size), (HELLO, 0))
        self.assertEqual(self.requests(), [FLUSH])

    def test_07_commits_by_atomic_write(self):
        self.example("07", client_words="one two")
        self.assertEqual((self.log(), self.loss.size), (b"one\0two\0", 0))
        self.assertEqual(self.requests(),
                         [READ, *[FLUSH, ATOMIC_WRITE, FLUSH] * 2])

    def test_09_persists_by_the_targets_cpu(self):
        self.example("09")
        self.assertEqual((self.hello(), self.loss.size), (HELLO, 0))
        self.assertEqual(self.requests(), [])


class Fallback(RpmaTest):
    config = guests(RXE_FLUSH, RXE_FLUSH, accel="tcg", pcap=PCAP,
                    device_options=(DeviceOption("flush", "off"),
                                    DeviceOption("platform", "ddio-off", 1)))

    def test_read_keeps_the_data_with_ddio_off(self):
        self.example("05", "on", node=1)
        self.assertEqual((self.hello(), self.loss.size), (HELLO, 0))
        self.assertEqual(self.requests(), [READ])
        self.example("07", client_words="one two", node=1)
        self.assertEqual((self.log(), self.loss.size), (b"one\0two\0", 0))

    def test_read_loses_the_data_by_default(self):
        self.assertIn("New value: Hello world!", self.example("05", "on"))
        self.assertEqual(self.hello(), bytes(len(HELLO)))
        self.assertEqual(self.requests(), [READ])
        self.assertEqual(self.example("07", client_words="one two")[-8:],
                         "one\ntwo\n")
        self.assertEqual(self.log(), b"")
