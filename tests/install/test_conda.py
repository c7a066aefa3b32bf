# SPDX-License-Identifier: GPL-2.0-or-later
"""conda-forge's Python, which lacks what old systems do."""

import shlex
import shutil

from rxe_flush import host
from rxe_flush.paths import ROOT, cache_dir
from rxe_flush_dev.testing import conda, manual

from .support import InstallTest

# The oldest release that is supported, and the newest.
_VERSIONS = ["python=3.11", "python"]


def _python(version):
    folder = conda.environment(version, "pytest")
    return shlex.quote(str(folder / "bin/python"))


class Conda(InstallTest):
    def test_api_and_plugin(self):
        host.require(["ibverbs-providers", "rdmacm-utils"])
        self.env |= {"RXE_FLUSH_CACHE": str(cache_dir()),
                     "PYTHONPATH": str(ROOT / "scripts")}
        example = manual.block("python.md", "api.cluster", language="python")
        shutil.copytree(ROOT / "examples/pytest", self.folder / "tests")
        for python in map(_python, _VERSIONS):
            self.assertIn("ping data",
                          self.sh(f"{python} -c {shlex.quote(example)}"))
            self.assertRegex(self.sh(f"{python} -m pytest tests"),
                             r"= \d+ passed")

    def test_archive(self):
        """Its own entry point would prefer the system's Python."""
        self.sh(f"""tar -xf {shlex.quote(str(self.archive()))}
            sed -i 's/^exec "$python"/exec "$PYTHON"/' */rxe-flush
            grep -q PYTHON */rxe-flush""")
        for python in map(_python, _VERSIONS):
            self.assertIn("node0 booted again and read the log", self.sh(f"""
                export PYTHON={python}
                */rxe-flush up --nodes 2 --name conda-$$
                trap "*/rxe-flush down --name conda-$$" EXIT
                */rxe-flush exec --name conda-$$ -- ping -c 1 node1
                */rxe-flush demo"""))
