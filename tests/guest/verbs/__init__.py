# SPDX-License-Identifier: GPL-2.0-or-later
"""Running this folder's programs from guest tests.

    class Soak(TrafficTest):
        def test_pause(self):
            traffic = self.start_traffic(self.nodes[0], [self.nodes[1]])
            ...
            traffic.wait_for_progress()
            traffic.finish()
"""

import collections
import re
import signal
import time
from pathlib import Path

from rxe_flush.paths import ROOT
from rxe_flush.vm.agent import DEFAULT_TIMEOUT

from ..harness import GuestTest

FOLDER = Path(__file__).parent.relative_to(ROOT)
SUITES = ("cm", "completions", "contexts", "isolation", "limits", "memory",
          "paging", "provider", "queues", "regions", "rules", "states",
          "stock-provider", "transfers", "xrc")
OBJECTS = ("qps", "cqs", "srqs", "mrs", "mws", "ahs", "pages")

_VERDICT = re.compile(r"(.*?)^== (\w+) (passed|failed) \S+\n", re.M | re.S)


def counters(node, *names, group="hw_counters"):
    folder = f"/sys/class/infiniband/{node.device}/ports/1/{group}"
    values = node.run(["cat", *names], cwd=folder).stdout.split()
    return dict(zip(names, map(int, values), strict=True))


class VerbsTest(GuestTest):
    def _build(self, *names):
        return self.program(*(FOLDER / f"{name}.c" for name in names))

    def cases(self, *names):
        """Return the command that runs these cases or parts."""
        return [self._build("cases", "lib", *SUITES), *names]

    def in_steps(self, node, part, steps):
        """Run a part, and yield each time that it hands over."""
        job = node.start(self.cases(part), keep_input_open=True)
        for step in range(steps):
            job.wait_for_output(f"step {step}")
            yield step
            job.write(b"\n")
        job.wait()

    def assert_objects_return(self, node, before):
        """The kernel destroys some a little after their process has gone."""
        deadline = time.monotonic() + DEFAULT_TIMEOUT
        while more := {name: count for name, count
                       in counters(node, *before).items()
                       if count > before[name]}:
            if time.monotonic() > deadline:
                self.fail(f"{more} are left, and there were {before}")


class Suite(VerbsTest):
    """Has a test for each CASE in `source`, but for those that match `but`.

    The first runs them all.
    """

    user = "root"

    def __init_subclass__(cls, source, but="^$"):
        text = (ROOT / FOLDER / source).read_text()
        cls.names = [name for name in re.findall(r"(?m)^CASE\((\w+)\)", text)
                     if not re.search(but, name)]
        cls.verdicts = None
        for name in cls.names:
            setattr(cls, f"test_{name}", lambda self, n=name: self._judge(n))

    def setUp(self):
        if self.verdicts is not None:
            return
        type(self).verdicts = {}
        super().setUp()
        node = self.nodes[0]
        before = counters(node, *OBJECTS)
        # Enough huge pages for any case, or a refusal that the case reports.
        node.run("echo 24 > /proc/sys/vm/nr_hugepages")
        result = node.run(self.cases(*self.names), user=self.user,
                          check=False, timeout=900)
        node.run("echo 0 > /proc/sys/vm/nr_hugepages")
        for output, name, verdict in _VERDICT.findall(result.stdout):
            self.verdicts[name] = verdict, output + result.stderr
        self.assert_objects_return(node, before)

    def _judge(self, name):
        verdict, output = self.verdicts.get(name, ("not run", ""))
        if verdict != "passed":
            self.fail(f"{verdict}: {output}")


class Traffic:
    """A running server and its clients. See traffic.c."""

    def __init__(self, server, clients):
        self.server, self.clients = server, clients

    def wait_for_progress(self, timeout=DEFAULT_TIMEOUT):
        """Return once each client has begun and verified another batch."""
        for client in self.clients:
            more = client.output.count("progress") + 1
            client.signal(signal.SIGUSR1)
            client.wait_for_output(rf"(progress \d+\n){{{more}}}", timeout)

    def wait(self, timeout=DEFAULT_TIMEOUT):
        """Wait for all to succeed. Return how often each operation ran."""
        counts = collections.Counter()
        try:
            for client in self.clients:
                output = client.wait(timeout).stdout
                for name, count in re.findall(r"(\w+)=(\d+)", output):
                    counts[name] += int(count)
        except Exception as error:
            error.add_note(f"The server printed:\n{self.server.output}")
            raise
        self.server.wait(timeout)
        return counts

    def finish(self, timeout=DEFAULT_TIMEOUT):
        for client in self.clients:
            client.signal(signal.SIGTERM)
        return self.wait(timeout)


class TrafficTest(VerbsTest):
    def start_traffic(self, server, clients, *options, host=None, seed=1,
                      pmem=False, on_demand=False):
        """Start a server, and a client with these options on each node."""
        program = [self._build("traffic", "traffic-client", "traffic-server",
                               "lib")]
        env = {"ON_DEMAND": "1"} if on_demand else {}
        serving = self.serve(
            server, [*program, f"--clients={len(clients)}",
                     *(["--pmem=/dev/dax0.0"] if pmem else [])],
            ready="ready", env=env)
        jobs = [node.start([*program, f"--seed={seed + number}", *options,
                            host or server.name], env=env)
                for number, node in enumerate(clients)]
        for job in jobs:
            job.wait_for_output("running")
        return Traffic(serving, jobs)
