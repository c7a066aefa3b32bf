# SPDX-License-Identifier: GPL-2.0-or-later
"""The source lines of the posts and the stores that a power failure lost.

The timeline has each write of a QP, with its post. A stack for each store
would slow every trial down, so stores are followed only in one more trial at
the same crash point, and only to the bytes that were lost.
"""

import re
from collections.abc import Iterable, Sequence
from functools import partial

from .. import arch
from ..errors import Timeout
from ..sanitize import symbols
from ..vm import timeline
from ..vm.node import Node
from . import power
from .plan import CrashPoint
from .power import Loss, Range
from .rig import Rig
from .trial import Inconclusive, Subject
from .unwind import Store, Unwinder

_MAX_SOURCES = 3  # of one range
_MAX_BYTES = 1 << 16  # of one range, whose posts are looked for
_SAMPLES = 6  # of one range's bytes, whose stores are
_READELF = ["readelf", "--debug-dump=frames-interp"]
_WRITE = re.compile(
    r'(0x\w+) +write pmem .*?offset=(0x\w+) bytes=(\d+)(?: request="?(.*?)"? '
    r'poster=(\w+)(?: source="?(.*?)"?)?)?$', re.MULTILINE)


def of_posts(guests: Rig, target: Node, losses: Sequence[Loss]) -> list[Loss]:
    """Name the posts, from the timeline of the trial that has just ended."""
    assert guests.cluster.timeline
    events = guests.cluster.timeline.text(f"--where=node={target.name}",
                                          "--where=kind=pmem,note")
    start = power.data_offset(target)
    return [
        loss.with_sources({
            it: _posts(_WRITE.findall(text), it, start)
            for it in loss.shown if it.qp is not None})
        for loss, text in zip(losses, [*events.split(power.NOTE), *[""] * 2])]


def _posts(writes: Sequence[tuple[str, ...]], lost: Range,
           start: int) -> list[str]:
    """What is lost of each byte is the last write to it."""
    size = min(lost.length, _MAX_BYTES)
    unexplained, found = (1 << size) - 1, []
    for qp, offset, length, request, poster, source in reversed(writes):
        first = int(offset, 16) - start - lost.offset
        low, high = max(first, 0), min(first + int(length), size)
        if int(qp, 16) != lost.qp or low >= high:
            continue
        if (mask := (1 << high) - (1 << low)) & unexplained and request:
            found.append(f"{request} posted by {poster}"
                         + f" at {source}" * bool(source))
        if not (unexplained := unexplained & ~mask):
            break
    return _few(reversed(found))


def of_stores(guests: Rig, subject: Subject, point: CrashPoint,
              losses: Sequence[Loss]) -> list[Loss]:
    """Name the stores, of those ranges that another trial loses as well."""
    offsets = {offset for loss in losses for it in loss.shown if it.by_cpu
               for offset in _samples(it)}
    if not offsets:
        return list(losses)
    try:
        again = guests.follow_stores(subject, point, sorted(offsets))
    except (Inconclusive, Timeout):
        return list(losses)
    target = guests.cluster[subject.target]
    unwinder = Unwinder(again.loaded,
                        partial(symbols.inspect, target, _READELF))
    named = []
    for loss, second, stores in zip(losses, again.losses, again.stores):
        same = {(it.offset, it.length) for it in second.ranges if it.by_cpu}
        places = _places(target, unwinder, stores)
        named.append(loss.with_sources({
            it: _few(filter(None, map(places.get, _samples(it))))
            for it in loss.shown
            if it.by_cpu and (it.offset, it.length) in same}))
    return [*named, *losses[len(named):]]


def _samples(lost: Range) -> list[int]:
    return sorted({lost.offset + (lost.length - 1) * k // (_SAMPLES - 1)
                   for k in range(_SAMPLES)})


def _places(target: Node, unwinder: Unwinder,
            stores: dict[int, Store]) -> dict[int, str]:
    stacks = symbols.stacks(target, [*map(unwinder.stack, stores.values())])
    return {offset: "stored by the kernel" if store.pc >= arch.KERNEL_SPACE
            else f"stored at {timeline.source(stack)}"
            for (offset, store), stack in zip(stores.items(), stacks)
            if store.pc >= arch.KERNEL_SPACE or timeline.source(stack)}


def _few(sources: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(sources))[:_MAX_SOURCES]
