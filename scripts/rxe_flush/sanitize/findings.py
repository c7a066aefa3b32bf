# SPDX-License-Identifier: GPL-2.0-or-later
"""A cluster's findings: gathered from its devices, folded and worded."""

import dataclasses
import json
import textwrap
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import disk
from ..paths import reopening
from ..progress import indent, say
from ..vm.config import SOFT_ROCE, Config
from ..vm.node import Node
from . import suppressions, symbols

STATUS = 66  # as ThreadSanitizer's
UNCHECKED = "unchecked"
_WIDTH = 76


@dataclass
class Finding:
    """The first of its kind. What the device cannot know is None."""

    rule: str
    severity: str
    message: str
    fix: str
    node: str
    stack: list[symbols.Frame]
    process: str | None = None
    pid: int | None = None
    qp: int | None = None
    wr_id: int | None = None
    opcode: str | None = None
    address: int | None = None
    cause: str | None = None
    cause_stack: list[symbols.Frame] = field(default_factory=list)
    count: int = 0
    suppressed: bool = False

    @property
    def fails(self) -> bool:
        return self.severity == "error" and not self.suppressed

    @property
    def names(self) -> list[str]:
        """What a suppression can match."""
        return [name for name in (self.process, *(
            name for frame in (*self.stack, *self.cause_stack)
            for name in (frame.function, frame.file, frame.object,
                         frame.line and f"{frame.file}:{frame.line}")))
                if isinstance(name, str)]

    @property
    def title(self) -> str:
        who = f", in {self.process}" if self.process else ""
        return _printable(f"{self.severity}: {self.rule} on {self.node}{who}"
                          + (f" (pid {self.pid})" if self.pid else ""))

    @property
    def verb(self) -> str:
        """What the stack is of."""
        return ("posted" if self.opcode and self.rule != "lost-wakeup"
                else "sleeps")

    def __str__(self) -> str:
        request = [
            *([f"{self.opcode} with wr_id {_number(self.wr_id or 0)}"]
              if self.opcode else []),
            *([f"QP {self.qp:#x}"] if self.qp else []),
            *([f"address {self.address:#x}"] if self.address else [])]
        return f"sanitizer: {self.title}\n" + indent(map(_printable, [
            *([", ".join(request)] if request else []),
            *textwrap.wrap(self.message, _WIDTH),
            *_calls(self.verb, self.stack),
            *_calls(self.cause, self.cause_stack),
            *textwrap.wrap(f"To fix it: {self.fix}", _WIDTH)]))


def _calls(verb: str | None, stack: list[symbols.Frame]) -> list[str]:
    return [f"{verb} at:", *symbols.lines(stack)] if stack else []


def _number(value: int) -> str:
    """A large wr_id is a pointer."""
    return str(value) if value < 1 << 20 else hex(value)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text)


