#!/busybox sh
# The first program of a microVM. It makes what an OCI runtime gives init elsewhere, and becomes init.
# The kernel's command line has set the variables, and the arguments are init's.
set -eu
/busybox mkdir -p /proc /root
/busybox mount -t proc proc /proc
for module in /modules/*; do insmod "$module"; done

mount -t devtmpfs dev /dev
mount -t erofs -o ro /dev/vda /root
cd /root
own=dev/.sandlot
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 -o favordynmods cgroup2 sys/fs/cgroup
mount -t devtmpfs dev dev
mkdir -p dev/pts dev/shm dev/mqueue $own/bin $own/cgroups $own/disk $own/system
mount -t devpts -o mode=620,gid=5,ptmxmode=666 devpts dev/pts
mount -t tmpfs -o "size=$((MEMORY_MIB / 2))m,mode=1777" shm dev/shm
mount -t mqueue mqueue dev/mqueue
mount -t erofs -o ro /dev/vdb $own/system
mount -t ext4 -o "$DISK_OPTIONS" /dev/vdc $own/disk
mount -t tmpfs -o mode=755 tools $own/bin
cp /tools/* $own/bin
mount -o remount,ro $own/bin
ln -s /proc/self/fd dev/fd
ln -s /proc/self/fd/0 dev/stdin
ln -s /proc/self/fd/1 dev/stdout
ln -s /proc/self/fd/2 dev/stderr
chmod 666 dev/fuse

# Init stays outside `commands`, where the limits cannot starve it.
cgroups=sys/fs/cgroup
echo +cpu +cpuset +io +memory +pids > $cgroups/cgroup.subtree_control
mkdir $cgroups/commands
echo "${MEMORY_MIB}M" > $cgroups/commands/memory.max
echo "$PROCESSES" > $cgroups/commands/pids.max
echo +memory > $cgroups/commands/cgroup.subtree_control
mount -o bind $cgroups/commands $own/cgroups

echo /$own/system/modprobe > proc/sys/kernel/modprobe
echo 1 > proc/sys/vm/overcommit_memory  # as on a large host, only memory that is used counts
echo 0 > proc/sys/net/ipv4/ip_unprivileged_port_start
echo 1 > proc/sys/net/ipv6/conf/eth0/disable_ipv6
echo 0 > proc/sys/kernel/printk
ip link set lo up
ip address add "$1/30" dev eth0
ip link set eth0 up
ip route add default via "$3"
ulimit -n "$OPEN_FILES"

exec switch_root /root /$own/bin/init "$@"
