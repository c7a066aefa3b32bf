# SPDX-License-Identifier: GPL-2.0-or-later
"""Naming the cause when a user's command failed as something did not start.

Linux says "No such file or directory" of a file that is there, if what should
interpret it is not. Users' own files are all on the host, so it can look.
"""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from . import arch

# Whether the guest can find a program of this name or path.
Finder = Callable[[str], bool]

_NOT_STARTED = (126, 127)
_MAX_WORDS = 100
_SHELL_SYNTAX = re.compile(r"[\s;|&<>()`$*]|^\w+=|"
                           r"^(cd|export|source|ulimit|for|if|while|until)$")


def explain(command: Sequence[str], status: int, share: Path | None,
            finds: Finder = lambda name: True) -> str | None:
    program = command[0]
    lost = status in _NOT_STARTED and not finds(program)
    shared = _on_host(program, share)
    if lost and shared and os.path.isfile(shared) and "/" not in program:
        return f"{program} is not in PATH; write ./{program}"
    if (lost and _SHELL_SYNTAX.search(program)
            and not os.path.lexists(program)
            and not (shared and os.path.lexists(shared))):
        return ("no shell reads the command, so this was taken for a "
                f"program's name; write: -- {shlex.join(_as_meant(command))}")
    words = [*command, *re.findall(r"[^\s;|&<>()'\"]+", " ".join(command))]
    for word in list(dict.fromkeys(words))[:_MAX_WORDS]:
        path = _on_host(word, share)
        if not (path and os.path.lexists(path)):
            if _is_users_file(word) and (lost if word == program
                                         else re.search("[./]", word)):
                return (f"{word} is on the host, and guests see only the "
                        "folder that --share DIR mounts at /share, where the "
                        "command starts")
        elif (word == program and "/" in word or word.endswith(".sh")
              or status in _NOT_STARTED and word.startswith(("./", "/"))):
            if flaw := _flaw(word, path, status, finds):
                return f"{word} {flaw}"
    if lost and "/" not in program:
        return (f"the guest has no program {program!r}; --package NAME adds "
                "one of Debian's, and --share DIR your own")
    if lost and status == 127:
        return (f"the guest has no {program}; " + (
            f"its working directory is the host's {share}" if share
            else "--share DIR gives it a folder of the host's"))
    return None


def explain_in_root(command: Sequence[str], status: int, root: Path,
                    workdir: Path, finds: Finder) -> str | None:
    program = command[0]
    if status not in _NOT_STARTED:
        return None
    if "/" in program:
        path = workdir / program
        if not path.is_relative_to(workdir):
            path = root / path.relative_to(path.anchor)
        flaw = _flaw(program, path, status, finds, f"install it in {root}")
        return flaw and f"{program} {flaw}"
    if finds(program):
        return None
    if os.path.isfile(workdir / program) or _SHELL_SYNTAX.search(program):
        return explain(command, status, workdir, finds)
    return f"{root} has no program {program!r} in PATH"


def _as_meant(command: Sequence[str]) -> list[str]:
    program, *rest = command
    if rest and re.match(r"\w+=", program):
        return ["env", *command]
    return ["sh", "-c", " ".join([program, *map(shlex.quote, rest)])]


def _on_host(word: str, share: Path | None) -> Path | None:
    inner = Path(os.path.normpath(Path("/share", word)))
    if share and word and inner.is_relative_to("/share"):
        return share / inner.relative_to("/share")
    return None


def _is_users_file(word: str) -> bool:
    """A guest has its own /bin/sh, and the like."""
    system = re.match(r"/(s?bin|dev|etc|lib\w*|proc|sys|usr)/", word)
    return not system and os.path.isfile(word)


def _flaw(word: str, path: Path, status: int, finds: Finder,
          cure: str = "") -> str | None:
    """Say why a guest cannot run this shared file."""
    if status == 127 and path.is_symlink() and not finds(word):
        return f"is a link to {path.readlink()}, which the guest lacks"
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return "is a folder" if status == 126 and path.is_dir() else None
    with path.open("rb") as file:
        head = file.read(4096)
    if status == 126 and not path.stat().st_mode & 0o111:
        return "is not executable; use chmod +x"
    if head.startswith(b"\x7fELF"):
        if int.from_bytes(head[18:20], "little") not in arch.ELF_MACHINES:
            return f"is built for another CPU than {arch.NAME}"
        needs = re.search(rb"(/[\w/.+-]*/ld[\w.+-]*\.so[\d.]*)\0", head)
        remedy = "build it in the guest"
    elif head.startswith(b"\xef\xbb\xbf#!"):
        return "has a byte order mark before its #!; save it without one"
    elif re.match(rb"[^\n]*\r\n", head):
        return ("has Windows line endings (CRLF); convert it with: "
                f"sed -i 's/\\r$//' {shlex.quote(str(path))}")
    else:
        needs = re.match(rb"#![ \t]*(?:\S*/env[ \t]+(?:-\S+ +)*)?([^\s\0]+)",
                         head)
        remedy = "--package NAME adds one of Debian's"
    if needs and status in _NOT_STARTED and not finds(os.fsdecode(needs[1])):
        return (f"needs the interpreter {os.fsdecode(needs[1])}, which the "
                f"guest lacks; {cure or remedy}")
    return None
