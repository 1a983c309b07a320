// The hooks through which init works around a runtime's differences from Linux. The host names the
// runtime in the variable RUNTIME. Every member may be zero, which means "behaves as Linux does".
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct runtime {
    // Runs in the final root, before any command.
    void (*after_boot)(int cpus);
    void (*after_restore)(void);
    // Runs in a command's first process, while that is still root. Returns 0 or an errno.
    int (*before_exec)(void);
    // A command's terminal has a new size.
    void (*after_resize)(const char *command_id);
    // A save of the disk begins.
    void (*before_save)(void);
    // A save is about to release a thread that it interrupted with ptrace.
    void (*before_thaw)(pid_t thread);
    // Lets the group use sudo where setuid bits have no effect. Returns 0 or an errno.
    int (*serve_sudo)(gid_t group);
    // Replaces inotify_add_watch for the watches with IN_ONESHOT that saving puts below the overlay.
    int (*add_oneshot_watch)(int inotify, const char *path, uint32_t mask);
    // With more of those watches than this, all are dropped before a checkpoint.
    uint64_t max_checkpointed_watches;
    // It cannot save a watch on the detached disk, nor look into a restored init that is not dumpable.
    bool is_saved_by_criu;
    // Seccomp instructions that run before init's own. They return a verdict or fall through.
    struct sock_fprog filter;
    // Patterns for the mounts below /dev and /sys that the final root needs too, up to a NULL.
    const char *const *device_mounts;
    // Init is root only in a user namespace.
    bool has_user_namespace;
    // The kernel is the sandbox's alone, and root may do all. It has threads in /proc, and itself kills at the
    // memory limit. Init is outside the commands' cgroup.
    bool owns_kernel;
    // The host has mounted a cgroup of its own, v1 or v2, for the commands.
    bool has_host_cgroup;
    // Its CPU times include the wait for one of the host's cores, so the host reports the true total.
    bool counts_waits_as_cpu;
    // Files have no SEEK_DATA.
    bool hides_holes;
    // An inode's number is never reused, and is the same in the overlay and below it.
    bool has_lasting_inode_numbers;
};

extern struct runtime runtime;

// runtimes/container
extern const struct runtime CONTAINER;

// runtimes/microvm
extern const struct runtime MICROVM;

// runtimes/gvisor
extern const struct runtime GVISOR;
// Templates link `sudo` and `ls` to this program, whichever runtime they are used with.
int stand_in_main(char **argv);
