# SPDX-License-Identifier: GPL-2.0-or-later
"""The GitHub action's decisions. tests/install runs it with real guests."""

import os
import re
import subprocess

from rxe_flush import process
from rxe_flush.paths import ROOT
from rxe_flush_dev.testing import action

from .support import LauncherTest


class Workflow(LauncherTest):
    def test_actions_run_on_node_24(self):
        text = "".join((ROOT / name).read_text() for name in (
            "action.yml", "examples/ci-project/.github/workflows/rdma.yml"))
        first_on_node_24 = {"checkout": 5, "cache/restore": 5, "cache/save": 5}
        used = dict(re.findall(r"uses: actions/(\S+)@v(\d+)", text))
        self.assertEqual(used.keys(), first_on_node_24.keys())
        for name, major in used.items():
            self.assertGreaterEqual(int(major), first_on_node_24[name], name)


class Steps(LauncherTest):
    """The programs that they run are stand-ins, in the test's folder."""

    def program(self, name, body):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    def sh(self, script, status=0, **env):
        # So that root, too, finds a device closed.
        drop = ["setpriv", "--bounding-set=-dac_override"] * (not os.geteuid())
        result = subprocess.run(
            [*drop, "sh", "-c", script], cwd=self.folder, text=True,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env={
                "PATH": f"{self.folder}:{process.SYSTEM_PATH}",
                "GITHUB_ACTION_PATH": self.folder, "RUNNER_TEMP": self.folder,
                "GITHUB_WORKSPACE": self.folder, **env})
        self.assertEqual(result.returncode, status, result.stdout)
        return result.stdout

    def test_old_python_ends_the_job_before_anything_is_built(self):
        script = action.script(action.load()["runs"]["steps"][0]["name"])
        self.sh(script, GITHUB_ACTION_PATH=ROOT)
        self.program("rxe-flush", "exit 1")
        self.assertRegex(self.sh(script, 1), "::error::.*actions/setup-python")

    def test_kvm_is_opened_only_on_githubs_own_runners(self):
        device = self.folder / "kvm"
        script = action.script("Open KVM to the job").replace("/dev/k", "k")
        self.program("sudo", 'echo "$*" >> asked; case $2 in tee) cat;; esac; '
                     '[ "$3" != trigger ] || chmod a+rw kvm')
        self.assertEqual(self.sh(script, RUNNER_ENVIRONMENT="github-hosted"),
                         "")
        device.touch(0)
        self.assertIn("::notice::kvm is closed",
                      self.sh(script, RUNNER_ENVIRONMENT="self-hosted"))
        self.assertFalse((self.folder / "asked").exists())
        self.assertEqual(self.sh(script, RUNNER_ENVIRONMENT="github-hosted"),
                         "")
        device.chmod(0)
        self.program("sudo", "exit 1")
        self.assertIn("::notice::",
                      self.sh(script, RUNNER_ENVIRONMENT="github-hosted"))

    def test_container_builds_unless_the_runner_can(self):
        self.program("docker", "echo by docker")
        self.program("rxe-flush", """case $1 in
            doctor) echo "$NAMESPACES namespaces:"; echo "$MIRROR mirror:" ;;
            package) echo by runner ;; esac""")
        for namespaces, mirror, builder in (("ok", "ok", "runner"),
                                            ("MISSING", "ok", "docker"),
                                            ("ok", "MISSING", "docker")):
            printed = self.sh(action.script("Build the archive"),
                              NAMESPACES=namespaces, MIRROR=mirror)
            self.assertEqual(re.findall(r"by (\w+)", printed), [builder])

    def test_jobs_variables_and_folder_are_passed_on(self):
        (self.folder / "build").mkdir()
        self.program("rxe-flush/rxe-flush",
                     'printf "%s\\n" "$PWD" "$NODES$home" "$@"')
        folder, values, *words = self.sh(
            action.script("Run in the guests", {
                "run": "true", "working-directory": "build",
                "options": "--env 'A=b c'"}),
            NODES="mine", home="!", USER="runner").splitlines()
        self.assertEqual((folder, values), (f"{self.folder}/build", "mine!"))
        self.assertLessEqual({"--env=NODES", "--env=home", "A=b c"}, {*words})
        self.assertFalse({"--env=USER", "--env=RXF_NODES", ""} & {*words})
