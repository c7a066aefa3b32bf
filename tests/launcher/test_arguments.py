# SPDX-License-Identifier: GPL-2.0-or-later
"""Options as people type them, and the refusal of bad ones."""

from rxe_flush import arguments
from rxe_flush.vm.config import GIB, MIB, DeviceOption
from rxe_flush.vm.options import option

from .support import LauncherTest, launcher


def parse(*argv):
    parser = arguments.Parser()
    arguments.add_guest_options(parser)
    return arguments.guest_config(parser.parse_args(argv))


class Accepted(LauncherTest):
    def test_sizes(self):
        for text in ("1g", "1G", "1GiB", "1 GB", "1Gi", "1024", "1024m",
                     " 1.0G ", "1048576k"):
            self.assertEqual(arguments.size(text), GIB, text)
        self.assertEqual(arguments.size(".5g"), 512 * MIB)

    def test_times(self):
        for text in ("90", "90s", "1.5m", "1.5 min", "0.025h"):
            self.assertEqual(arguments.seconds(text), 90, text)

    def test_nics_give_the_node_count(self):
        self.assertEqual(parse("--nic", "rxe-flush, Soft-RoCE").nics,
                         ("rxe-flush", "soft-roce"))

    def test_one_nic_serves_all_nodes(self):
        self.assertEqual(parse("--nodes", "3", "--nic", "soft-roce").nics,
                         ("soft-roce",) * 3)

    def test_packages_add_up(self):
        self.assertEqual(parse("--package", "fio,g++", "--package", "gdb")
                         .packages, ("fio", "g++", "gdb"))

    def test_device_options(self):
        self.assertEqual(
            parse("--device-option", "flush=off", "--device-option",
                  "node1:a=b=c,d").device_options,
            (DeviceOption("flush", "off"), DeviceOption("a", "b=c,d", 1)))

    def test_faults(self):
        options = parse("--fault", "node1: Drop = 1 %, delay=2 ms,"
                        "fault_seed=0x10,persist_fail=.1,").device_options
        self.assertEqual(
            [(o.node, o.name, o.value) for o in options],
            [(1, "fault-drop", "1 %"), (1, "fault-delay", "2 ms"),
             (1, "fault-seed", "0x10"), (1, "fault-persist-fail", ".1")])

    def test_a_nodes_own_property_wins_in_any_order(self):
        config = parse("--nodes", "2", "--device-option", "1:platform=strict",
                       "--platform", "eadr")
        config.validate()
        self.assertEqual([config.properties(k)["platform"] for k in (0, 1)],
                         ["eadr", "strict"])

    def test_the_same_value_twice(self):
        config = parse("--memory", "2g", "--memory", "2048", "--platform",
                       "eadr", "--device-option", "platform=eadr")
        config.validate()
        self.assertEqual(config.memory, 2 * GIB)

    def test_commas_stay_text_in_qemu_options(self):
        self.assertEqual(option("local", path="a,readonly=on"),
                         "local,path=a,,readonly=on")


