# SPDX-License-Identifier: GPL-2.0-or-later
"""The options that describe guests, which several commands share."""

import argparse
import dataclasses
import math
import os
import re
from fractions import Fraction
from pathlib import Path
from typing import Any

from . import limits
from .errors import UsageError
from .vm import config, disturbances
from .vm.config import Config, DeviceOption, Mount, Place

_UNITS = {"k": 10, "m": 20, "": 20, "g": 30, "t": 40}
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_NUMBER = r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})"


class _Once(argparse.Action):
    """Stores a value, which no later one may silently replace."""

    def __call__(self, parser: argparse.ArgumentParser,
                 namespace: argparse.Namespace, value: object,
                 option: str | None = None) -> None:
        given = vars(namespace).setdefault("given", {})
        if option and given.setdefault(self.dest, value) != value:
            raise argparse.ArgumentError(
                self, f"given twice, as {given[self.dest]} and as {value}; "
                "it takes only one value")
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)
        self.register("action", None, _Once)


def size(text: str) -> int:
    """Read `1g`, `1GiB`, `1.5 GB` or, as QEMU does, a bare count of MiB."""
    match = re.fullmatch(rf"{_NUMBER}\s*(?:([kmgt])(?:i?b|i)?)?",
                         text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a size such as 512M or 2GiB")
    return math.ceil(Fraction(match[1]) * (1 << _UNITS[match[2] or ""]))


def seconds(text: str) -> float:
    match = re.fullmatch(rf"{_NUMBER}\s*(s|m|min|h|)", text.strip().lower())
    if not match or not float(match[1]):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a time above zero, such as 90 or 5m")
    return float(match[1]) * _SECONDS[match[2]]


def path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    try:
        given = Path(text).expanduser()
        # A pipe such as /dev/fd/63 has no other name.
        return given.absolute() if given.is_fifo() else given.resolve()
    except RuntimeError as error:
        raise argparse.ArgumentTypeError(f"{text}: {error}") from None


def share(text: str) -> tuple[Path, Path | None]:
    """Read DIR or DIR:/PATH. A folder's own name may have a colon."""
    source, colon, target = text.rpartition(":/")
    if not colon or os.path.isdir(text):
        return path(text), None
    return path(source), Path(os.path.normpath("/" + target.lstrip("/")))


def variable(text: str) -> list[tuple[str, str]]:
    """Read NAME=VALUE, or NAME for the host's value, if it has one."""
    name, equals, value = text.partition("=")
    if not re.fullmatch(r"\S+", name):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME or NAME=VALUE")
    if equals:
        return [(name, value)]
    return [(name, os.environ[name])] if name in os.environ else []


def session_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text) or len(text.encode()) > 64:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a name: use letters, digits, _, . and -, in up "
            "to 64 bytes")
    return text


def names(text: str) -> list[str]:
    if found := text.lower().replace(",", " ").split():
        return found
    raise argparse.ArgumentTypeError("the name is empty")


def node(text: str) -> int:
    if match := re.fullmatch(r"(?:node)?([0-9]{1,9})", text.strip().lower()):
        return int(match[1])
    if re.fullmatch(config.PLACE, text.strip().lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is a NIC, and this is for "
                                         "a whole node")
    raise argparse.ArgumentTypeError(f"{text!r} is not a node, such as 0 or "
                                     "node0")


def node_list(text: str) -> list[int]:
    return [node(name) for name in names(text)]


def seed(text: str) -> int:
    word = text.strip().lower()
    if re.fullmatch(r"[0-9]{1,20}|0x[0-9a-f]{1,16}", word):
        if (value := int(word, 16 if "x" in word else 10)) < 1 << 64:
            return value
    raise argparse.ArgumentTypeError(
        f"the seed must be a whole number below 2^64, not {text!r}; put -- "
        "before the command")


def platform(text: str) -> list[DeviceOption]:
    name = re.sub("[_ ]", "-", text.strip().lower())
    if name not in config.PLATFORMS:
        raise argparse.ArgumentTypeError(
            f"unknown platform {text!r}; choose from "
            f"{', '.join(config.PLATFORMS)}")
    return [DeviceOption("platform", name, given_by="--platform")]


