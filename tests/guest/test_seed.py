# SPDX-License-Identifier: GPL-2.0-or-later
"""`--seed`: the same run each time, in virtual time."""

import os
import pty
import re
import signal
import subprocess

from rxe_flush import api, host

from . import crash_support
from .harness import launcher, launcher_argv, tshark
from .seed_support import PINGPONG, SeedTest, digest_of, on_one_core


def seeded(**settings):
    return api.cluster(seed=1, options=[*map(str, launcher_argv("up")[2:]),
                                        *settings.pop("options", ())],
                       **settings)


class Repeats(SeedTest):
    def test_output_capture_and_trace_are_the_same_on_fewer_cores(self):
        def run(seed, **options):
            return self.everything(
                "--nodes", "2", "--cpus", "2", "--seed", seed, "--disturb",
                "all", "--fault", "drop=5%", "--", "sh", "-c", PINGPONG,
                **options)

        first = run("7")
        self.assertIn(b"50 iters", first[0])
        self.assertGreater(len(tshark(self.folder / "pcap", "infiniband")),
                           200)
        self.assertEqual(run("7", preexec_fn=on_one_core), first)
        for ours, other in zip(first, run("8")):
            self.assertNotEqual(ours, other)

    def test_changed_input_is_named(self):
        journal = self.folder / "journal"

        def run(text, input):
            (self.share / "in put").write_text(text)
            os.utime(self.share / "in put", (1, 1))
            result = launcher("run", "--seed", "1", "--share", self.share,
                              "--journal", journal, "--", "cat", "in put", "-",
                              input=input)
            self.assertEnded(result, 0)
            self.assertEqual(result.stdout, text.encode() + input)
            return result.stderr.decode()

        data = bytes(range(256)) * 400
        first = digest_of(run("a", data))
        self.assertEqual(run("a", data),
                         f"rxe-flush: seed 1 gave the digest {first}\n")
        self.assertRegex(run("b", data), "(?s)not a repeat.*has changed: "
                         r"/share/in put\n.*part between .* on node0")
        self.assertIn("other standard input", run("a", data + b"x"))

    def test_interrupted_run_writes_no_journal(self):
        journal = self.folder / "journal"
        with subprocess.Popen(
                launcher_argv("run", "--seed", "1", "--journal", journal, "--",
                              "sh", "-c", "echo; while :; do :; done"),
                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL) as run:
            self.assertEqual(run.stdout.readline(), b"\n")
            run.terminate()
        self.assertEqual(run.returncode, 128 + signal.SIGTERM)
        self.assertFalse(journal.exists())

    def test_verbs_are_preempted_under_the_sanitizer_too(self):
        words = ",".join(f"node0:{when}-{verb}=1"
                         for when in ("before", "after")
                         for verb in ("post_send", "post_recv", "dereg_mr"))
        result = launcher("run", "--seed", "1", "--nodes", "2", "--sanitize",
                          "--disturb", words, "--share", self.share, "--",
                          "sh", "-c", PINGPONG)
        self.assertEnded(result, 0, "gave the digest")
        self.assertNotIn(b"this run had no", result.stderr)

    def test_new_file_beside_the_runs_own_and_a_new_variable_are_named(self):
        def run(*options):
            result = launcher("run", "--seed", "1", "--share", self.share,
                              "--journal", self.folder / "journal", *options,
                              "--", "sh", "-c", "touch own; ls; cat x; rm own")
            self.assertEnded(result, 0)
            return re.findall("has changed: (.*)", result.stderr.decode())

        self.assertEqual(run(), [])
        (self.share / "x").touch()
        self.assertLessEqual({"/share", "/share/x", "the variable A"},
                             set(run("--env", "A=1")))

    def test_digest_covers_what_follows_another_nodes_failure(self):
        def run(text):
            (self.share / "late").write_text(text)
            os.utime(self.share / "late", (1, 1))
            result = launcher(
                "run", "--seed", "1", "--share", self.share, "--nodes", "2",
                "--", "sh", "-c", "[ $RXF_NODE = 1 ] && sleep 1 && cat late")
            self.assertEnded(result, 1)
            return digest_of(result.stderr.decode())

        self.assertNotEqual(run("a"), run("b"))

    def test_pytest_case_that_partitions_and_reboots(self):
        host.require(["python3-pytest"])
        self.assertEqual(self.failover(),
                         self.failover(preexec_fn=on_one_core))

    def test_crash_test_finds_a_loss_and_replays_it(self):
        crash_support.install_logs(self.share)
        search = launcher(
            "crash-test", "--seed", "3", "--share", self.share, "--pmem-size",
            "32M", "--check", crash_support.CHECK, "--workload",
            crash_support.log_workload(5, options="--no-flush"))
        self.assertEnded(search, 1, "gave the digest")
        report = search.stdout.decode()
        replay = subprocess.run(
            re.search(r"to replay it:\n +(.*)", report)[1], shell=True,
            capture_output=True, text=True).stdout
        self.assertIn("were acknowledged, but are lost", report)
        self.assertEqual(*(text.partition("the trial's trace")[0]
                           for text in (report, replay)))


