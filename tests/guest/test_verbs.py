# SPDX-License-Identifier: GPL-2.0-or-later
"""The device as one guest's verbs programs see it. The cases are in verbs/."""

import re
from pathlib import Path

from rxe_flush.vm.cmdline import DEVICE_ID
from rxe_flush.vm.config import MIB, RXE_FLUSH, STOCK, DeviceOption

from . import verbs
from .harness import guests

# With no peer, the device has no netdev backend at all.
ALONE = guests(RXE_FLUSH)
ON_STOCK = guests(RXE_FLUSH, provider=STOCK)


class Rules(verbs.Suite, source="rules.c"):
    config = ALONE


class Transfers(verbs.Suite, source="transfers.c"):
    config = ALONE


class Queues(verbs.Suite, source="queues.c"):
    config = ALONE


class States(verbs.Suite, source="states.c"):
    config = ALONE


class Memory(verbs.Suite, source="memory.c"):
    config = ALONE


class Paging(verbs.Suite, source="paging.c"):
    config = ALONE


class Connections(verbs.Suite, source="cm.c"):
    config = ALONE


class Limits(verbs.Suite, source="limits.c"):
    config = ALONE


class Isolation(verbs.Suite, source="isolation.c"):
    config = ALONE
    user = "user"


class Contexts(verbs.Suite, source="contexts.c"):
    config = ALONE
    user = "user"


class Regions(verbs.Suite, source="regions.c"):
    config = ALONE
    user = "user"


class Completions(verbs.Suite, source="completions.c"):
    config = ALONE


class Xrc(verbs.Suite, source="xrc.c"):
    config = ALONE


class Provider(verbs.Suite, source="provider.c"):
    config = ALONE


class StockProvider(verbs.Suite, source="stock-provider.c"):
    config = ON_STOCK


class StockRules(verbs.Suite, source="rules.c"):
    config = ON_STOCK


class StockTransfers(verbs.Suite, source="transfers.c"):
    config = ON_STOCK


class StockQueues(verbs.Suite, source="queues.c"):
    config = ON_STOCK


class StockStates(verbs.Suite, source="states.c"):
    config = ON_STOCK


class StockMemory(verbs.Suite, source="memory.c"):
    config = ON_STOCK


class StockConnections(verbs.Suite, source="cm.c"):
    config = ON_STOCK


class StockIsolation(verbs.Suite, source="isolation.c",
                     but="doorbell|guessed"):
    config = ON_STOCK
    user = "user"


class Shuffled(verbs.VerbsTest):
    config = guests(RXE_FLUSH, device_options=(DeviceOption("shuffle", "1"),))

    def test_data_lands_out_of_order_and_the_query_admits_it(self):
        self.nodes[0].run(self.cases("shuffled_write_is_seen_out_of_order",
                                     "data_is_promised_in_no_order"))

    def test_qp_that_is_being_destroyed_leaves_a_new_one_its_completions(self):
        self.nodes[0].run(self.cases(
            "shuffled_number_of_a_qp_that_is_being_destroyed"))


def heap_size(node):
    """QEMU's resident memory, apart from guest RAM and translated code."""
    smaps = Path(f"/proc/{node.qemu.pid}/smaps").read_text()
    mappings = re.findall(r"^\S+ rw-p .*?^Size: +(\d+).*?^Anonymous: +(\d+)",
                          smaps, re.M | re.S)
    return sum(int(resident) << 10 for size, resident in mappings
               if int(size) << 10 < node.machine.config.memory)


