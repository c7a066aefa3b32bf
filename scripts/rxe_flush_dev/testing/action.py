# SPDX-License-Identifier: GPL-2.0-or-later
"""The GitHub action's shell steps, for tests to run as a runner would."""

import importlib
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rxe_flush import host
from rxe_flush.paths import ROOT


def load(path: Path = ROOT / "action.yml") -> Any:
    host.require(["python3-yaml"])
    return importlib.import_module("yaml").safe_load(path.read_text())


def script(name: str, given: Mapping[str, object] = {}) -> str:
    """Return a command for sh that runs this step, with these inputs."""
    action = load()
    step, = (it for it in action["runs"]["steps"] if it.get("name") == name)

    def expand(text: str) -> str:
        return re.sub(r"\$\{\{ inputs\.(\S+) }}", lambda it: str(given.get(
            it[1], action["inputs"][it[1]].get("default"))), text)

    return shlex.join([
        "env", "--chdir", expand(step.get("working-directory", ".")),
        *(f"{k}={expand(text)}" for k, text in step.get("env", {}).items()),
        "bash", "-eo", "pipefail", "-c", step["run"]])
