// Operations on the whole sandbox: reporting its usage, stopping its processes, and killing some when memory
// or a volume runs out.
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "init.h"

#define DEATH_TIMEOUT_MS 2000
#define STOP_TIMEOUT_MS 5000

static uint64_t resident_bytes(pid_t pid) {
    char path[64], sizes[128];
    unsigned long long pages = 0;
    snprintf(path, sizeof path, "/proc/%d/statm", pid);
    read_small_file(AT_FDCWD, path, sizes, sizeof sizes);
    sscanf(sizes, "%*s %llu", &pages);
    return pages * (uint64_t)getpagesize();
}

int op_status(struct call *call) {
    struct statvfs disk;
    TRY(statvfs("/", &disk));
    DIR *proc = opendir("/proc");
    if (!proc) return errno;
    uint64_t processes = 0;
    while (next_process(proc)) processes++;
    closedir(proc);
    struct rusage own;
    TRY(getrusage(RUSAGE_SELF, &own));
    uint64_t seconds = (uint64_t)(own.ru_utime.tv_sec + own.ru_stime.tv_sec);
    uint64_t own_ns = (seconds * 1000000 + (uint64_t)(own.ru_utime.tv_usec + own.ru_stime.tv_usec)) * 1000;
    put_number(&call->out, processes);
    put_number(&call->out, all_cgroups_cpu_ns() + (runtime.owns_kernel ? own_ns : 0));
    put_number(&call->out, (disk.f_blocks - disk.f_bfree) * disk.f_frsize);
    put_number(&call->out, own_ns);
    return 0;
}

static int kill_for(pid_t victim, enum kill_reason reason) {
    char cgroup[CGROUP_NAME_BYTES];
    if (cgroup_of(victim, cgroup)) command_note_kill(cgroup, reason);
    return kill(victim, SIGKILL);
}

// Replies once the victim has freed its pages, so that the host does not ask for a second victim.
int op_kill_largest(struct call *call) {
    uint64_t largest = get_number(&call->in), total = 0;
    // If all processes together have less than this, the culprit may have just exited. A keeper of version 1
    // does not send the field.
    uint64_t min_total = call->in.at < call->in.end ? get_number(&call->in) : 0;
    if (call->in.malformed) return EPROTO;
    DIR *proc = opendir("/proc");
    if (!proc) return errno;
    pid_t victim = 0;
    for (pid_t pid; (pid = next_process(proc));) {
        uint64_t size = resident_bytes(pid);
        total += size;
        if (size > largest) largest = size, victim = pid;
    }
    closedir(proc);
    if (!victim || total < min_total) return ESRCH;

    TRY(kill_for(victim, KILLED_FOR_MEMORY));
    int64_t deadline = monotonic_ms() + DEATH_TIMEOUT_MS;
    while (resident_bytes(victim) && monotonic_ms() < deadline) usleep(2000);
    return 0;
}

static bool writes_to(pid_t pid, dev_t device) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *files = opendir(path);
    bool found = false;
    for (struct dirent *entry; files && !found && (entry = readdir(files));) {
        struct stat status;
        if (fstatat(dirfd(files), entry->d_name, &status, 0) < 0 || status.st_dev != device) continue;
        found = open_flags(pid, atoi(entry->d_name)) & (O_WRONLY | O_RDWR);
    }
    if (files) closedir(files);
    return found;
}

int op_kill_writers(struct call *call) {
    char path[64];
    struct stat volume;
    snprintf(path, sizeof path, VOLUME_FORMAT, (int)get_number(&call->in));
    if (call->in.malformed) return EPROTO;
    TRY(stat(path, &volume));
    DIR *proc = opendir("/proc");
    if (!proc) return errno;
    for (pid_t pid; (pid = next_process(proc));)
        if (writes_to(pid, volume.st_dev)) kill_for(pid, KILLED_FOR_VOLUME);
    closedir(proc);
    return 0;
}

// Stops all processes, so that the disk cannot change while it is read, or continues them.
int op_set_stopped(struct call *call) {
    bool stopped = get_number(&call->in);
    if (call->in.malformed) return EPROTO;
    // A parent that waits in vfork never shows as stopped, and does no harm.
    for (int64_t deadline = monotonic_ms() + STOP_TIMEOUT_MS;; usleep(1000)) {
        if (kill(-1, stopped ? SIGSTOP : SIGCONT) < 0 || !stopped) return 0;
        DIR *proc = opendir("/proc");
        if (!proc) return errno;
        pid_t running;
        while ((running = next_process(proc)) && strchr("TtZX", thread_status(running, running).state)) continue;
        closedir(proc);
        if (!running || monotonic_ms() > deadline) return 0;
    }
}

// Kills every process. Init stays, so that the host can read the disk before it destroys the sandbox.
int op_retire(struct call *call) {
    (void)call;
    stop_starting_processes();
    for (int64_t deadline = monotonic_ms() + DEATH_TIMEOUT_MS; monotonic_ms() < deadline; usleep(500)) {
        kill(-1, SIGKILL);
        DIR *proc = opendir("/proc");
        if (!proc) return errno;
        pid_t left = next_process(proc);
        closedir(proc);
        if (!left) return 0;
    }
    return EBUSY;
}
