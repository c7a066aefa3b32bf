# SPDX-License-Identifier: GPL-2.0-or-later
"""The plain QEMU command lines of docs/installing.md."""

from . import ordinary
from .support import InstallTest, documented

_FIRST, _SECOND = "server=on", "reconnect-ms"


class OwnVm(InstallTest):
    def setUp(self):
        super().setUp()
        self.use_package()
        (self.folder / "guest.img").symlink_to(
            ordinary.disk(documented("apt-get", "rxe-flush-dkms")))

    def start(self, text):
        return self.enterContext(ordinary.Terminal(
            documented("rxe-flush qemu", text), self.folder, self.env))

    def assertUntroubled(self, guest):
        """An out-of-tree, unsigned module is the only taint allowed."""
        self.assertEqual(guest.run("cat /proc/sys/kernel/tainted").strip(),
                         str(1 << 12 | 1 << 13))

    def test_one_vm(self):
        guest = self.start("nvdimm")
        guest.log_in()
        self.assertIn("/updates/dkms/", guest.run("modinfo -n rxe_flush"))
        self.assertIn("PORT_ACTIVE", guest.run(documented("ibv_devinfo")))
        self.assertIn("rdma-ping-2", guest.run("""
            test -c /dev/dax0.0
            rping -s -C 3 &
            until rping -c -C 3 -V -v -a 10.77.0.1; do sleep 0.2; done"""))
        self.assertUntroubled(guest)
        self.assertEqual(guest.run("""
            dpkg --purge rxe-flush-dkms > /tmp/log 2>&1
            find /usr/lib/modules/*/updates /usr/src /var/lib/dkms \
                -maxdepth 2 -name 'rxe?flush*' 2> /dev/null || true"""), "")

    def check_pair(self, earlier, later):
        guests = {earlier: self.start(earlier)}
        guests[earlier].log_in()
        guests[later] = self.start(later)
        guests[later].log_in()
        server, client = guests[_FIRST], guests[_SECOND]
        # A person starts the client once the server is waiting.
        server.run("(%s) > /tmp/log 2>&1 &\n" % documented("rping -s") + """
            until rdma resource show cm_id | grep -q LISTEN; do sleep 0.2; done
            """)
        self.assertIn("rdma-ping-2", client.run(documented("rping -c")))
        for guest in (server, client):
            self.assertUntroubled(guest)

    def test_two_vms_with_the_listener_first(self):
        self.check_pair(_FIRST, _SECOND)

    def test_two_vms_with_the_listener_last(self):
        self.check_pair(_SECOND, _FIRST)
