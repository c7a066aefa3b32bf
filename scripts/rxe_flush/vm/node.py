# SPDX-License-Identifier: GPL-2.0-or-later
"""One guest: its QEMU, and the commands that run in it."""

import collections
import contextlib
import os
import shlex
import signal
import socket
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from .. import disk, process
from ..errors import DiskFull, Error, GuestError, Stopped, Timeout, UsageError
from ..progress import indent, say, tail
from . import folders, illegal, network, provider, setup
from .agent import DEFAULT_TIMEOUT, Agent, Job, Order, Request, Result, Sink
from .clock import HOST, Clock
from .cmdline import DEVICES, LOCKSTEP_ID, RECORDER, Machine, Ram
from .config import FSDAX, RXE_FLUSH, SHARE
from .console import Console
from .disturbances import NodeSeed
from .monitor import Monitor
from .nic import Nic, change_faults
from .refusals import Refusals

Command = str | Sequence[str]  # a string is for the shell

# Unlike unmounting, it works while files are open. It fails if done already.
_FREEZE = "[ ! -d pmem ] || fsfreeze --freeze pmem || sync -f pmem"
_FREEZE_SECONDS = 30

_BIN = "/usr/lib/rxe-flush/bin"  # has the guests' own `rxe-flush`
_CPU_NICENESS = 7  # with less, frames still wait out time slices
_USERS = {"root": (0, "/root"), "user": (1000, "/home/user")}
# Takes a pattern for the port. The kernel's own listeners, such as an NVMe
# target's, count too. The pauses grow, as a seeded run skips only idle time.
_UNTIL_LISTENING = """
ms=20
until { ss -Hltn 'sport != 22'; rdma resource show cm_id; } |
    grep -Eq "LISTEN .*:$1( |$)"
do sleep "$ms"e-3; ms=$((ms * 9 / 8)); done
"""