class Findings:
    """Reads the user's suppressions when it is made."""

    def __init__(self, config: Config, nodes: Sequence[Node]) -> None:
        self._config = config
        self._nodes = nodes
        self._suppressions = [it for path in config.suppressions
                              for it in suppressions.read(path)]
        self._lock = threading.RLock()
        self._found: dict[tuple[object, ...], Finding] = {}
        self._shown: set[int] = set()
        self._taken: dict[int, int] = {}
        self._file = config.findings.open("wb") if config.findings else None
        self._written: str | None = None
        self._write()

    def all(self) -> list[Finding]:
        """Ask the devices, and bring the JSON report up to date."""
        with self._lock:
            counts: dict[tuple[object, ...], int] = {}
            for node in self._nodes:
                for raw in (*node.findings(), *self._unsanitized(node)):
                    key = (node.name, *map(raw.get, ("rule", "process",
                                                     "opcode", "stack",
                                                     "cause_stack")),
                           raw["rule"] == UNCHECKED and raw["message"])
                    if key not in self._found:
                        self._found[key] = self._adopt(node, raw)
                    counts[key] = counts.get(key, 0) + raw["count"]
            for key, count in counts.items():
                self._found[key].count = count
            # By node, so that the order does not depend on when we asked.
            self._found = {key: self._found[key]
                           for key in (*counts, *self._found)}
            self._write()
            return list(self._found.values())

    def forget(self) -> None:
        """The nodes have gone back to before any was made."""
        with self._lock:
            self._found, self._shown, self._taken = {}, set(), {}
            for node in self._nodes:
                node.forget_reports()

    def show_new(self) -> None:
        for finding in self.all():
            # The summary says all that there is to say of a gap.
            if not (finding.suppressed or finding.rule == UNCHECKED
                    or id(finding) in self._shown):
                self._shown.add(id(finding))
                say(str(finding))

    def take(self, node: Node) -> list[Finding]:
        """Return what has happened on a node, or again, since last time."""
        with self._lock:
            grown = [it for it in self.all() if it.node == node.name
                     and it.count > self._taken.get(id(it), 0)]
            self._taken |= {id(it): it.count for it in grown}
        return [it for it in grown if not it.suppressed]

    def conclude(self) -> int:
        """Show the rest, and a summary. Return the status that they give."""
        if not self._config.sanitized:
            return 0
        self.show_new()
        say(summary(self._found.values()))
        return status(self._found.values())

    def _unsanitized(self, node: Node) -> list[dict[str, Any]]:
        config = self._config
        if not config.sanitized or (node.index in config.sanitized and
                                    SOFT_ROCE not in config.kinds(node.index)):
            return []
        return [{"rule": UNCHECKED, "severity": "note", "count": 1,
                 "message": "it has a NIC with no sanitizer, such as "
                            "Soft-RoCE, and nothing on that is checked",
                 "fix": "Give the node an rxe-flush NIC that has it on."}]

    def _adopt(self, node: Node, raw: dict[str, Any]) -> Finding:
        fields: dict[str, Any] = {**raw, "node": node.name, **{
            name: symbols.frames(node, raw.get(name, ""))
            for name in ("stack", "cause_stack")}}
        finding = Finding(**fields)
        finding.suppressed = any(it.covers(finding.rule, finding.names)
                                 for it in self._suppressions)
        return finding

    def _write(self) -> None:
        text = json.dumps(as_json(self._found.values()), indent=2) + "\n"
        if self._file and text != self._written:
            with disk.writing(path := reopening(self._file)):
                path.write_text(text)
            self._written = text


def as_json(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    return [dataclasses.asdict(finding) for finding in findings]


def status(findings: Iterable[Finding]) -> int:
    return STATUS if any(finding.fails for finding in findings) else 0


def _gap_lines(gap: Finding) -> list[str]:
    calls = [it for it in gap.stack if not it.is_cxx_library][:2]
    return [*textwrap.wrap(f"{gap.title.removeprefix('note: ')}: "
                           f"{gap.message}", _WIDTH, subsequent_indent="  "),
            *(_printable(f"  {words} {call}") for words, call
              in zip((f"{gap.verb} at", "called by"), calls))]


def summary(findings: Iterable[Finding]) -> str:
    everything = list(findings)
    shown = [it for it in everything if not it.suppressed]
    errors = sum(it.fails for it in shown)
    gaps = [it for it in shown if it.rule == UNCHECKED]
    made = [it for it in shown if it.rule != UNCHECKED]
    counts = [(errors, "error"), (len(made) - errors, "note")]
    words = [f"{count} {noun}{'s' * (count > 1)}"
             for count, noun in counts if count]
    if gaps:
        words = [*(words or ["no errors"]), "but not all was checked"]
    words = words or ["no findings"]
    if hidden := len(everything) - len(shown):
        words.append(f"{hidden} suppressed")
    lines = [*(f"{it.title}, " + (f"{it.count} times" if it.count > 1
                                  else "once") for it in made),
             *(line for it in gaps for line in _gap_lines(it))]
    return "\n".join([f"sanitizer: {', '.join(words)}",
                      *(indent([line]) for line in lines)])
