// Puts a sized, writable layer over the read-only template and makes the result the root.
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "init.h"

#define DISK "/dev/.sandlot/disk"
#define CGROUPS "/dev/.sandlot/cgroups"
#define ROOT DISK "/root"
#define LAYERS "lowerdir=/,upperdir=" DISK "/upper,workdir=" DISK "/work"

// These outlive their mounts, so a host that restores init may have to open them anew.
enum { CGROUPS_DESCRIPTOR = 20, UPPER_DESCRIPTOR };

static int open_folder(const char *path, int descriptor) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    must(folder, path);
    must(dup3(folder, descriptor, O_CLOEXEC), path);
    close(folder);
    return descriptor;
}

static void bind_into_root(const char *path, unsigned long flags) {
    char target[PATH_MAX];
    snprintf(target, sizeof target, ROOT "%s", path);
    must(mount(path, target, NULL, MS_BIND | flags, NULL), path);
}

void enter_overlay_root(int volumes) {
    must(mkdir(DISK "/upper", 0755), "mkdir upper");
    must(mkdir(DISK "/work", 0700), "mkdir work");
    must(mkdir(ROOT, 0755), "mkdir root");
    // In a user namespace the overlay cannot set trusted attributes. No flush is needed, since a save is what lasts.
    // CRIU finds a watched file by its inode number, which only xino makes unique.
    const char *options = runtime.has_user_namespace ? LAYERS ",userxattr,volatile,xino=on" : LAYERS;
    must(mount("overlay", ROOT, "overlay", 0, options), "mount overlay");

    if (!runtime.has_host_cgroup) {
        must(mkdir(CGROUPS, 0700), "mkdir cgroups");
        must(mount("none", CGROUPS, "cgroup", 0, "cpuacct"), "mount cgroups");
    }
    cgroups_begin(open_folder(CGROUPS, CGROUPS_DESCRIPTOR));
    layer_begin(open_folder(DISK "/upper", UPPER_DESCRIPTOR));

    // With the mounts that mask parts of it.
    bind_into_root("/proc", runtime.has_user_namespace ? MS_REC : 0);
    // Not recursive, so that the disk and the cgroups stay in the old root, for init alone.
    static const char *const KEPT_MOUNTS[] = {"/sys", "/dev", "/dev/pts", "/dev/shm", TOOLS_FOLDER};
    for (size_t i = 0; i < sizeof KEPT_MOUNTS / sizeof *KEPT_MOUNTS; i++) bind_into_root(KEPT_MOUNTS[i], 0);
    for (const char *const *device = runtime.device_mounts; device && *device; device++) {
        glob_t found = {0};
        glob(*device, 0, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc; i++) bind_into_root(found.gl_pathv[i], 0);
        globfree(&found);
    }
    for (int i = 0; i < volumes; i++) {
        char path[64];
        snprintf(path, sizeof path, VOLUME_FORMAT, i);
        bind_into_root(path, 0);
    }

    // The old root lands on top of the new one, from where it can be detached.
    must(chdir(ROOT), "chdir root");
    must(syscall(SYS_pivot_root, ".", "."), "pivot_root");
    must(umount2(".", MNT_DETACH), "detach old root");
    must(chdir("/"), "chdir /");
}

// The host calls this after it has restored the disk, since a restore removes whatever is in its way.
// The optional fields say that the volume is one file, or give the options of a tmpfs to mount instead.
int op_mount_volume(struct call *call) {
    char source[64];
    snprintf(source, sizeof source, VOLUME_FORMAT, (int)get_number(&call->in));
    const char *path = get_text(&call->in);
    bool is_file = call->in.at < call->in.end && get_number(&call->in);
    const char *tmpfs = call->in.at < call->in.end ? get_text(&call->in) : NULL;
    if (call->in.malformed) return EPROTO;
    make_parents(path);
    struct stat found;
    if (!is_file) {
        mkdir(path, 0755);
    } else if (stat(path, &found) < 0) {
        int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        TRY(file);
        close(file);
    }
    // A runtime that can mount only folders has put the file in one.
    if (is_file && stat(source, &found) == 0 && S_ISDIR(found.st_mode)) strcat(source, "/file");
    TRY(tmpfs ? mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, tmpfs) : mount(source, path, NULL, MS_BIND, NULL));
    return 0;
}