def _placed(text: str) -> tuple[Place | None, str]:
    """Split `[nodeK[.J]:]REST`."""
    match = re.match(rf"({config.PLACE}):", text.strip(), re.IGNORECASE)
    if not match:
        return None, text.strip()
    return Place.parse(match[1]), text.strip()[match.end():]


def _option(name: str, value: str, place: Place | None,
            given_by: str) -> DeviceOption:
    node, rail = place or (None, None)
    return DeviceOption(name, value, node, rail, given_by)


def nic_limits(text: str) -> list[DeviceOption]:
    place, name = _placed(text)
    return [_option("limits", limits.as_property(limits.named(name)), place,
                    "--limits")]


def shuffle(text: str) -> list[DeviceOption]:
    return [DeviceOption("shuffle", str(seed(text)), given_by="--shuffle")]


def device_option(text: str) -> DeviceOption:
    place, setting = _placed(text)
    if not (match := re.fullmatch(r"([\w.-]+)=(.*)", setting, re.ASCII)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not NAME=VALUE or nodeK:NAME=VALUE")
    return _option(match[1], match[2], place, DeviceOption.given_by)


def faults(text: str) -> list[DeviceOption]:
    """Split `[nodeK[.J]:]drop=1%,seed=7` into properties of the device."""
    place, settings = _placed(text)
    options = []
    for setting in settings.rstrip(",").split(","):
        name, _, value = (part.strip() for part in setting.partition("="))
        name = name.lower().replace("_", "-").removeprefix(config.FAULT_PREFIX)
        # In a rate, B and b differ.
        options.append(_option(config.FAULT_PREFIX + name,
                               value if name == "rate" else value.lower(),
                               place, "--fault"))
    return options


def add_qemu_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--qemu-src", type=path, metavar="DIR",
        help="build from a copy of this QEMU tree, not from Debian's")


def kernel(text: str) -> str:
    return text.lower() if text.lower() in config.KERNELS else str(path(text))


def add_kernel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kernel", type=kernel, metavar="stable|backports|PATH",
        default=config.STABLE,
        help="the guests' kernel: stable (default) is Debian 13's Linux 6.12, "
        "backports is Linux 7.3 from trixie-backports, or its newest once it "
        "has no 7.3, and PATH is a tree in which you have built one")


def add_build_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nic", type=names, action="extend", metavar="KIND[,KIND...]",
        help="for all nodes, or for each: rxe-flush (default), or soft-roce "
        "(rdma_rxe over virtio-net); nodeK[.J]:KIND is for one node or NIC")
    parser.add_argument(
        "--package", type=names, action="extend", default=[], metavar="NAME",
        help="add a Debian package to the guest image; may be repeated")
    add_kernel(parser)
    add_qemu_source(parser)


