# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU in which only the device is compiled with ASan and UBSan.

It shares every other object with the ordinary build, so it takes seconds.
ASan's allocator still serves the whole program, and so finds every leak.
"""

import shlex
from collections.abc import Sequence
from pathlib import Path

from rxe_flush.build import qemu

_FOLDER = "sanitized"
_FLAGS = ["-fsanitize=address,undefined", "-fno-omit-frame-pointer", "-Og"]
_RULES = f"""
builddir = {_FOLDER}
rule compile
  command = $argv -MD -MF $out.d -o $out -c $in
  depfile = $out.d
rule link
  command = $argv -o $out
"""


def emulator(variant: qemu.Variant) -> Path:
    folder = qemu.product(variant, "sanitized-device",
                          "building the device with sanitizers", _build,
                          _FLAGS, _RULES)
    return folder / qemu.EMULATOR


def _build(tree: qemu.Tree) -> Path:
    tree.ninja(qemu.EMULATOR)
    plan, objects = _RULES, {}
    for argv, source, output in tree.our_compilations():
        if source.startswith("../src/hw/"):
            objects[output] = f"{_FOLDER}/{output}"
            plan += _edge(f"{objects[output]}: compile {source}", argv)
    link = [objects.get(word, word) for word in tree.command(qemu.EMULATOR)]
    del link[link.index("-o"):link.index("-o") + 2]
    program = f"{_FOLDER}/{qemu.EMULATOR}"
    inputs = " ".join([qemu.EMULATOR, *objects.values()])
    plan += _edge(f"{program}: link {inputs}", link)
    (tree.build / "sanitized.ninja").write_text(plan)
    tree.ninja("-f", "sanitized.ninja")
    return tree.build / program


def _edge(files: str, argv: Sequence[str]) -> str:
    command = shlex.join([*argv, *_FLAGS]).replace("$", "$$")
    return f"build {files}\n  argv = {command}\n"
