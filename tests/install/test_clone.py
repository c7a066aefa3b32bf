# SPDX-License-Identifier: GPL-2.0-or-later
"""A fresh clone of the last commit, and its demo."""

import shlex

from rxe_flush import host
from rxe_flush.paths import ROOT, cache_dir

from .support import InstallTest


class Clone(InstallTest):
    def setUp(self):
        super().setUp()
        host.require(["git"])

    def test_demo(self):
        self.env["RXE_FLUSH_CACHE"] = str(cache_dir())
        self.assertIn("node0 booted again and read the log", self.sh(f"""
            git clone {shlex.quote(ROOT.as_uri())} clone
            cd clone
            ./rxe-flush demo
            test -z "$(git status --porcelain)" """))
