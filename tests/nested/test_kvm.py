# SPDX-License-Identifier: GPL-2.0-or-later
"""An emulated CPU has AMD's virtualization, so a guest can be a KVM host.

That guest runs the launcher of the Debian package.
"""

import re
import subprocess
import time
import unittest
from concurrent import futures
from pathlib import Path

from rxe_flush import cache, host, packages
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import GIB, Config, Mount

_LIBRARIES = ("libfdt1", "libglib2.0-0t64", "libisal2", "libpmem1",
              "libpmem2", "libslirp0")
_TIMEOUT = 1200

# The guest has no mirror. It borrows what its own boot had the host build.
_BECOME_HOST = """
modprobe kvm_amd
cp -a /share/usr /
mkdir -p ~/.cache/rxe-flush/store
touch ~/.cache/rxe-flush/rxe-flush-cache
find /mnt -mindepth 1 -maxdepth 1 ! -name 'kvm-*' ! -name '*-unfinished' \
    -exec ln -st ~/.cache/rxe-flush/store {} +
"""

_RPING = """
dmesg | grep 'Hypervisor detected'
rping -s -C 3 -V &
until rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done
rping -c -a node0 -C 3 -S 64 -vV
wait $!
"""


class Kvm(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        share = cache.new_run_folder()
        cls.addClassCleanup(cache.remove_if_unused, share)
        cls.addClassCleanup(cache.release, share)
        subprocess.run(["dpkg-deb", "--extract", packages.launcher(share),
                        share], check=True)
        cls.cluster = cls.enterClassContext(Cluster(Config(
            accel="tcg", memory=3 * GIB, share=share,
            packages=(*host.GUEST_PACKAGES, *_LIBRARIES),
            mounts=(Mount(cache.area("store"), Path("/mnt")),))))
        cls.cluster[0].run(["sh", "-ec", _BECOME_HOST], timeout=_TIMEOUT)

    def launcher(self, *arguments, input=b""):
        node, = self.cluster
        job = node.start(["rxe-flush", *arguments], cwd="/root",
                         keep_input_open=True)
        job.write(input)
        job.close_input()
        # QEMU 10.0 emulates #VMEXIT by changing the CPU's pending interrupts
        # with no lock. If it loses the timer's, only another wakes the guest.
        deadline = time.monotonic() + _TIMEOUT
        while (not futures.wait([job.status], 5).done
               and time.monotonic() < deadline):
            node.run(["true"])
        self.cluster.check()
        result = job.wait(0, check=False)
        trial = node.run("tail ~/.cache/rxe-flush/store/kvm-*/log",
                         check=False)
        self.assertEqual(result.status, 0, f"{job.output}{trial.stdout}")
        return result

    def test_rping(self):
        output = self.launcher("run", "--accel=kvm", f"--timeout={_TIMEOUT}",
                               "--", "sh", "-ec", _RPING).stdout
        self.assertIn("Hypervisor detected: KVM", output)
        self.assertIn("rdma-ping-2", output)

    def refusals(self, device, *names):
        """Set properties under KVM, and return the monitor's errors."""
        commands = "".join(f"qom-set rxf0 {name}\n" for name in names)
        output = self.launcher(
            "qemu", "-accel", "kvm", "-S", "-machine", "q35", "-nodefaults",
            "-display", "none", "-monitor", "stdio", "-device",
            f"rxe-flush-pci,id=rxf0{device}",
            input=f"{commands}info kvm\nquit\n".encode()).stdout
        self.assertIn("kvm support: enabled", output)
        return re.findall("Error: (.*)", output)

    def test_power_failures_are_refused(self):
        errors = self.refusals("", "power-fail true", "power-fail-at-write 1",
                               "power-fail-at-flush 1")
        self.assertEqual(len(errors), 3, errors)
        for error in errors:
            self.assertIn("KVM does not report", error)

    def test_power_fails_if_write_backs_do_not_matter(self):
        self.assertEqual(self.refusals(",platform=eadr", "power-fail true"),
                         [])
