// Init is process 1 of a sandbox. It carries out the host's requests and has no policy. Each connection has
// its own thread, which answers that connection's requests in order.
#pragma once

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "runtime.h"
#include "wire.h"

// The host mounts this folder, which holds init and scan. It has the same path in the final root.
#define TOOLS_FOLDER "/dev/.sandlot/bin"

// Each volume is mounted here under its number, and again at the path that the user chose.
#define VOLUME_FORMAT "/dev/.sandlot/volumes/%d"

// A wake-up can go to a reader whose connection is already dead, so every wait has a timeout.
#define RECHECK_MS 1000

#define NOREPLACE 1  // renameat2's flag

// musl's `open` sets O_CLOEXEC a second time, and system calls are dear in gVisor.
#define open(...) openat(AT_FDCWD, __VA_ARGS__)

// Returns the errno of a failed call from a function that returns errno values.
#define TRY(call) do { if ((call) < 0) return errno; } while (0)

// Retries on EINTR. A checkpoint interrupts a blocking call even when every signal is blocked.
#define UNINTERRUPTED(call) ({ __typeof__(call) result_; while ((result_ = (call)) < 0 && errno == EINTR) {} result_; })

struct call {
    int socket;
    struct reader in;
    struct buffer out;
    const char *step;  // what failed, where an errno alone would be ambiguous
    bool acting;       // the thread has the identity that `op_act_as` chose
};

// Handles one request, and returns 0 or an errno. It must not act on a malformed request.
typedef int operation(struct call *);

// main.c
extern uint32_t own_address;  // in the network's byte order
void must(long result, const char *step);  // exits if the result is negative
bool start_thread(void *(*run)(void *), void *argument);
int64_t monotonic_ms(void);
bool peer_left(short revents);

// rootfs.c
void enter_overlay_root(int volumes);
operation op_mount_volume;

// confine.c
void confine_children(void);

// proc.c
struct thread_status {
    char state;
    pid_t parent;
    unsigned flags;
};
ssize_t read_small_file(int folder, const char *path, char *into, size_t size);
pid_t next_process(DIR *proc);
struct thread_status thread_status(pid_t, pid_t thread);
int open_flags(pid_t, int descriptor);

// account.c
#define MAX_GROUPS 64
struct account {
    uid_t uid;
    gid_t gid, groups[MAX_GROUPS];
    int group_count;
    char name[256], home[1024];
};
int account_find(const char *user, struct account *);
void stop_acting(struct call *);
operation op_act_as, op_override_modes, op_look_up;

// commands/process.c
struct launch {
    const char *program, *cwd, *cgroup;
    char **argv, **env;
    const struct account *account;
    int stdio[3];
    bool terminal;
    mode_t umask;
};
struct process {
    struct process *next;
    _Atomic pid_t pid;
    int wait_status;
    _Atomic bool exited;
    int exit_event;  // readable once `exited`
};
void start_reaper(void);
void stop_starting_processes(void);
void become_dumpable(void);
int process_start(struct process *, const struct launch *, const char **step);
void process_forget(struct process *);

// commands/cgroup.c
#define CGROUP_NAME_BYTES 64
void cgroups_begin(int hierarchy);
int cgroup_create(const char *name);
int cgroup_open_members(const char *name);
FILE *cgroup_list(const char *name);
bool cgroup_of(pid_t, char name[CGROUP_NAME_BYTES]);
int cgroup_signal(const char *name, int signal);
void cgroup_kill(const char *name);
bool cgroup_ran_out_of_memory(const char *name);
uint64_t cgroup_cpu_ns(const char *name);
struct cpu_counter {
    uint64_t last_ns, total_ns;
};
uint64_t count_cpu_ns(struct cpu_counter *counter, const char *name);
void cgroup_retire(const char *name);
uint64_t all_cgroups_cpu_ns(void);

// commands/command.c, commands/streams.c
enum kill_reason { KILLED_FOR_MEMORY = 1, KILLED_FOR_VOLUME };  // why init killed a command's process
void command_note_kill(const char *id, enum kill_reason);
operation op_spawn, op_signal, op_release, op_read_output, op_write_stdin, op_resize, op_report_cpu;

// files/
int make_parents(const char *path);
int put_listing(struct call *, int folder, size_t page_bytes);
int remove_tree(const char *path);
int write_at(int file, const char *data, size_t length, off_t offset);
uint64_t modified_ns(const struct stat *);
int set_attributes(const char *path, uint64_t mode, uint64_t mtime_ns);
operation op_stat, op_list, op_read_file, op_mkdir, op_move, op_remove, op_link, op_set_attributes;
operation op_find_data, op_put_file, op_write_part, op_commit_file;
operation op_watch, op_read_watch, op_poll_watch, op_unwatch;
operation op_inspect, op_adopt;

// disk/
bool all_zeros(const char *data, size_t length);
void layer_begin(int upper);
void wait_for_save(void);
operation op_export_layer, op_import_layer, op_list_layer, op_save_disk, op_prepare_checkpoint;

// system.c
operation op_status, op_kill_largest, op_kill_writers, op_set_stopped, op_retire;

// ports.c
operation op_probe_port, op_dial;
