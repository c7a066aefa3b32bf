# SPDX-License-Identifier: GPL-2.0-or-later
"""The top-level meson project: the engine and its unit tests."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from rxe_flush import cache
from rxe_flush.build import upstream
from rxe_flush.paths import ROOT
from rxe_flush.step import Step


@contextlib.contextmanager
def built(name: str, *options: str) -> Iterator[Path]:
    """Build with these meson options, and lend the build folder."""
    tools = upstream.fetch()
    key = cache.digest(ROOT, options, tools.folder.name)
    with cache.work_tree(name, key) as folder:
        with Step(f"building the engine ({name})", name) as step:
            if not (folder / "build.ninja").exists():
                step.run(*tools.meson, "setup", *options, folder, ROOT,
                         env=tools.environment)
            step.run("ninja", "-C", folder, "all", "meson-test-prereq",
                     env=tools.environment)
        yield folder
