# SPDX-License-Identifier: GPL-2.0-or-later
"""The archive, on a host that has nothing, and in the GitHub action."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from rxe_flush import host
from rxe_flush.paths import ROOT, cache_dir
from rxe_flush_dev.testing import action

from .support import InstallTest

_PROJECT = ROOT / "examples/ci-project"
_ENTER = """
mount --rbind /dev dev; mount --rbind /proc proc
exec chroot $0 . /bin/sh -ec "$1"
"""
_IN_BARE_ROOT = """
export HOME=/tmp PATH=/usr/bin:/bin
cd /tmp
launcher=$(echo /opt/*/*/rxe-flush)
"$launcher" doctor
"$launcher" demo
"$launcher" up --nic rxe-flush,rxe-flush,soft-roce --share .
"$launcher" exec -- ssh node2 'ibv_devices > /share/devices'
"$launcher" exec -- ibv_devinfo -v
"$launcher" down
"$launcher" run --root / -- python3 -c 'open("written", "w").write("yes")'
"$launcher" crash-test --nodes 1 --workload true --check true || echo "got $?"
"$launcher" run --package gdb -- true || echo "got $?"
"""


class BareRoot(InstallTest):
    def test_needs_only_python_and_a_shell(self):
        library = Path(sysconfig.get_path("stdlib"))
        # The C library loads libgcc when a thread exits.
        programs = ["/bin/sh", sys.executable, os.path.normpath(
            subprocess.check_output(["gcc", "-print-file-name=libgcc_s.so.1"],
                                    text=True).strip())]
        listing = subprocess.check_output(
            ["ldd", *programs, *library.glob("lib-dynload/*.so")], text=True)
        for name in {*programs, *re.findall(r"(/\S+) \(0x", listing)}:
            (self.folder / name[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, self.folder / name[1:])
        shutil.copytree(library, self.folder / library.relative_to("/"),
                        ignore_dangling_symlinks=True)
        # Root becomes nobody. Anybody else needs a namespace, just to chroot.
        ours, user = (("", "--userspec=65534:65534") if os.geteuid() == 0
                      else ("--map-root-user", "--"))
        script = shlex.join([_ENTER, user, _IN_BARE_ROOT])
        output = self.sh(f"""
            mkdir -p dev proc tmp 'opt/é, a:b'; chmod 1777 tmp; chmod 755 .
            tar -xf {shlex.quote(str(self.archive()))} -C opt/*
            unshare {ours} --mount --net sh -ec {script}""")
        self.assertIn("node0 booted again and read the log", output)
        self.assertIn("hca_core_clock", output)  # only with our provider
        self.assertIn("rxe0", (self.folder / "tmp/devices").read_text())
        self.assertEqual((self.folder / "tmp/written").read_text(), "yes")
        self.assertRegex(output, r"(?s)got 3\n.*need a checkout.*got 2\n")
        self.assertNotRegex(output, "building|compiling|packing|Traceback|"
                            "not found")


class Action(InstallTest):
    def test_example_workflow(self):
        host.require(["cmake", "ibverbs-providers", "librdmacm-dev",
                      "openssh-client"])
        *_, build, use = action.load(
            _PROJECT / ".github/workflows/rdma.yml")["jobs"]["test"]["steps"]
        temp = self.home / "temp"
        temp.mkdir()
        self.env |= {"GITHUB_ACTION_PATH": str(ROOT),
                     "GITHUB_WORKSPACE": str(self.folder),
                     "RXE_FLUSH_CACHE": str(cache_dir()),
                     "RUNNER_TEMP": str(temp),
                     "GITHUB_PATH": str(temp / "path"),
                     "GITHUB_OUTPUT": str(temp / "output"),
                     "GITHUB_STEP_SUMMARY": str(temp / "summary"),
                     "OF_THE_JOB": "a 'b'"}
        shutil.copytree(_PROJECT, self.folder, dirs_exist_ok=True)
        self.sh(build["run"])

        self.sh(action.script("Name this version of rxe-flush"))
        self.assertRegex((temp / "output").read_text(),
                         r"\Akey=rxe-flush-[0-9a-f]{64}\n\Z")
        self.sh(action.script("Build the archive"))
        del self.env["RXE_FLUSH_CACHE"]
        self.assertEqual(self.in_guests(use["with"]).count("1: ok "), 3)
        self.in_guests({"working-directory": "build", "run": """
            ssh node1 printenv OF_THE_JOB > "$GITHUB_STEP_SUMMARY"
            pwd > ../where"""})
        self.assertEqual((temp / "summary").read_text(), "a 'b'\n")
        self.assertEqual((self.folder / "where").read_text(),
                         f"{self.folder}/build\n")
        self.in_guests({"run": "exit $A", "nodes": 1,
                        "options": "--env 'A=7' --env 'B=c d'"}, status=7)
        self.assertIn("unmatched", self.in_guests(
            {"run": "true", "nodes": 1, "options": "'"}, status=1))

    def in_guests(self, inputs, status=0):
        return self.sh(action.script("Run in the guests", inputs), status)
