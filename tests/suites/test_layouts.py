# SPDX-License-Identifier: GPL-2.0-or-later
"""The headers that we derive are as good as those of Debian's other suites."""

import shutil
import unittest

from rxe_flush.build import image, provider, rdma_core
from rxe_flush.step import Step


class Layouts(unittest.TestCase):
    def check(self, suite):
        headers = rdma_core.fetch(suite)
        release = rdma_core.release_in(headers)
        self.assertNotEqual(release, rdma_core.DEBIAN_RELEASE)
        self.assertLessEqual(release, rdma_core.NEWEST,
                             "LAYOUTS needs to be brought up to date")
        layout = rdma_core.layout_of(release)
        with (Step(f"comparing with rdma-core {release}", "layouts") as step,
              provider.workspace(step, image.base(),
                                 provider.sources()) as space):
            shutil.copytree(headers, space.folder / suite)
            for name, flags in (("derived", provider.flags(layout)),
                                ("real", provider.flags(layout, suite))):
                space.run("gcc", *flags, "-DNDEBUG", "-shared", "-s",
                          "-Wl,--build-id=none", "all.c", "-o", name)
            self.assertTrue((space.folder / "derived").read_bytes()
                            == (space.folder / "real").read_bytes())

    def test_bookworm(self):
        self.check("bookworm")

    def test_sid(self):
        self.check("sid")
