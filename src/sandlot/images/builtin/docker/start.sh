#!/bin/sh
# Runs Docker's daemon, as root.
set -eu

if [ ! -e /dev/.sandlot/system ]; then
    echo "Docker needs runtime=\"microvm\": it mounts file systems and makes networks, which root may not do here." >&2
    exit 1
fi

# Docker's overlays cannot lie on the sandbox's own. So it gets a file system in a sparse file,
# which is saved with the rest of the disk.
disk=/var/lib/docker.ext4
size=$(($(stat --file-system --format '%b * %S' /) * 9 / 10))
if [ ! -e $disk ]; then
    truncate --size $size $disk.new
    mkfs.ext4 -qF -m 0 -J size=16 -E lazy_journal_init $disk.new
    mv $disk.new $disk
elif [ "$(stat --format %s $disk)" -lt $size ]; then  # the sandbox was given a larger disk
    truncate --size $size $disk
    grown=1
fi
mkdir -p /var/lib/docker /run/docker /run/containerd
modprobe loop
mount -o loop,discard,noinit_itable $disk /var/lib/docker
[ -z "${grown:-}" ] || resize2fs "$(findmnt --noheadings --output SOURCE /var/lib/docker)"

# What an earlier boot left there would be taken for running containers.
mount -t tmpfs tmpfs /run/docker
mount -t tmpfs tmpfs /run/containerd
mount --make-rshared /

# The daemon gives its helpers seconds to start, which a busy emulator can miss.
set -- dockerd --pidfile /run/docker/docker.pid
"$@" || "$@" || exec "$@"