class Alone(verbs.VerbsTest):
    config = ALONE

    def run_with_fault(self, part, name, value, off):
        node, = self.nodes
        fault = {"path": DEVICE_ID, "property": name}
        node.qmp("qom-set", **fault, value=value)
        node.run(self.cases(part))
        node.qmp("qom-set", **fault, value=off)

    def test_rule6_flush_is_answered_when_its_range_is_durable(self):
        node, = self.nodes
        before, written, flushed = (
            node.qmp("qom-get", path=DEVICE_ID,
                     property="counters")["unflushed_bytes"]
            for _ in self.in_steps(node, "write_and_flush_in_steps", 3))
        self.assertEqual((written - before, flushed - before), (8192, 0))

    def test_rule6_atomic_write_waits_for_a_slow_flush(self):
        self.run_with_fault("commit_with_a_sync_of_half_a_second",
                            "fault-persist-delay", "500ms", "0s")

    def test_rule6_failed_sync_is_an_error(self):
        self.run_with_fault("commit_with_a_failing_sync",
                            "fault-persist-fail", "100%", "0%")

    def test_stock_programs_reach_their_own_address(self):
        node, = self.nodes
        pingpong = "ibv_rc_pingpong -g $RXF_GID -e -c -n 20"
        _, client = self.client_server(node, pingpong,
                                       node, f"{pingpong} node0", port=18515)
        self.assertIn("20 iters", client.stdout)
        _, client = self.client_server(node, "rping -s -C 3 -V", node,
                                       "rping -c -a node0 -C 3 -vV", port=7174)
        self.assertIn("rdma-ping-2", client.stdout)

    def test_ordinary_user_lists_the_device(self):
        output = self.nodes[0].run(["ibv_devinfo"], user="user").stdout
        self.assertIn(self.nodes[0].device, output)
        self.assertIn("PORT_ACTIVE", output)

    def test_pci_address_leads_to_everything(self):
        node, = self.nodes
        address = node.run("lspci -Dd 1af4:10f0").stdout.split()[0]
        netdev, device, uverbs, rate = node.run(
            "ls net; ls infiniband; ls /dev/infiniband/$(ls infiniband_verbs);"
            "cat infiniband/*/ports/1/rate",
            cwd=f"/sys/bus/pci/devices/{address}").stdout.splitlines()
        self.assertEqual((netdev, device), (node.netdev, node.device))
        self.assertRegex(uverbs, r"^/dev/infiniband/uverbs\d+$")
        self.assertEqual(rate, "100 Gb/sec (4X EDR)")

    def test_pcie_link_can_carry_the_rate_of_the_port(self):
        node, = self.nodes
        for kind in ("max", "current"):
            speed, width = node.run(
                ["cat", f"{kind}_link_speed", f"{kind}_link_width"],
                cwd=f"/sys/class/infiniband/{node.device}/device"
            ).stdout.splitlines()
            self.assertGreater(float(speed.split()[0]) * int(width), 100)

    def test_sysfs_names_the_device(self):
        node, = self.nodes
        names = node.run("cat hca_type board_id fw_ver provider_abi",
                         cwd=f"/sys/class/infiniband/{node.device}").stdout
        self.assertEqual(names.split(), ["rxe-flush", "QEMU", "1.0.0", "1"])

    def test_address_raises_gid_change(self):
        self.nodes[0].run(self.cases("address_raises_gid_change"))

    def test_active_mtu_follows_the_netdev(self):
        node, = self.nodes
        mtu = node.run("cat /sys/class/net/$RXF_NETDEV/mtu").stdout.strip()
        node.run(self.cases("active_mtu_follows_the_netdev"))
        node.run(["ip", "link", "set", node.netdev, "mtu", mtu])

    def test_host_memory_follows_what_is_in_use(self):
        node, = self.nodes
        sizes = [heap_size(node)
                 for _ in self.in_steps(node, "objects_come_and_go", 10)]
        # A round has 1,000 QPs, and 8 MiB of page lists for its regions.
        self.assertLess(sizes[1] - sizes[0], 16 * MIB, sizes)
        self.assertLess(sizes[-1] - sizes[1], 8 * MIB, sizes)


class OtherDevices(verbs.VerbsTest):
    """Node 1 has flush=off, and the NVDIMMs are only the host's RAM."""

    config = guests(RXE_FLUSH, RXE_FLUSH, pmem=None,
                    device_options=(DeviceOption("flush", "off", 1),),
                    qemu_args=("-machine", "nvdimm=on",
                               "-m", "slots=1,maxmem=4G",
                               "-object", "memory-backend-ram,id=ram,size=64M",
                               "-device", "nvdimm,memdev=ram"))

    def test_rule5_flush_off_is_a_nic_without_flush(self):
        self.nodes[1].run(self.cases("flush_off_is_a_nic_without_flush"))

    def test_rule5_flush_off_connects_and_refuses_an_incoming_flush(self):
        self.client_server(self.nodes[1], self.cases("flush_off_server"),
                           self.nodes[0], self.cases("flush_off_client"),
                           ready="ready", env={"PEER": "node1"})

    @staticmethod
    def make_namespace(node):
        node.run("modprobe --all device_dax dax_pmem nd_pmem nfit &&"
                 "until [ -e /dev/pmem0 ]; do sleep 0.02; done &&"
                 "ndctl create-namespace -f -e namespace0.0 -m devdax")

    def test_rule6_nvdimm_with_an_anonymous_backend_is_refused(self):
        self.make_namespace(self.nodes[0])
        self.nodes[0].run(self.cases("volatile_nvdimm_is_refused"))

    def test_unbinding_raises_device_fatal(self):
        self.discard_guests()
        node = self.nodes[0]
        job = self.serve(node, self.cases("unbinding_raises_device_fatal"),
                         ready="ready")
        node.run("basename $(realpath device) > device/driver/unbind",
                 cwd=f"/sys/class/infiniband/{node.device}")
        job.wait()


class NoNvdimm(verbs.VerbsTest):
    config = guests(RXE_FLUSH, pmem=None)

    def test_rule5_capability_bits_stay(self):
        self.nodes[0].run(self.cases("rule5_capability_bits_are_set_and_true"))
