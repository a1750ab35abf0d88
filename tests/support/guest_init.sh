#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a guest: runs /script in /work, and hands /work back on the NVMe disk.
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin HOME=/root
mkdir -p /dev /etc /proc /root /run /sys /tmp /work /outcome
chmod 1777 /tmp /work
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/sh >/etc/passwd
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t tracefs trace /sys/kernel/tracing
mount -t cgroup2 cgroup /sys/fs/cgroup
mkdir /dev/shm
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ip link set lo up

cd /work || exit
# The kernel passes `seconds` on from its command line.
timeout -s KILL "${seconds:?}" sh -e /script </dev/null >/outcome/stdout 2>/outcome/stderr
echo $? >/outcome/status

until [ -b /dev/nvme0n1 ]; do sleep 0.1; done
tar -c -C / outcome work | dd of=/dev/nvme0n1 bs=1M conv=fsync 2>/dev/null
poweroff -f
