// gVisor's table of hooks, and the workarounds that are too small for a file of their own.
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../init/seccomp.h"
#include "gvisor.h"

#define FIRST_LOCAL_PORT 16384
#define PORT_RANGES 4
#define PORTS_PER_RANGE 12288

// A restored gVisor starts its TCP sequence numbers anew. A connection that meets the TIME_WAIT of an older
// one on the same ports may then be ignored for a minute, so each restore moves to another range of ports.
static void next_port_range(void) {
    static _Atomic int turn;
    int first = FIRST_LOCAL_PORT + turn++ % PORT_RANGES * PORTS_PER_RANGE;
    int file = open("/proc/sys/net/ipv4/ip_local_port_range", O_WRONLY | O_CLOEXEC);
    if (file < 0) return;
    dprintf(file, "%d %d", first, first + PORTS_PER_RANGE - 1);
    close(file);
}

// gVisor 20240729 does not signal a change of a terminal's size.
static void send_sigwinch(const char *command_id) { cgroup_signal(command_id, SIGWINCH); }

// gVisor's overlay deadlocks when a watch with IN_ONESHOT fires, so such a watch is refused. Init's own are
// below the overlay, and pass by this mark in an unused argument. The mark is no security boundary.
#define BELOW_OVERLAY 0x5a4d107

static struct sock_filter WORKAROUNDS[] = {
    // gVisor 20240729 fails close_range with EINVAL if the range ends above INT_MAX, and GLib then starts
    // no program. At ENOSYS, callers close the files one by one.
    LOAD(nr),
    IF_EQUAL(SYS_close_range, 0, 3),
    LOAD(args[1]),
    IF_SET(1u << 31, 0, 1),
    RETURN(SECCOMP_RET_ERRNO | ENOSYS),

    // With RENAME_NOREPLACE, its overlay takes a template's deleted file for one that exists, and `mv` fails.
    // At EINVAL, callers do without the flag, as on NFS.
    LOAD(nr),
    IF_EQUAL(SYS_renameat2, 0, 3),
    LOAD(args[4]),
    IF_EQUAL(NOREPLACE, 0, 1),
    RETURN(SECCOMP_RET_ERRNO | EINVAL),

    LOAD(nr),
    IF_EQUAL(SYS_inotify_add_watch, 0, 5),
    LOAD(args[3]),
    IF_EQUAL(BELOW_OVERLAY, 3, 0),
    LOAD(args[2]),
    IF_SET(IN_ONESHOT, 0, 1),
    RETURN(SECCOMP_RET_ERRNO | EINVAL),
};

static void after_boot(int cpus) {
    if (cpus == 1) show_one_cpu();
    next_port_range();
    // Where close_range is right, its rule is made to match no call.
    if (syscall(SYS_close_range, 1u << 30, ~0u, 0) == 0) WORKAROUNDS[1].k = ~0u;
}

static int add_oneshot_watch(int inotify, const char *path, uint32_t mask) {
    return (int)syscall(SYS_inotify_add_watch, inotify, path, mask, BELOW_OVERLAY);
}

const struct runtime GVISOR = {
    .after_boot = after_boot,
    .after_restore = next_port_range,
    .after_resize = send_sigwinch,
    .before_thaw = restart_interrupted_call,
    .serve_sudo = serve_sudo,
    .add_oneshot_watch = add_oneshot_watch,
    // The time of a restore grows with the square of the watches: minutes for 60,000.
    .max_checkpointed_watches = 8000,
    .filter = FILTER(WORKAROUNDS),
    .counts_waits_as_cpu = true,
    .hides_holes = true,
    .has_lasting_inode_numbers = true,
};

int stand_in_main(char **argv) { return argv[0] && !strstr(argv[0], "sudo") ? ls_main(argv) : sudo_main(argv); }
