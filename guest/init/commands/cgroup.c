// Tracks each command's descendants, `setsid` or not, in a cgroup that is named after the command.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../init.h"

#define KILL_TIMEOUT_MS 5000

static int hierarchy = -1;

// The cgroups of finished commands that still have members, and the CPU time of the removed cgroups.
static struct retired {
    struct retired *next;
    char name[CGROUP_NAME_BYTES];
} *retired;
static uint64_t removed_cpu_ns;
static pthread_mutex_t retired_lock = PTHREAD_MUTEX_INITIALIZER;

void cgroups_begin(int folder) { hierarchy = folder; }

static int open_file(const char *name, const char *file, int mode) {
    char path[CGROUP_NAME_BYTES + 32];
    snprintf(path, sizeof path, "%s/%s", name, file);
    return *name ? openat(hierarchy, path, mode | O_CLOEXEC) : -1;
}

int cgroup_create(const char *name) { return mkdirat(hierarchy, name, 0700) < 0 && errno != EEXIST ? errno : 0; }

// On Linux's v1, moving a single thread avoids a lock that takes milliseconds.
int cgroup_open_members(const char *name) {
    int tasks = runtime.has_host_cgroup ? open_file(name, "tasks", O_WRONLY) : -1;
    return tasks >= 0 ? tasks : open_file(name, "cgroup.procs", O_WRONLY);
}

bool cgroup_of(pid_t pid, char name[CGROUP_NAME_BYTES]) {
    char path[64], lines[4096];
    snprintf(path, sizeof path, "/proc/%d/cgroup", pid);
    read_small_file(AT_FDCWD, path, lines, sizeof lines);
    const char *parent = runtime.has_host_cgroup ? "/commands/" : "cpuacct:/", *line = strstr(lines, parent);
    *name = 0;
    return line && sscanf(line + strlen(parent), "%63[^\n]", name) == 1;
}

// A stream of the members' pids, one a line, or NULL.
FILE *cgroup_list(const char *name) {
    int file = open_file(name, "cgroup.procs", O_RDONLY);
    return file < 0 ? NULL : fdopen(file, "r");
}

// Returns how many processes got the signal.
int cgroup_signal(const char *name, int signal) {
    FILE *members = cgroup_list(name);
    if (!members) return 0;
    int count = 0;
    for (int pid; fscanf(members, "%d", &pid) == 1;) count += pid > 1 && kill(pid, signal) == 0;
    fclose(members);
    return count;
}

// Members can fork between the listing and the signal, so this repeats until none is left.
void cgroup_kill(const char *name) {
    int64_t deadline = monotonic_ms() + KILL_TIMEOUT_MS;
    while (cgroup_signal(name, SIGKILL) && monotonic_ms() < deadline) usleep(1000);
}

bool cgroup_ran_out_of_memory(const char *name) {
    char path[CGROUP_NAME_BYTES + 32], events[256];
    snprintf(path, sizeof path, "%s/memory.events", name);
    return read_small_file(hierarchy, path, events, sizeof events) > 0 && !strstr(events, "oom_kill 0");
}

uint64_t cgroup_cpu_ns(const char *name) {
    char path[CGROUP_NAME_BYTES + 32], usage[32];
    snprintf(path, sizeof path, "%s/cpuacct.usage", name);
    if (read_small_file(hierarchy, path, usage, sizeof usage) > 0) return strtoull(usage, NULL, 10);
    unsigned long long microseconds = 0;
    snprintf(path, sizeof path, "%s/cpu.stat", name);  // v2
    read_small_file(hierarchy, path, usage, sizeof usage);
    sscanf(usage, "usage_usec %llu", &microseconds);
    return microseconds * 1000;
}

// Returns a total that only grows, though a restore on the host's kernel starts with new cgroups.
uint64_t count_cpu_ns(struct cpu_counter *counter, const char *name) {
    uint64_t now = cgroup_cpu_ns(name);
    if (!now) return counter->total_ns;  // it could not be read
    counter->total_ns += now >= counter->last_ns ? now - counter->last_ns : now;
    counter->last_ns = now;
    return counter->total_ns;
}

// Removes the cgroup now or, if it still has members, during a later call.
void cgroup_retire(const char *name) {
    struct retired *newest = calloc(1, sizeof *newest);
    if (!newest) return;
    snprintf(newest->name, sizeof newest->name, "%s", name);
    pthread_mutex_lock(&retired_lock);
    newest->next = retired;
    retired = newest;
    for (struct retired **link = &retired, *entry; (entry = *link);) {
        uint64_t cpu_ns = cgroup_cpu_ns(entry->name);
        if (unlinkat(hierarchy, entry->name, AT_REMOVEDIR) < 0 && errno != ENOENT) {
            link = &entry->next;
            continue;
        }
        if (!runtime.has_host_cgroup) removed_cpu_ns += cpu_ns;  // the host keeps it in the parent
        *link = entry->next;
        free(entry);
    }
    pthread_mutex_unlock(&retired_lock);
}

uint64_t all_cgroups_cpu_ns(void) {
    pthread_mutex_lock(&retired_lock);
    static struct cpu_counter all;
    uint64_t total = runtime.has_host_cgroup ? count_cpu_ns(&all, ".") : removed_cpu_ns + cgroup_cpu_ns(".");
    pthread_mutex_unlock(&retired_lock);
    return total;
}
