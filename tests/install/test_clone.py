# SPDX-License-Identifier: GPL-2.0-or-later
"""A fresh clone of the last commit: its demo, and the example's workflow."""

import importlib
import shlex
import shutil

from rxe_flush import host
from rxe_flush.build import image, qemu, upstream
from rxe_flush.paths import ROOT, cache_dir

from .support import InstallTest

_PROJECT = ROOT / "examples/ci-project"


class Clone(InstallTest):
    def setUp(self):
        super().setUp()
        host.require(["git", "python3-yaml"])

    def test_demo(self):
        self.env["RXE_FLUSH_CACHE"] = str(cache_dir())
        self.assertIn("node0 booted again and read the log", self.sh(f"""
            git clone {shlex.quote(ROOT.as_uri())} clone
            cd clone
            ./rxe-flush demo
            test -z "$(git status --porcelain)" """))

    def test_workflow(self):
        self.lend(image.base().folder, upstream.fetch().folder,
                  qemu.emulator().parent)
        workflow = importlib.import_module("yaml").safe_load(
            (_PROJECT / ".github/workflows/rdma.yml").read_text())
        origin = self.home.with_name("origin.git")
        self.env |= workflow["env"] | {
            "RXE_FLUSH_URL": origin.as_uri(),
            "GITHUB_OUTPUT": str(self.home / "output")}
        self.sh(f"""
            git clone --bare {shlex.join([ROOT.as_uri(), str(origin)])}
            git -C {shlex.quote(str(origin))} tag --force "$RXE_FLUSH_REF" """)
        shutil.copytree(_PROJECT, self.folder, dirs_exist_ok=True)
        # The first step prepares the container, as root.
        _, *steps = (step["run"] for step in workflow["jobs"]["test"]["steps"]
                     if "run" in step)

        self.assertIn("building the guest module", self.run_steps(steps))
        self.assertRegex((self.home / "output").read_text(),
                         r"\Acommit=[0-9a-f]{40}\n\Z")
        self.keep_only(self.env["CACHED"].split())
        self.assertNotRegex(self.run_steps(steps),
                            "building|compiling|fetching|packing")

    def run_steps(self, steps):
        output = "".join(self.sh(step) for step in steps)
        self.assertEqual(output.count("[node1] ok "), 3, output)
        return output

    def keep_only(self, paths):
        """Leave the home as the next job finds it, with the cache restored."""
        old = self.home.rename(self.home.with_name("old"))
        for path in (path.removeprefix("~/") for path in paths):
            (self.home / path).parent.mkdir(parents=True, exist_ok=True)
            (old / path).rename(self.home / path)
