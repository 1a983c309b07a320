// The table of hooks for a microVM. runtimes/microvm/boot.sh has made its mounts and cgroups.
#include <fcntl.h>
#include <mntent.h>
#include <string.h>
#include <unistd.h>

#include "microvm.h"

static void after_boot(int cpus) {
    (void)cpus;
    serve_host_port();
}

// A file system in a file, such as Docker's, holds its writes back for seconds, and a save would miss them.
static void flush_loop_devices(void) {
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    char text[3 * PATH_MAX];
    for (struct mntent entry; mounts && getmntent_r(mounts, &entry, text, sizeof text);) {
        int folder = strncmp(entry.mnt_fsname, "/dev/loop", 9) ? -1 : open(entry.mnt_dir, O_DIRECTORY | O_CLOEXEC);
        if (folder < 0) continue;
        syncfs(folder);
        close(folder);
    }
    if (mounts) endmntent(mounts);
}

const struct runtime MICROVM = {
    .after_boot = after_boot,
    .before_save = flush_loop_devices,
    .device_mounts = (const char *const[]){"/dev/.sandlot/system", "/dev/mqueue", "/sys/fs/cgroup", NULL},
    .has_host_cgroup = true,
    .owns_kernel = true,
};
