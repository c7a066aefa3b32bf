# SPDX-License-Identifier: GPL-2.0-or-later
"""The host's package, unpacked and used with no checkout."""

import subprocess

from rxe_flush import host
from rxe_flush.build import image

from .support import InstallTest, documented


class Package(InstallTest):
    def setUp(self):
        super().setUp()
        self.deb, = self.use_package().glob("rxe-flush_*.deb")

    def dpkg_deb(self, option, *arguments):
        return subprocess.check_output(
            ["dpkg-deb", option, self.deb, *arguments], text=True)

    def test_keeps_to_its_own_folders(self):
        entries = [line.split() for line in
                   self.dpkg_deb("--contents").splitlines()]
        self.assertEqual({entry[1] for entry in entries}, {"root/root"})
        ours = ("./usr/lib/rxe-flush/", "./usr/share/doc/rxe-flush/")
        self.assertEqual(
            [path for mode, _, _, _, _, path, *_ in entries
             if mode[0] != "d" and not path.startswith(ours)],
            ["./usr/bin/rxe-flush"])

    def test_depends_on_libraries_and_tools_but_no_compiler(self):
        names = {entry.split()[0] for entry in
                 self.dpkg_deb("--field", "Depends").split(",")}
        self.assertLessEqual({"python3", "libc6", "libisal2", "libpmem2",
                              *host.GUEST_PACKAGES}, names)
        self.assertFalse(names & {"gcc", "ninja-build", "libglib2.0-dev"})

    def test_says_what_needs_a_checkout(self):
        for words in ("test", "bench", "simulate", "package --output x",
                      "run --qemu-src . -- true"):
            self.assertIn("needs a checkout",
                          self.sh(f"rxe-flush {words}", status=2))

    def test_runs_guests_without_building_qemu(self):
        self.lend(image.base().folder)
        self.assertIn("node0 booted again and read the log",
                      self.sh(documented("rxe-flush demo")))
        self.sh("""
            cp -r "$(dirname "$(command -v rxe-flush)")/../share/doc/rxe-flush\
/examples/log/." .
            rxe-flush run --share . -- make""")
        self.assertRegex(self.sh("""
            rxe-flush crash-test --share . --points 2 --junit report.xml \
                --workload 'if [ $RXF_NODE = 0 ]; then ./log-target
                            else ./log-writer node0 3; fi' \
                --check './log-check < /trial/node1.out'
            cat report.xml"""), 'tests="[2-9]" failures="0"')
        self.assertEqual([path.name for path in self.cache.glob("*/*")
                          if path.name.startswith(("qemu", "upstream"))], [])
