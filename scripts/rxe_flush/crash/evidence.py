# SPDX-License-Identifier: GPL-2.0-or-later
"""What a check was given: the target's pmem, and /trial.

A check may repair or ruin both, so they are copied before each.
"""

import shutil
import tempfile
from pathlib import Path

from ..errors import Error, UsageError
from ..vm import pmem
from ..vm.node import Node

TRIAL = "trial"
TRACE = "trace.json"

_STAGE = "evidence"


def stage(target: Node, trial: Path, scratch: Path) -> None:
    assert target.machine.pmem
    folder = scratch / _STAGE
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    target.machine.pmem.copy_data(pmem.path_of(folder, target.index))
    pmem.copy_sparsely(trial, folder)


def keep(scratch: Path, parent: Path, name: str) -> Path:
    """Move the last check's inputs to a new folder in `parent`."""
    if parent.resolve() != parent:
        raise Error(f"{parent} has been replaced by a link")
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=parent))
    pmem.copy_sparsely(*(scratch / _STAGE).iterdir(), folder)
    return folder


def validate(kept: Path, target: int) -> None:
    if not (pmem.path_of(kept, target).is_file() and (kept / TRIAL).is_dir()):
        raise UsageError(f"--recheck: {kept} was not kept from a violation "
                         f"with node{target} as the target")


def put_back(kept: Path, target: Node, trial: Path) -> None:
    """The target must be off."""
    assert target.machine.pmem
    image = pmem.path_of(kept, target.index)
    if image.stat().st_size != target.machine.pmem.size:
        raise UsageError(f"--recheck: {image} is not the size of the target's "
                         "pmem; see --pmem-size")
    if pmem.mode_of(image) != target.machine.pmem.mode:
        raise UsageError(f"--recheck: {image} is not of the mode of the "
                         "target's pmem; see --pmem-mode")
    shutil.rmtree(trial)
    pmem.copy_sparsely(image, kept / TRIAL, trial.parent)
