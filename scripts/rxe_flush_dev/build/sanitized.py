# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU in which only the device is compiled with sanitizers.

It shares every other object with the ordinary build, so it takes seconds.
ASan's allocator still serves the whole program, and so finds every leak. TSan
still sees every mutex.
"""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rxe_flush.build import qemu

MEMORY, THREADS = "address,undefined", "thread"

# This takes its place, and tells TSan what it would not see.
_COROUTINES = "libqemuutil.a.p/util_coroutine-ucontext.c.o"
_ANNOTATIONS = "../src/tests/lib/tsan.c"
_WRAPPED = ["g_mutex_lock", "g_mutex_unlock", "pthread_mutex_lock",
            "pthread_mutex_unlock", "pthread_cond_wait"]
_RULES = """
rule compile
  command = $argv -MD -MF $out.d -o $out -c $in
  depfile = $out.d
rule link
  command = $argv -o $out
"""


def emulator(variant: qemu.Variant, sanitizers: str = MEMORY) -> Path:
    name = sanitizers.partition(",")[0]
    flags = [f"-fsanitize={sanitizers}", "-fno-omit-frame-pointer", "-Og"]
    folder = qemu.product(variant, f"{name}-sanitized-device",
                          "building the device with sanitizers",
                          partial(_build, f"{name}-sanitized", flags), flags,
                          _RULES)
    return folder / qemu.EMULATOR


def _build(folder: str, flags: Sequence[str], tree: qemu.Tree) -> Path:
    tree.ninja(qemu.EMULATOR)
    plan, objects = f"builddir = {folder}{_RULES}", {}
    for argv, source, output in tree.our_compilations():
        if source.startswith("../src/hw/"):
            objects[output] = f"{folder}/{output}"
            plan += _edge(f"{objects[output]}: compile {source}",
                          [*argv, *flags])
    link = [objects.get(word, word) for word in tree.command(qemu.EMULATOR)]
    if f"-fsanitize={THREADS}" in flags:
        argv = tree.command(_COROUTINES)
        objects[_COROUTINES] = f"{folder}/{_COROUTINES}"
        plan += _edge(f"{objects[_COROUTINES]}: compile {_ANNOTATIONS}",
                      argv[:argv.index("-MD")])
        link[1:1] = [objects[_COROUTINES],
                     *(f"-Wl,--wrap={name}" for name in _WRAPPED)]
    del link[link.index("-o"):link.index("-o") + 2]
    program = f"{folder}/{qemu.EMULATOR}"
    inputs = " ".join([qemu.EMULATOR, *objects.values()])
    plan += _edge(f"{program}: link {inputs}", [*link, *flags])
    (tree.build / f"{folder}.ninja").write_text(plan)
    tree.ninja("-f", f"{folder}.ninja")
    return tree.build / program


def _edge(files: str, argv: Sequence[str]) -> str:
    command = shlex.join(argv).replace("$", "$$")
    return f"build {files}\n  argv = {command}\n"
