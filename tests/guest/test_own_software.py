# SPDX-License-Identifier: GPL-2.0-or-later
"""Software that was built on the host, and the folders that it lives in."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rxe_flush import api, host
from rxe_flush.paths import ROOT

from .harness import GuestTest, launcher, launcher_argv
from .test_launcher import LauncherTest
from .trouble import until

LOG = ROOT / "examples/log"
HOST_PACKAGES = ["cmake", "ibverbs-providers", "librdmacm-dev",
                 "openssh-client", "python3-pytest", "rdmacm-utils"]

# CMake gives the program an absolute RPATH, to find this library.
_WITH_LIBRARY = """
file(WRITE ${CMAKE_BINARY_DIR}/extra.c "int extra;")
add_library(extra SHARED ${CMAKE_BINARY_DIR}/extra.c)
target_link_libraries(verbs-test -Wl,--no-as-needed extra)
"""

_CONTAINER = """
set -e
export XDG_RUNTIME_DIR=$(mktemp -d)
cd $XDG_RUNTIME_DIR; mkdir -p rootfs/usr; ln -s usr/lib usr/lib64 rootfs
crun spec --rootless
sed -i 's|"sh"|"/usr/bin/uname", "-n"|; s|"terminal": true|"terminal": false|
    s|"mounts": .|&{"destination":"/usr","source":"/usr","options":["rbind"]},|
' config.json
crun run one
"""


class HostRoot(LauncherTest):
    def setUp(self):
        super().setUp()
        host.require(HOST_PACKAGES)

    def test_cmake_project_with_an_absolute_rpath(self):
        # The linker cannot take a path that has a comma.
        project = Path(self.enterContext(tempfile.TemporaryDirectory(" é")))
        shutil.copytree(ROOT / "examples/ci-project", project,
                        dirs_exist_ok=True)
        with (project / "CMakeLists.txt").open("a") as file:
            file.write(_WITH_LIBRARY)
        self.assertIn(f"[{project}/build]", subprocess.check_output(
            "cmake -B build && cmake --build build && readelf -d "
            "build/verbs-test", shell=True, cwd=project, text=True))
        result = launcher("run", "--root", "/", "--nodes", "2", "--on", "0",
                          "--", "ctest", "--test-dir", "build", "-V",
                          cwd=project)
        self.assertEnded(result, 0)
        self.assertEqual(result.stdout.count(b"1: ok "), 3, result.stdout)
        self.assertNotIn(b"no RoCE frame", result.stderr)
        self.assertNotIn(b"no rxe provider", result.stderr)

    def test_tree_that_changes(self):
        """A program outside the shares is replaced, and then rewritten."""
        program = self.folder / "build" / "program"
        with api.cluster(options=[*map(str, launcher_argv("up")[2:]),
                                  "--root", "/"]) as (node,):
            for text, anew in ("old", True), ("newer", True), ("other", False):
                if anew:
                    shutil.rmtree(program.parent, ignore_errors=True)
                    program.parent.mkdir()
                program.write_text(f"#!/bin/sh\necho {text}")
                program.chmod(0o755)
                until(lambda: node.run([str(program)]).stdout == f"{text}\n")

    def test_pytest_example(self):
        result = subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider",
             ROOT / "examples/pytest"], cwd=self.folder, text=True,
            env={**os.environ, "PYTHONPATH": str(ROOT / "scripts")},
            capture_output=True, timeout=900)
        self.assertIn(" 3 passed in ", result.stdout)


class Containers(LauncherTest):
    def test_user_namespaces_and_cgroups(self):
        host.require([*HOST_PACKAGES, "bubblewrap", "crun"])
        self.folder.chmod(0o755)
        sandbox = ("bwrap --unshare-all --uid 5 --ro-bind / / --proc /proc "
                   "--dev /dev sh -c 'echo $$ $(id -u)'")
        with api.cluster(options=[
                *map(str, launcher_argv("up")[2:]), "--root", "/",
                f"--share={self.folder}:/data"]) as (node,):
            for user in "root", "user":
                result = node.run(f"unshare -Ur id -u; {sandbox}", user=user,
                                  cwd="/data")
                self.assertEqual(result.stdout, "0\n2 5\n")
            self.assertEqual(node.run(_CONTAINER, user="user", cwd="/").stdout,
                             "crun\n")
            self.assertEqual(node.run("ssh node0 unshare -Urn id -u").stdout,
                             "0\n")
            self.assertEqual(node.run(
                "cd /sys/fs/cgroup; mkdir job; echo 0 > job/cgroup.procs; "
                "cat /proc/self/cgroup").stdout, "0::/job\n")


class OtherRoot(LauncherTest):
    def test_tree_with_absolute_links_and_no_provider(self):
        tree, work = self.folder / "tree", self.folder / "work"
        work.mkdir()
        libraries = subprocess.check_output(["ldd", "/bin/sh"], text=True)
        for name in ["/bin/sh", *re.findall(r"\s(/\S+)", libraries)]:
            (tree / name[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(name, tree / name[1:])
        (tree / "data").symlink_to("/var/data")
        before = sorted(tree.rglob("*"))
        result = launcher(
            "run", "--root", tree, "--share", f"{work}:/data/in", "--tty",
            "--", "sh", "-c", "echo /* > /new; read all < /new; "
            'echo "$all" > seen; test -t 1 && pwd > /var/data/in/where',
            cwd=work)
        self.assertEnded(result, 0, "no rxe provider", "ibverbs-providers")
        self.assertNotIn("/share", (work / "seen").read_text().split())
        self.assertIn("/data", (work / "seen").read_text().split())
        self.assertEqual((work / "where").read_text(), f"{work}\n")
        self.assertEqual(sorted(tree.rglob("*")), before)


class Streams(LauncherTest):
    def test_terminal_gets_the_end_of_input(self):
        result = launcher("run", "--tty", "--", "wc", "-c", input=b"a\nbc")
        self.assertEnded(result, 0)
        self.assertTrue(result.stdout.endswith(b"4\r\n"), result.stdout)


class Links(LauncherTest):
    def test_guest_cannot_redirect_the_launchers_files(self):
        share, other = self.folder / "share", self.folder / "other"
        share.mkdir()
        other.write_text("mine")
        with api.cluster(share=share, options=[
                "--pmem", str(share), "--pmem-size", "32M"]) as cluster:
            node, = cluster
            node.run(["ln", "-sf", str(other), "/share/node0.pmem"])
            node.kill()
            cluster.boot(node)
            node.run("test -c /dev/dax0.0")
        self.assertEqual(other.read_text(), "mine")


class Ssh(GuestTest):
    def test_between_nodes(self):
        result = self.nodes[0].run(
            "echo x > /tmp/sent && scp /tmp/sent user@node1:/tmp/got && "
            "ssh node1 'echo $RXF_NODE $RXF_DEV; cat /tmp/got; exit 3'",
            check=False)
        self.assertEqual((result.status, result.stdout, result.stderr),
                         (3, f"1 {self.nodes[1].device}\nx\n", ""))


class Api(LauncherTest):
    def test_power_cycle(self):
        with api.cluster(pmem=self.folder,
                         options=["--pmem-size=32M"]) as guests:
            node, = guests
            guests.install("log-target", [LOG / "log-target.c", LOG / "log.h"])
            guests.install("log-writer", [LOG / "log-writer.c", LOG / "log.h"])
            target = node.serve(["log-target"])
            node.run("log-writer node0 3 --no-flush")
            target.wait()
            self.assertGreater(api.power_cycle(guests, node).size, 0)
            node.run("test -e /dev/dax0.0 && ! which log-target")