class VirtualTime(SeedTest):
    def test_times_are_a_real_machines_and_idle_ones_are_skipped(self):
        with seeded(nodes=2) as cluster:
            server, client = cluster
            start = cluster.time()
            client.run(["sleep", "600"], timeout=601)
            self.assertAlmostEqual(cluster.time() - start, 600, delta=0.05)

            command = "ib_write_lat -F -x $RXF_GID -n 100"
            job = server.serve(command)
            row = re.search(r"(?m)^ 2 +100 .*",
                            client.run(f"{command} node0").stdout)
            job.wait()
            self.assertTrue(1 < float(row[0].split()[4]) < 6, row[0])

    def test_waiting_for_a_server_is_mostly_idle(self):
        with seeded() as (node,):
            first = int(node.run("echo $$").stdout)
            with self.assertRaisesRegex(api.Error, "status 3, and never lis"):
                node.serve("sleep 20; exit 3")
            self.assertLess(int(node.run("echo $$").stdout) - first, 300)

    def test_retries_take_what_the_specification_says(self):
        with seeded(nodes=2) as cluster:
            server, client = cluster
            command = "exec ib_write_bw -F -x $RXF_GID -D 9 -t 1 -u 10"
            server.serve(command)
            job = client.start(f"{command} node0")
            while not client.counters()["tx_packets"]:
                cluster.sleep(0.002)
            cluster.partition(server, client)
            start = cluster.time()
            # The first try, and seven more
            while job.running and client.counters()["timeouts"] < 8:
                cluster.sleep(0.0005)
            self.assertAlmostEqual(cluster.time() - start,
                                   8 * 4.096e-6 * 2**10, delta=0.004)
            self.assertNotEqual(job.wait(check=False).status, 0)
            self.assertEqual(client.counters()["timeouts"], 8)

    def test_commands_from_a_guest_and_a_node_that_dies(self):
        with seeded(options=["--nic=rxe-flush,soft-roce"]) as (ours, soft):
            job = soft.serve("rping -s -C 2")
            ours.run("rping -c -a node1 -C 2 -V")
            job.wait()
            ours.run("rxe-flush node pause 1; ! ping -c1 -W30 node1")
            ours.run("rxe-flush node resume 1; ping -c1 node1")
            soft.qemu.send_signal(signal.SIGKILL)
            ours.run("! ping -c1 node1")
            with self.assertRaisesRegex(api.GuestError, "QEMU was killed"):
                soft.run("true")

    def test_time_does_not_fly_while_a_pipe_pauses(self):
        run = self.enterContext(subprocess.Popen(
            launcher_argv("run", "--seed", "1", "--timeout", "900", "--", "sh",
                          "-c", "head -1; sleep 0.1; echo slept; sleep 901"),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL, bufsize=0))
        self.addCleanup(run.terminate)
        run.stdin.write(b"line\n")
        self.read_until(run.stdout.fileno(), b"slept")
        with self.assertRaises(subprocess.TimeoutExpired):
            run.wait(3)

    def test_time_stands_while_gdb_holds_a_process(self):
        host.require(["gdb"])
        name = f"--name=seed-{os.getpid()}"
        self.assertEnded(launcher("up", name, "--seed", "1", "--root", "/",
                                  "--nodes", "2", cwd=self.share), 0)
        self.addCleanup(subprocess.run, [launcher_argv("up")[0], "down", name])
        argv = [launcher_argv("up")[0], "exec", name]
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        gdb = self.enterContext(subprocess.Popen(
            [*argv, "--tty", "--", "gdb", "-nx", "-q", "-readnever", "-ex",
             "starti", "/bin/true"], stdin=theirs, stdout=theirs))
        self.addCleanup(gdb.kill)
        os.close(theirs)
        self.read_until(ours, b"(gdb) ")
        peer = self.enterContext(subprocess.Popen(
            [*argv, "--node", "1", "--", "sleep", "0.2"],
            stdin=subprocess.DEVNULL))
        self.addCleanup(peer.kill)
        with self.assertRaises(subprocess.TimeoutExpired):
            peer.wait(3)
        os.write(ours, b"continue\n")
        self.read_until(ours, b"exited normally")
        self.assertEqual(peer.wait(600), 0)