def add_guest_options(
        parser: argparse.ArgumentParser, default_nodes: int = 1,
        pmem_help: str = "give each node an NVDIMM, kept in DIR/nodeK.pmem",
        explores: bool = False) -> None:
    parser.set_defaults(default_nodes=default_nodes)
    add = parser.add_argument
    add("--nodes", type=int, metavar="N",
        help="guests on one network (default: one for each of several --nic "
        f"kinds, or {default_nodes})")
    add("--rails", type=int, default=Config.rails, metavar="N",
        help="NICs in each node, each on a network of its own (default: 1)")
    add_build_options(parser)
    add("--provider", type=str.lower, choices=config.PROVIDERS,
        default=Config.provider,
        help="what libibverbs drives the device with: our own provider (the "
        "default), or rdma-core's for Soft-RoCE")
    add("--root", type=path, metavar="DIR",
        help="run commands in this tree, which is not changed, and in the "
        "current folder, which is; / is the host's own")
    add_env(parser)
    add("--share", type=share, action="append", default=[],
        metavar="DIR[:PATH]",
        help="host folder to mount at /share, as the working directory; "
        "further ones, and all with --root, are at their own path or at PATH")
    add("--pmem", type=path, metavar="DIR", help=pmem_help)
    add("--pmem-size", type=size, metavar="SIZE",
        help="size of new pmem files (default: 256M)")
    add("--pmem-mode", type=str.lower, choices=config.PMEM_MODES,
        help="what new pmem files become: /dev/dax0.0 (the default), or a DAX "
        "file system at /pmem")
    add("--pcap", type=path, metavar="FILE", help="capture the network")
    add("--trace", type=path, metavar="FILE",
        help="write a timeline of all nodes' posts, packets and completions, "
        "for Perfetto or `trace`")
    add("--trace-size", type=size, default=Config.trace_size, metavar="SIZE",
        help="memory for each node's last events, of 64 bytes each (default: "
        "16M)")
    add("--accel", type=str.lower, choices=config.ACCELERATORS, default="auto",
        help="auto (default) is KVM if it works here, or else TCG")
    add("--memory", type=size, default=Config.memory, metavar="SIZE",
        help="RAM of each guest (default: 1G)")
    add("--cpus", type=int, default=Config.cpus, metavar="N",
        help="CPUs of each guest (default: 1)")
    add("--device-option", type=device_option, action="append", default=[],
        metavar="[nodeK[.J]:]NAME=VALUE",
        help="set a property of the device; may be repeated")
    add("--platform", type=platform, action="extend", dest="device_option",
        metavar="|".join(config.PLATFORMS),
        help="what makes a remote write durable (default: strict)")
    add("--fault", type=faults, action="extend", dest="device_option",
        metavar="[nodeK[.J]:]NAME=VALUE[,...]",
        help="inject faults, such as drop=1%%,delay=2ms,seed=7; may be "
        "repeated")
    _add_strictness(parser, explores)
    _add_seed(parser, explores)


def _add_seed(parser: argparse.ArgumentParser, explores: bool) -> None:
    add = parser.add_argument
    if explores:
        parser.set_defaults(disturb=[], journal=None)
        add("--seed", type=seed, default=1, metavar="N",
            help="the first seed to try (default: 1)")
        return
    add("--seed", type=seed, metavar="N",
        help="run in virtual time, and the same way whenever the seed and the "
        "inputs are the same")
    add("--disturb", type=disturbances.parse, action="extend", default=[],
        metavar="all|LIST", help="with --seed: preempt threads, stall CPUs "
        "and delay frames, as explore does")
    add("--journal", type=path, metavar="FILE",
        help="with --seed: say how the run differs from the one in this file, "
        "or write the file if there is none")


def _add_strictness(parser: argparse.ArgumentParser, explores: bool) -> None:
    def checked(text: str) -> str:
        if explores and path(_placed(text)[1]).is_fifo():
            raise argparse.ArgumentTypeError(
                f"{text} is a pipe, but explore reads it more than once")
        return text

    add = parser.add_argument
    add("--sanitize", action="append_const", dest="device_option",
        const=DeviceOption(config.SANITIZE, "on", given_by="--sanitize"),
        help="report misuse of verbs; with a finding and no other failure, "
        "the status is 66")
    add("--suppress", type=lambda text: path(checked(text)), action="append",
        default=[], metavar="FILE",
        help="leave out the findings that its lines of RULE:PATTERN match")
    add("--findings", type=path, metavar="FILE",
        help="write the sanitizer's findings there too, as JSON")
    add("--limits", type=lambda text: nic_limits(checked(text)),
        action="extend", dest="device_option", metavar="[nodeK[.J]:]NIC",
        help=f"take the limits and features of {', '.join(limits.NICS)}, or "
        "those in a file")
    add("--shuffle", type=shuffle, action="extend", dest="device_option",
        metavar="SEED", help="do what hardware may do and seldom does")


def add_env(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env", type=variable, action="extend", default=[],
        metavar="NAME[=VALUE]",
        help="set a variable, by default to the host's value; may be repeated")


def add_name(parser: argparse.ArgumentParser,
             text: str = "which guests (default: default)") -> None:
    parser.add_argument("--name", type=session_name, help=text)


