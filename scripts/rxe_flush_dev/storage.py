# SPDX-License-Identifier: GPL-2.0-or-later
"""Scripts that serve NVMe and NFS over RDMA from node0, at $ADDRESS."""

# One set for all tests, as each set costs a layer and a boot.
PACKAGES = ("fio", "libfabric-bin", "nfs-kernel-server", "nvme-cli", "qperf",
            "ucx-utils")
SIZE = 16 << 20

NVME_TARGET_UP = f"""
modprobe --all loop nvmet-rdma
mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
truncate -s {SIZE} /tmp/disk
losetup /dev/loop0 /tmp/disk
cd /sys/kernel/config/nvmet
mkdir subsystems/disk subsystems/disk/namespaces/1 ports/1
echo 1 > subsystems/disk/attr_allow_any_host
echo /dev/loop0 > subsystems/disk/namespaces/1/device_path
echo 1 > subsystems/disk/namespaces/1/enable
echo rdma > ports/1/addr_trtype
echo ipv4 > ports/1/addr_adrfam
echo "$ADDRESS" > ports/1/addr_traddr
echo 4420 > ports/1/addr_trsvcid
ln -s "$PWD/subsystems/disk" ports/1/subsystems/
"""

NVME_TARGET_DOWN = """
cd /sys/kernel/config/nvmet
rm ports/1/subsystems/disk /tmp/disk
rmdir ports/1 subsystems/disk/namespaces/1 subsystems/disk
losetup --detach /dev/loop0
"""

# A loaded host can miss the usual keep-alive, of 5 s.
NVME_CONNECT = """
modprobe nvme-rdma
nvme connect --transport rdma --traddr "$ADDRESS" --trsvcid 4420 --nqn disk \
    --keep-alive-tmo 120
until [ -e /dev/nvme0n1 ]; do sleep 0.02; done
"""

NFS_EXPORT = """
modprobe --all nfsd rpcrdma
mount -t nfsd none /proc/fs/nfsd
mount -t tmpfs none /srv
exportfs -o rw,no_root_squash,insecure,fsid=0 node1:/srv
"""

# The kernel refuses a client while mountd is not there to be asked.
NFS_START = """
until ls -l /proc/$(pidof rpc.mountd)/fd | grep -q nfsd.fh/channel
do sleep 0.02; done
rpc.nfsd --no-nfs-version 3 --rdma=20049 --grace-time=10 2
# Newer kernels may refuse this, and then the short grace period runs out.
echo Y > /proc/fs/nfsd/v4_end_grace || true
"""

NFS_STOP = """
rpc.nfsd 0
exportfs -ua
exportfs -f
umount /proc/fs/nfsd
umount --lazy /srv
"""

NFS_DAEMON = "rpc.mountd --foreground --no-nfs-version 3"
NFS_MOUNT = "mount -t nfs4 -o proto=rdma,port=20049 node0:/ /mnt"
