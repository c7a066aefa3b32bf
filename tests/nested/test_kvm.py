# SPDX-License-Identifier: GPL-2.0-or-later
"""An emulated CPU has AMD's virtualization, so a guest can be a KVM host.

That guest runs the launcher of the Debian package.
"""

import re
import shutil
import subprocess
import time
import unittest
from functools import partialmethod
from pathlib import Path

from guest import verbs
from rxe_flush import cache, host, packages
from rxe_flush.build import image, sysroot
from rxe_flush.paths import ROOT, files_under
from rxe_flush.vm.cluster import Cluster
from rxe_flush.vm.config import GIB, Config, Mount

_LIBRARIES = ("libfdt1", "libglib2.0-0t64", "libisal2", "libpmem1",
              "libpmem2", "libslirp0")
_TIMEOUT = 1200

# The guest has no mirror. It borrows what its own boot had the host build.
_BECOME_HOST = """
modprobe kvm_amd
mount -t debugfs none /sys/kernel/debug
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

_CASES = Path(__file__).with_name("cases.py")
_PROGRAMS = {"cases": ["cases", "lib", *verbs.SUITES],
             "traffic": ["traffic", "traffic-client", "traffic-server", "lib"]}


def _add_programs(share):
    folder = ROOT / verbs.FOLDER
    headers = [path for path in files_under(folder, ROOT / "include")
               if path.suffix == ".h"]
    for name, sources in _PROGRAMS.items():
        shutil.copy(sysroot.program(
            image.base(), name,
            sorted([*headers, *(folder / f"{it}.c" for it in sources)]),
            ["-libverbs", "-lrdmacm"]), share)
    shutil.copy(_CASES, share)


class KvmHost(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        share = cache.new_run_folder()
        cls.addClassCleanup(cache.remove_if_unused, share)
        cls.addClassCleanup(cache.release, share)
        subprocess.run(["dpkg-deb", "--extract", packages.launcher(share),
                        share], check=True)
        _add_programs(share)
        cls.cluster = cls.enterClassContext(Cluster(Config(
            accel="tcg", memory=3 * GIB, share=share,
            packages=(*host.GUEST_PACKAGES, *_LIBRARIES),
            mounts=(Mount(cache.area("store"), Path("/mnt")),))))
        cls.cluster[0].run(["sh", "-ec", _BECOME_HOST], timeout=_TIMEOUT)

    def wait_until(self, condition):
        # QEMU 10.0 emulates #VMEXIT by changing the CPU's pending interrupts
        # with no lock. If it loses the timer's, only another wakes the guest.
        deadline = time.monotonic() + _TIMEOUT
        while not condition() and time.monotonic() < deadline:
            self.cluster.sleep(1)
            self.cluster[0].run(["true"])
        self.cluster.check()


class Launcher(KvmHost):
    def launcher(self, *arguments, input=b""):
        node, = self.cluster
        # The one that comes first on a guest's PATH is for its own cluster.
        job = node.start(["/usr/bin/rxe-flush", *arguments], cwd="/root",
                         keep_input_open=True)
        job.write(input)
        job.close_input()
        self.wait_until(job.status.done)
        result = job.wait(0, check=False)
        trial = node.run("tail ~/.cache/rxe-flush/store/kvm-*/log",
                         check=False)
        self.assertEqual(result.status, 0, f"{job.output}{trial.stdout}")
        return result

    def rping(self, *options):
        output = self.launcher("run", "--accel=kvm", f"--timeout={_TIMEOUT}",
                               *options, "--", "sh", "-ec", _RPING).stdout
        self.assertIn("Hypervisor detected: KVM", output)
        self.assertIn("rdma-ping-2", output)

    def test_rping_with_rails_shuffling_and_a_capture(self):
        self.rping("--rails=2", "--shuffle=1", "--pcap=/tmp/capture")
        self.cluster[0].run("grep -q rdma-ping-2 /tmp/capture")

    def test_rping_with_the_sanitizer_and_a_trace(self):
        self.rping("--sanitize", "--trace=/tmp/trace")
        self.assertIn("READ", self.launcher("trace", "/tmp/trace").stdout)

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


class Features(KvmHost):
    """Has a test for each case of cases.py. They share two nested guests."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.job = cls.cluster[0].start(
            f"exec python3 -u /share/{_CASES.name} 2>&1", cwd="/root",
            env={"PYTHONPATH": "/usr/lib/rxe-flush/scripts"},
            keep_input_open=True)

    def case(self, name):
        job, start = self.job, len(self.job.output)
        job.write(f"{name}\n".encode())
        self.wait_until(lambda: job.status.done() or re.search(
            rf"(?m)^== case {name} \w+\n", job.output))
        output = job.output[start:]
        print(*re.findall(r"(?m)^.*exits for each.*\n", output), end="")
        self.assertTrue(f"== case {name} passed" in output, output)


for _number, _name in enumerate(
        re.findall(r"(?m)^def ([a-z]\w*)\(cluster\)", _CASES.read_text())):
    setattr(Features, f"test_{_number:02}_{_name}",
            partialmethod(Features.case, _name))