def add_on(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "--on", type=node_list, action="extend", metavar="K[,K...]",
        help=f"run {what} only on these nodes; the others stay up")


def add_run_options(parser: argparse.ArgumentParser, what: str) -> None:
    """Add those of the commands that boot guests, run `what`, and end."""
    add_on(parser, what)
    add_name(parser, "let exec, shell, fault and status join the guests by "
             "this name")
    parser.add_argument("--keep", action="store_true",
                        help="leave the guests up after a failure")


def chosen_nodes(args: argparse.Namespace, guests: Config) -> list[int]:
    indices = sorted(set(args.on or range(guests.nodes)))
    config.check_range("--on", indices[-1], 0, guests.nodes - 1)
    return indices


def add_command(parser: argparse.ArgumentParser, tty: bool = True) -> None:
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND [ARG...]"
    if tty:
        parser.add_argument("--tty", action="store_true",
                            help="run the command on a terminal")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND",
                        help="the program and its arguments, passed exactly")


def command(args: argparse.Namespace) -> list[str]:
    words = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not words:
        raise UsageError(f"no command to run; try: {args.parser.prog} -- "
                         "ibv_devinfo")
    return list(words)


def _with_folders(base: Config, args: argparse.Namespace) -> Config:
    root, shares = args.root, list(dict.fromkeys(args.share))
    workdir = Path.cwd() if root else None
    first = None
    if workdir:
        shares.append((workdir, None))
    elif plain := [source for source, target in shares if not target]:
        shares.remove((first := plain[0], None))
    config.check_range("the number of shares", len(shares) + bool(first), 0,
                       config.MAX_SHARES)
    return dataclasses.replace(
        base, root=root, workdir=workdir, share=first,
        mounts=tuple(Mount(source, target or source)
                     for source, target in shares))


def _with_nics(args: argparse.Namespace) -> Config:
    given = [_placed(text) for text in args.nic or ()]
    usual = [kind for place, kind in given if not place] or [config.RXE_FLUSH]
    nodes = args.nodes
    if nodes is None:
        nodes = max(len(usual), args.default_nodes)
    config.check_range("--nodes", nodes, 1, config.MAX_NODES)
    config.check_range("--rails", args.rails, 1, config.MAX_RAILS)
    if len(usual) not in (1, nodes):
        raise UsageError(f"--nic names {len(usual)} kinds, but --nodes is "
                         f"{nodes}; give one kind, or one for each node")
    plain = Config(nics=tuple(usual * (nodes // len(usual))), rails=args.rails)
    kinds = {Place(node, rail): kind for node, kind in enumerate(plain.nics)
             for rail in range(plain.rails)}
    placed = [(place, kind) for place, kind in given if place]
    for place, kind in sorted(placed, key=lambda it: it[0].rail is not None):
        plain.check_place(place)
        config.check_nic(kind)
        kinds |= {it: kind for it in kinds
                  if place.covers(it.node, it.rail or 0)}
    ours = {it.node for it in kinds if kinds[it] == config.RXE_FLUSH}
    return dataclasses.replace(
        plain, nics=tuple(config.RXE_FLUSH if node in ours
                          else kinds[Place(node, 0)] for node in range(nodes)),
        soft_rails=tuple(it for it in kinds if it.node in ours
                         and kinds[it] != config.RXE_FLUSH))


def guest_config(args: argparse.Namespace) -> Config:
    return _with_folders(dataclasses.replace(
        _with_nics(args), provider=args.provider,
        env=tuple(args.env), warm=True, pcap=args.pcap,
        trace=args.trace, trace_size=args.trace_size,
        pmem=args.pmem, pmem_size=args.pmem_size, pmem_mode=args.pmem_mode,
        packages=tuple(args.package), accel=args.accel, memory=args.memory,
        cpus=args.cpus, qemu_src=args.qemu_src, kernel=args.kernel,
        suppressions=tuple(args.suppress), findings=args.findings,
        seed=args.seed, disturb=tuple(args.disturb), journal=args.journal,
        device_options=tuple(args.device_option)), args)