class Refused(LauncherTest):
    def test_unknown_option(self):
        self.assertRunRefused("--nodez", "--nodez", "2")

    def test_kernel_trees(self):
        self.assertRunRefused("has no .config", "--kernel", "stabel")
        for name in (".config", "arch/x86/boot/bzImage", "Module.symvers",
                     "modules.order", "include/config/kernel.release"):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text("6.11.9\nCONFIG_INET=y\n")
        self.assertRunRefused("needs 6.12 or later", "--kernel", ".")
        (self.folder / name).write_text("8.0.0-rc1\n")
        self.assertRunRefused("CONFIG_DEVTMPFS, CONFIG_INFINIBAND_ADDR_TRANS",
                              "--kernel", ".")

    def test_roots_shares_and_nodes(self):
        for message, *options in (
                ("absent does not exist", "--root", "absent"),
                ("no bin or usr", "--root", "."),
                ("install it in /", "--root", "/", "--package", "gdb"),
                ("no share can be at /", "--share", ".:/a/.."),
                ("from 0 to 16", *(f"--share=.:/{k}" for k in range(17))),
                ("--on must be from 0 to 0", "--on", "1"),
                ("choose it with --on", "--nodes", "2", "--tty"),
                ("not NAME or", "--env", "=1"),
                ("not a name", "--name", "../a")):
            with self.subTest(options):
                self.assertRunRefused(message, *options)
        for message, *options in (
                ("--name needs --keep", "--name=a"),
                ("node1 runs no workload", "--on=0", "--wait-for=1"),
                ("--rails must be from 1 to 8", "--rails=9"),
                ("no node0.2, as the last rail", "--nic=0.2:soft-roce"),
                ("no node1.0 with an rxe-flush", "--nic=1.0:soft-roce",
                 "--rails=2", "--fault=node1.0:drop=1%")):
            self.assertRefused(message, "crash-test", "--workload=:",
                               "--check=:", *options)
        self.assertIn("change to a project's folder", launcher(
            "run", "--root", "/", "true", cwd="/").stderr)

    def test_no_value_replaces_another(self):
        for name, *values in (
                ("--share", ".:/a", "..:/a"), ("--pmem", "a", "b"),
                ("--pcap", "a", "b"), ("--nodes", "1", "2"),
                ("--memory", "1g", "2g"), ("--timeout", "1", "2"),
                ("--kernel", "stable", "backports"),
                ("--platform", "eadr", "strict"),
                ("--fault", "drop=1%", "seed=1,drop=2%"),
                ("--device-option", "0:flush=on", "node0:flush=off")):
            with self.subTest(name):
                self.assertRunRefused("given twice", name, values[0], name,
                                      values[1])
        self.assertRefused("given twice", "test", "--qemu-src", "a", "lint",
                           "--qemu-src", "b", "spdx")

    def test_no_command(self):
        self.assertRefused("no command", "run", "--")

    def test_node_counts(self):
        for count in ("0", "-1", "33", "9" * 30):
            self.assertRunRefused("from 1 to 32", "--nodes", count)

    def test_nics(self):
        self.assertRunRefused("unknown kind 'mlx5'", "--nic", "mlx5")
        self.assertRunRefused("2 kinds", "--nodes", "3", "--nic",
                              "rxe-flush,soft-roce")

    def test_sizes(self):
        self.assertRunRefused("not a size", "--memory", "lots")
        self.assertRunRefused("from 256 MiB", "--memory", "64m")
        self.assertRunRefused("to 256 GiB", "--memory", "1t")
        self.assertRunRefused("multiple of 2 MiB", "--pmem", "p",
                              "--pmem-size", "33m")
        self.assertRunRefused("needs --pmem", "--pmem-size", "1g")

    def test_timeouts(self):
        for text in ("0", "nan", "soon"):
            self.assertRunRefused("not a time", "--timeout", text)

    def test_paths(self):
        (self.folder / "file").touch()
        self.assertRunRefused("absent does not exist", "--share", "absent")
        self.assertRunRefused("file is not a folder", "--pmem", "file")
        self.assertRunRefused("absent does not exist", "--pcap", "absent/x")
        self.assertRunRefused("is a folder", "--pcap", ".")
        self.assertRunRefused("not a QEMU source tree", "--qemu-src", ".")

    def test_package_names_are_not_commands(self):
        self.assertRunRefused("not a valid name", "--package", "fio;true")

    def test_device_options(self):
        self.assertRunRefused("NAME=VALUE", "--device-option", "flush")
        self.assertRunRefused("no node1", "--device-option", "1:flush=off")
        self.assertRunRefused("sets 'id'", "--device-option", "id=x")
        self.assertRunRefused("sets 'addr'", "--device-option", "addr=1")
        self.assertRunRefused("no node has", "--nic", "soft-roce",
                              "--device-option", "flush=off")

    def test_shell_on_a_missing_node(self):
        self.assertRefused("--node must be", "shell", "--node", "1")
