# SPDX-License-Identifier: GPL-2.0-or-later
"""Taking the device away from programs that use it, and bringing it back.

Each case has verified traffic in both directions, and a program that holds
every kind of object.
"""

import contextlib
import signal

from rxe_flush.errors import Error
from rxe_flush.vm import network
from rxe_flush.vm.cmdline import DEVICE_ID
from rxe_flush.vm.config import MIB, RXE_FLUSH

from . import trouble
from .harness import guests
from .trouble import objects, set_faults, until

DRIVER = "/sys/bus/pci/drivers/rxe_flush"

# There is no udev to do this for a new network interface.
CONFIGURE = """
until [ -e /sys/class/infiniband/$RXF_DEV/device/net/$RXF_NETDEV ]
do sleep 0.02; done
echo 0 > /proc/sys/net/ipv6/conf/$RXF_NETDEV/accept_dad
ip address add $ADDRESS dev $RXF_NETDEV
ip link set $RXF_NETDEV mtu $MTU up
"""

LINUX_REBOOT = "import ctypes; ctypes.CDLL(None).reboot(0x1234567)"


class LifeCycle(trouble.TroubleTest):
    """The IOMMU shows DMA to freed memory, and poison shows the driver's use.

    The peer needs neither, but guests share one configuration.
    """

    config = guests(RXE_FLUSH, RXE_FLUSH, share=None, pmem_size=32 * MIB,
                    cpus=2, qemu_args=("-device", "intel-iommu"),
                    kernel_args=("intel_iommu=on", "iommu.strict=1",
                                 "slab_debug=FZP,kmalloc-*"))
    at_rest = None

    def setUp(self):
        super().setUp()
        self.node, self.peer = self.nodes
        self.slot = self.node.run(f"cd {DRIVER}; echo 0000:*").stdout.strip()
        # Only once, as the last test's objects may still be on their way out.
        LifeCycle.at_rest = self.at_rest or list(map(objects, self.nodes))
        self.holder = self.start_part(self.node, "hold_everything", "holding")
        self.traffic = [
            self.start_traffic(self.node, [self.peer], pmem=True),
            self.start_traffic(self.peer, [self.node])]
        for traffic in self.traffic:
            traffic.wait_for_progress()

    def kill_traffic(self):
        jobs = [job for it in self.traffic for job in (it.server, *it.clients)]
        for job in jobs:
            job.signal(signal.SIGKILL)
        for job in jobs:
            job.status.exception(60)

    def assert_as_new(self):
        self.kill_traffic()
        for node, counts in zip(self.nodes, self.at_rest):
            with contextlib.suppress(AssertionError):
                until(lambda: objects(node) == counts)
            self.assertEqual(objects(node), counts)
        self.client_server(self.node, "rping -s -C 3 -S 9000 -V",
                           self.peer, "rping -c -C 3 -S 9000 -V -a node0")
        self.assertNotRegex(self.node.run("dmesg").stdout, r"DMAR: .*fault ")
        self.assertEqual(self.node.qemu_log.read_text(), "")

    def assert_comes_back(self, new_netdev=False):
        """It does so while the old programs still have it open."""
        self.holder.wait_for_output("step 0")
        if new_netdev:
            self.node.run(["sh", "-ec", CONFIGURE], env={
                "ADDRESS": f"{self.node.address}/{network.PREFIX_LENGTH}",
                "MTU": str(network.MTU)})
        until(lambda: objects(self.node) == self.at_rest[0])
        self.node.run(trouble.UNTIL_USABLE)
        self.proceed(self.holder)
        self.assert_as_new()

    def test_traffic_goes_through_the_iommu(self):
        group = self.node.run(f"cat {DRIVER}/{self.slot}/iommu_group/type")
        self.assertEqual(group.stdout, "DMA\n")
        for traffic in self.traffic:
            self.assertGreater(traffic.finish()["flush"], 0)

    def test_programs_killed(self):
        self.holder.signal(signal.SIGKILL)
        self.assert_as_new()

    def test_fatal_error(self):
        set_faults(self.node, fatal_device=True)
        self.assert_comes_back()

    def test_function_level_reset(self):
        self.node.run("echo flr > reset_method && echo 1 > reset",
                      cwd=f"{DRIVER}/{self.slot}")
        self.assert_comes_back()

    def test_unbind(self):
        self.node.run(f"echo {self.slot} > unbind", cwd=DRIVER)
        self.assertFalse(any(objects(self.node).values()))
        self.node.run(f"echo {self.slot} > bind", cwd=DRIVER)
        self.assert_comes_back(new_netdev=True)

    def test_module_reload(self):
        self.node.run("rmmod rxe_flush")
        self.assertFalse(any(objects(self.node).values()))
        self.node.run("modprobe rxe_flush")
        self.assert_comes_back(new_netdev=True)

    def test_soft_roce_unloaded(self):
        self.node.run("modprobe rdma_rxe && rmmod rdma_rxe")
        self.assert_comes_back()

    def test_hot_unplug_and_plug(self):
        self.node.qmp("device_del", id=DEVICE_ID)
        self.node.monitor.wait_for_event("DEVICE_DELETED")
        self.assertEqual(self.node.run("rdma link").stdout, "")
        self.node.qmp("device_add", driver="rxe-flush-pci", id=DEVICE_ID,
                      bus="slot0", netdev="net0", mac=network.mac(0))
        self.assert_comes_back(new_netdev=True)

    def reboot(self, start):
        self.node.qmp("set-action", reboot="reset")
        start()
        with self.assertRaisesRegex(Error, "rebooted"):
            self.holder.wait()
        self.node.qmp("set-action", reboot="shutdown")
        self.assertFalse(any(objects(self.node).values()))
        self.node.adopt(self.node.start_set_up().wait(check=False))
        self.forget_programs(self.node)
        self.assert_as_new()

    def test_reboot(self):
        self.reboot(lambda: self.node.start(["python3", "-c", LINUX_REBOOT]))

    def test_reset_button(self):
        self.reboot(lambda: self.node.qmp("system_reset"))