def add_up(counters: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: collections.Counter[str] = collections.Counter()
    for some in counters:
        total.update(some)
    return dict(total)


class Node:
    def __init__(self, machine: Machine, cable: network.Cable | None,
                 folder: Path, clock: Clock = HOST) -> None:
        self.machine = machine
        self.clock = clock
        self.index = machine.index
        self.name = f"node{self.index}"
        self.address = network.address(self.index)
        self.stage = "off"
        self.env = {"PATH": "/usr/local/sbin:/usr/local/bin:"
                    + process.SYSTEM_PATH, "LANG": "C.UTF-8",
                    "RXF_NODE": str(self.index),
                    "RXF_NODES": str(machine.config.nodes),
                    "RXF_RAILS": str(machine.config.rails),
                    "OMPI_ALLOW_RUN_AS_ROOT": "1",
                    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
                    **provider.environment(machine.config, machine.nic)}
        self._users_env = folders.environment(machine.config)
        for env in self.env, self._users_env:
            if "PATH" in env:
                env["PATH"] = f"{_BIN}:{env['PATH']}"
        self.nics = [Nic(self, rail) for rail in range(machine.config.rails)]
        self.paused = False
        self.cable = cable
        # These are for its cluster to set.
        self.take_order: Callable[[Order], None] | None = None
        self.launched: Callable[[Node], None] = lambda node: None
        self.revive: Callable[[Node], None] = lambda node: node.launch()
        self.seed: NodeSeed | None = None
        self._folder = folder
        self._boots = 0
        self._refusals: Refusals | None = None
        self._findings: dict[int, list[dict[str, Any]]] = {}  # of each boot

    @property
    def device(self) -> str:
        return self.env["RXF_DEV"]

    @property
    def gid_index(self) -> int:
        return int(self.env["RXF_GID"])

    @property
    def netdev(self) -> str:
        return self.env["RXF_NETDEV"]

    @property
    def alive(self) -> bool:
        return self.stage != "off" and self.qemu.poll() is None

    def launch(self, extra_args: Sequence[str] = (),
               ram: Ram | None = None) -> None:
        """Start QEMU, from a thread that will outlive it, and do not wait."""
        self.kill()
        self._boots += 1
        for nic in self.nics:
            nic.start_afresh(new_qemu=True)
        ram = ram or Ram(self.machine.config.ram_files
                         and self.machine.ram_file)
        stem = self._folder / f"{self.name}-boot{self._boots}"
        self.console = Console(Path(f"{stem}-console.log"))
        self.qemu_log = Path(f"{stem}-qemu.log")
        agent, agent_end = socket.socketpair()
        monitor, monitor_end = socket.socketpair()
        with (agent_end, monitor_end, disk.writing(self._folder),
              self.qemu_log.open("wb") as log,
              contextlib.ExitStack() as afterwards):
            fds = [agent_end.fileno(), monitor_end.fileno()]
            argv = [*self.machine.argv(self.console.path, fds[0], fds[1],
                                       self.cable, ram, self.clock.fds),
                    *extra_args]
            if self.machine.config.log_refusals:
                self._refusals = Refusals()
                afterwards.callback(os.close, self._refusals.fd)
                fds.append(self._refusals.fd)
                argv += self._refusals.qemu_args
            Path(f"{stem}-command").write_text(shlex.join(argv) + "\n",
                                               errors="surrogateescape")
            # Linux's autogroups compare niceness only within a session.
            self.qemu = self.clock.lasting(lambda: process.spawn(
                argv, log, orphan_signal="KILL", own_session=False,
                pass_fds=[*fds, *self.clock.fds,
                          *(self.cable.fds if self.cable else [])]))
        self.monitor = Monitor(monitor, self.machine.artifacts.upstream)
        self.stage = "booting"
        self.agent = Agent(self.index, agent, self.clock,
                           partial(self._explain_loss, self.qemu),
                           self.take_order)
        if ram.private:
            self.agent.ready.set_result(None)
        self.launched(self)
        self.sow()

    def sow(self) -> None:
        """Have all that is left to chance start from its seed, if any."""
        if self.seed:
            for name in "disturb", "seed":
                self.qmp("qom-set", path=f"{DEVICES}/{LOCKSTEP_ID}",
                         property=name, value=getattr(self.seed, name))
            for nic in self.nics:
                nic.seed_faults(self.seed.seed)

    def start_set_up(self) -> Job:
        """Bring up the NIC and the rest. Give the result to `adopt`."""
        self.stage = "setting up its devices"
        return self.set_up(setup.steps(self.machine))

    def set_up(self, steps: Sequence[str],
               env: Mapping[str, str] | None = None) -> Job:
        usual = setup.variables(self.machine, self.env | self._users_env)
        return self.start([setup.PROGRAM, *steps], system=True,
                          env={**usual, **(env or {})})

    def adopt(self, set_up: Result) -> None:
        if set_up.status != 0:
            raise GuestError(self.report(
                f"could not be set up: {set_up.stderr.strip()}"))
        for line in set_up.stdout.splitlines():
            name, _, value = line.partition("=")
            self.env[name] = value
        if (self.index in self.machine.config.sanitized
                and "RXF_WITNESS" not in self.env):
            say(f"{self.name}'s root cannot load the sanitizer's library, "
                "which needs glibc 2.35, so fewer mistakes will be found")
        if self.machine.pmem and self.machine.nic == RXE_FLUSH:
            # Linux keeps `struct page`s before the data, and never flushes.
            self.set("power-fail-spare", self.machine.pmem.data_offset)

    def put_devices_first(self) -> None:
        """Let every QEMU's main loop preempt this guest's CPUs at once."""
        niceness = os.getpriority(os.PRIO_PROCESS, 0) + _CPU_NICENESS
        for cpu in self.qmp("query-cpus-fast"):
            os.setpriority(os.PRIO_PROCESS, cpu["thread-id"], niceness)

    def put_files_away(self) -> None:
        """Leave /pmem as a shutdown would, unless the guest is stopped."""
        pmem = self.machine.pmem
        if not (pmem and pmem.mode == FSDAX and self.stage == "running"
                and self.alive):
            return
        try:
            if self.qmp("query-status")["running"]:
                self.run(_FREEZE, system=True, timeout=_FREEZE_SECONDS,
                         cwd=folders.root_of_commands(self.machine.config))
        except Error as error:
            say(f"{self.name}'s /pmem may lack what was not synced: {error}")

    def kill(self, number: int = signal.SIGKILL) -> None:
        """End QEMU at once. The pmem file and the network stay."""
        if self.stage == "off":
            return
        self.findings()
        if number == signal.SIGKILL:
            self.note("kill")
        capturing = self.machine.config.pcap and self.alive
        if capturing and number == signal.SIGKILL:
            # Not in the middle of a write
            os.kill(self.qemu.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, self.qemu.pid,
                      os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.stage, self.paused = "off", False
        self.qemu.send_signal(number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.qemu.wait(10)
        self.qemu.kill()
        self.qemu.wait()
        self.monitor.close()
        if self.cable:
            self.cable.take_down()
        self.clock.detach(self.index)

    def boot(self) -> None:
        """Start a node that has been killed."""
        if self.alive:
            raise UsageError(f"{self.name} is up; kill it first")
        self.revive(self)
        self.note("booted again")

    def pause(self) -> None:
        """Stop its CPUs and NICs. What is sent to it meanwhile is lost."""
        self.check_is_up()
        self.qmp("stop")
        self.note("pause")
        self._set_absent(True)

    def resume(self) -> None:
        self.check_is_up()
        if self.paused:
            self._set_absent(False)
            self.note("resume")
            self.qmp("cont")
            self.agent.refresh()

    def rewound(self) -> None:
        """It has been taken back to a snapshot."""
        if self.paused:
            self._set_absent(False)
        for nic in self.nics:
            nic.start_afresh(new_qemu=False)

    def _set_absent(self, absent: bool) -> None:
        for nic in self.nics if self.cable else ():
            self.qmp("qom-set", path=f"{DEVICES}/{network.netdev(nic.rail)}",
                     property="absent", value=absent)
        self.paused = absent

    def check_is_up(self) -> None:
        if self.stage == "off":
            raise UsageError(f"{self.name} has been killed; boot it first")

    def start(self, command: Command, *, user: str = "root",
              cwd: str | None = None, env: Mapping[str, str] | None = None,
              stdout: Sink | None = None, stderr: Sink | None = None,
              terminal: tuple[int, int] = (0, 0),
              keep_input_open: bool = False, system: bool = False) -> Job:
        """Start a command in the background.

        With `system`, it runs in our image and environment, whatever the
        user's are.
        """
        if user not in _USERS:
            raise UsageError(f"the user must be root or user, not {user!r}")
        if self.paused:
            raise UsageError(f"{self.name} is paused; resume it first")
        uid, home = _USERS[user]
        config = self.machine.config
        folder = config.workdir or (SHARE if config.share else home)
        request = Request(
            ["sh", "-c", command] if isinstance(command, str) else command,
            {**self.env, "HOME": home, "USER": user,
             **({} if system else self._users_env), **(env or {})},
            cwd or ("/" if system else str(folder)), uid, terminal,
            "/" if system else folders.root_of_commands(config))
        explain = illegal.watch(self.console.path)
        job = self.agent.start(request, stdout, stderr)
        if self.machine.accel == "tcg":
            job.explain = explain
        if not keep_input_open:
            job.close_input()
        return job

    def run(self, command: Command, *, timeout: float = DEFAULT_TIMEOUT,
            check: bool = True, input: bytes = b"", user: str = "root",
            cwd: str | None = None, env: Mapping[str, str] | None = None,
            system: bool = False) -> Result:
        """Run a command to its end. With `check`, raise if it fails."""
        job = self.start(command, user=user, cwd=cwd, env=env,
                         keep_input_open=True, system=system)
        job.write(input, timeout)
        job.close_input()
        return job.wait(timeout, check)

    def serve(self, command: Command, port: int | None = None,
              ready: str | None = None, **options: Any) -> Job:
        """Start a server, and return its job once it takes connections.

        That is when it prints a match for `ready`, or else when the node
        listens, by TCP or rdma_cm, on `port` (by default, on any but ssh's).
        """
        server = self.start(command, **options)
        if ready:
            server.wait_for_output(ready)
            return server
        probe = self.start(["sh", "-c", _UNTIL_LISTENING, "sh",
                            str(port or "[0-9]+")], system=True)
        self.clock.wait(lambda: not (server.running and probe.running),
                        DEFAULT_TIMEOUT)
        if probe.running:
            probe.signal(signal.SIGKILL)
            problem = f"never listened:\n{server.output}"
            if server.running:
                raise Timeout(f"{server.title} ran {DEFAULT_TIMEOUT:g} s, and "
                              + problem)
            raise Error(f"{server.title} exited with status "
                        f"{server.status.result()}, and {problem}")
        probe.wait()
        return server

    def put(self, source: Path, destination: str) -> None:
        """Copy a host file into the guest."""
        self.run(["install", "-D", f"--mode={source.stat().st_mode & 0o777:o}",
                  "/dev/stdin", destination], input=source.read_bytes())

    def qmp(self, command: str, /, **arguments: object) -> Any:
        return self.monitor.execute(command, arguments)

    def get(self, name: str) -> Any:
        """Read a property of the first rxe-flush device."""
        return self.qmp("qom-get", path=f"{DEVICES}/{self.machine.device_id}",
                        property=name)

    def set(self, name: str, value: object) -> None:
        self.qmp("qom-set", path=f"{DEVICES}/{self.machine.device_id}",
                 property=name, value=value)

    def note(self, text: str) -> None:
        """Put what is done to the node on the timeline, if there is one."""
        if self.machine.record and self.alive:
            # Others report a QEMU that has died.
            with contextlib.suppress(Error):
                self.qmp("qom-set", path=RECORDER, property="note", value=text)

    def counters(self) -> dict[str, int]:
        """Return the sums over its NICs."""
        return add_up(nic.counters() for nic in self.nics)

    def findings(self) -> list[dict[str, Any]]:
        """Return the sanitizer's, also those of QEMUs that have ended."""
        if self.alive and self.index in self.machine.config.sanitized:
            # Others report a QEMU that has died.
            with contextlib.suppress(Error):
                self._findings[self._boots] = [
                    it for nic in self.nics if nic.kind == RXE_FLUSH
                    for it in nic.get("findings")]
        return [it for boot in list(self._findings.values()) for it in boot]

    def forget_reports(self) -> None:
        """For a node whose next run has nothing to do with its last."""
        self._findings.clear()
        self.console.new_complaint()

    def fault(self, **settings: object) -> None:
        """Change faults, as in `fault(drop="1%", link_down=False)`."""
        change_faults(self.nics, settings)

    def clear_faults(self) -> None:
        """Take back what `fault` has set."""
        for nic in self.nics:
            nic.clear_faults()

    def finds(self, program: str) -> bool:
        return not self.run(["which", "--", program], check=False).status

    def check(self) -> None:
        """Raise if the kernel has complained since the last check."""
        if self._boots and (report := self.console.new_complaint()):
            raise GuestError(f"{self.name}'s kernel reported a problem:\n"
                             f"{indent(report)}\nSee {self.console.path}")
        if self.stage != "off" and not self.alive:
            raise self._explain_loss(self.qemu)
        if self._boots:
            disk.check(self.console.path)  # or it may have lost a complaint

    def describe_refusals(self) -> str | None:
        """Say why the device failed requests."""
        lines = self._refusals.lines(not self.alive) if self._refusals else []
        if not lines:
            return None
        return f"{self.name}'s device reported:\n{indent(lines)}"

    def _explain_loss(self, qemu: process.Process) -> Error:
        stage = self.stage
        if stage == "off" or qemu is not self.qemu:
            return Stopped(f"{self.name} was stopped")
        with contextlib.suppress(subprocess.TimeoutExpired):
            qemu.wait(5)
        if (status := qemu.returncode) is None:
            how = "its init does not make sense"
        elif status == -signal.SIGBUS:
            how = ("QEMU could not use a file that holds the guest's memory "
                   "(SIGBUS): its disk is full, or it was truncated")
        elif status < 0:
            how = f"QEMU was killed ({signal.strsignal(-status)})"
        elif status > 0:
            how = f"QEMU exited with status {status}"
        else:
            how = "the guest panicked, rebooted or powered off"
        try:
            disk.check(*self.machine.written_files, self.console.path)
        except DiskFull as full:
            how += f"\n  {full}"
        return GuestError(self.report(f"stopped while {stage}: {how}"))

    def report(self, what: str, device: Sequence[str] = ()) -> str:
        """Add the ends of the logs to a statement about the node."""
        parts = [f"{self.name} {what}"]
        # Looking at a node that lives must not keep `check` from failing.
        console = (self.console.new_complaint(take=not self.alive)
                   or tail(self.console.path, 10))
        for title, lines in (("device", device),
                             ("QEMU", tail(self.qemu_log, 10)),
                             ("console", console)):
            if lines:
                parts.append(f"  {title}:\n{indent(lines)}")
        return "\n".join([*parts, f"  The logs are in {self._folder}"])
