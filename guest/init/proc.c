// Reads /proc.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "init.h"

#define PF_KTHREAD 0x200000

// Ends the text with NUL. After a failure, the text is empty.
ssize_t read_small_file(int folder, const char *path, char *into, size_t size) {
    int file = openat(folder, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, into, size - 1);
    if (file >= 0) close(file);
    into[length > 0 ? length : 0] = 0;
    return length;
}

static bool is_kernels(pid_t pid) { return runtime.owns_kernel && thread_status(pid, pid).flags & PF_KTHREAD; }

// The next process other than init, or 0. It also lists the threads in a process's `task` folder.
pid_t next_process(DIR *proc) {
    for (struct dirent *entry; (entry = readdir(proc));)
        if (atoi(entry->d_name) > 1 && !is_kernels(atoi(entry->d_name))) return atoi(entry->d_name);
    return 0;
}

// A thread that is gone has the state X.
struct thread_status thread_status(pid_t pid, pid_t thread) {
    char path[64], line[512];
    struct thread_status status = {.state = 'X'};
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", pid, thread);
    read_small_file(AT_FDCWD, path, line, sizeof line);
    const char *name_end = strrchr(line, ')');
    if (name_end) sscanf(name_end, ") %c %d %*d %*d %*d %*d %u", &status.state, &status.parent, &status.flags);
    return status;
}

int open_flags(pid_t pid, int descriptor) {
    char path[64], about[256];
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", pid, descriptor);
    read_small_file(AT_FDCWD, path, about, sizeof about);
    const char *flags = strstr(about, "flags:");
    return flags ? (int)strtol(flags + 6, NULL, 8) : 0;
}
