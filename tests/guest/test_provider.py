# SPDX-License-Identifier: GPL-2.0-or-later
"""Our provider, and which provider a program gets."""

import re
import shutil
import subprocess
from pathlib import Path

from rxe_flush import host
from rxe_flush.vm import provider

from . import verbs
from .harness import GuestTest, launcher
from .test_launcher import SOFT, LauncherTest
from .test_verbs import ALONE

# Only our provider has XRC.
WHICH = ("ibv_devinfo -v > /tmp/info && "
         "if grep -qw XRC /tmp/info; then echo ours; else echo stock; fi")
FALLBACK = "gets the stock rxe provider"
# Extended QPs are what releases with one ABI number lay out differently.
PINGPONG = """
    ibv_rc_pingpong -g $RXF_GID -n 5 -N > /dev/null &
    until ibv_rc_pingpong -g $RXF_GID -n 5 -N localhost > /dev/null 2>&1
    do kill -0 $!; done
    wait $!"""


class Cases(verbs.Suite, source="posting.c"):
    config = ALONE

    def cases(self, *names):
        return [self._build("posting", "cases", "lib"), *names]


class Choice(GuestTest):
    config = ALONE

    def which(self, script=WHICH, **options):
        result = self.nodes[0].run(script, **options)
        return result.stdout.split(), result.stderr

    def test_ours_is_the_default(self):
        self.assertEqual(self.which(), (["ours"], ""))

    def test_ours_serves_ssh(self):
        self.assertEqual(self.which(["ssh", "node0", WHICH])[0], ["ours"])

    def test_ours_serves_a_program_with_no_environment(self):
        self.assertEqual(self.which(["env", "-i", "sh", "-c", WHICH]),
                         (["ours"], ""))

    def test_unknown_libibverbs_gets_the_stock_one_and_says_so_once(self):
        for name in ("libibverbs.so.1.14.35.0", "libibverbs.so.1.15.56.1",
                     "libibverbs.so.1.14.560.1", "libibverbs.so.1"):
            with self.subTest(name):
                chosen, said = self.which(f"""set -e
                    export LD_LIBRARY_PATH=$(mktemp -d)
                    cd $LD_LIBRARY_PATH
                    cp /usr/lib/*/libibverbs.so.1 {name}
                    [ -e libibverbs.so.1 ] || ln -s {name} libibverbs.so.1
                    {WHICH}; {WHICH}
                    rm /dev/shm/.rxe-flush-*""")
                self.assertEqual(chosen, ["stock", "stock"])
                self.assertRegex(said, f"^rxe-flush: {name} {FALLBACK}.*\n$")


class Launching(LauncherTest):
    def run_script(self, script, *options):
        result = launcher("run", *options, "--", "sh", "-ec", script,
                          cwd=self.folder)
        self.assertEnded(result, 0)
        self.assertNotIn(b"libibverbs: ", result.stderr)
        return result.stdout.decode().split(), result.stderr.decode()

    def test_stock_can_be_chosen(self):
        chosen, said = self.run_script(f"{WHICH}; env -i sh -c '{WHICH}'",
                                       "--provider", "stock")
        self.assertEqual(chosen, ["stock", "stock"])
        self.assertNotIn(FALLBACK, said)

    def test_soft_roce_keeps_its_own_provider_when_ours_is_loaded(self):
        chosen, _ = self.run_script(
            f"LD_DEBUG=files ibv_devices 2>&1 | grep -q 'init: .*/for-lib'; "
            f"{WHICH}; {PINGPONG}", *SOFT, "--env",
            f"RDMAV_DRIVERS={provider.DRIVER}")
        self.assertEqual(chosen, ["stock"])

    def test_hosts_rdma_core_gets_ours(self):
        host.require(["ibverbs-utils"])
        chosen, said = self.run_script(f"{WHICH}; {PINGPONG}", "--root", "/")
        self.assertEqual(chosen, ["ours"])
        self.assertNotIn(FALLBACK, said)

    def test_root_with_an_unknown_release_is_told_once_for_all_nodes(self):
        host.require(["ibverbs-utils", "openssh-client"])
        hosts, = re.findall(r"=> (\S*/libibverbs\S*)", subprocess.check_output(
            ["ldd", "/usr/bin/ibv_devinfo"], text=True))
        copy = Path(shutil.copy(hosts, self.folder / "libibverbs.so.1.9.99.0"))
        copy.with_name("libibverbs.so.1").symlink_to(copy.name)
        chosen, said = self.run_script(
            f"{WHICH}; {WHICH}", "--root", "/", "--nodes", "2", "--env",
            f"LD_LIBRARY_PATH={self.folder}")
        self.assertEqual(chosen.count("stock"), 4)
        self.assertEqual(said.count(FALLBACK), 1, said)
        self.assertIn(copy.name, said)
