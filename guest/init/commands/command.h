// A command: a process that the host started, its streams, and how it ended.
#pragma once

#include <pthread.h>

#include "../init.h"

// Why a limit ended the command. The host passes its own causes to `op_signal`.
enum { CAUSE_NONE = 0, CAUSE_CPU_TIME = 1 };

struct source {
    int file;
    bool closed;
    size_t read_at_the_end;
};

// The wait for an output filter (filters.c). Its times count only while init waits for output, and not while
// the host is slow to read.
struct filter_wait {
    int64_t waited_ms, progress_ms;
    uint64_t first_cpu_ns, cpu_ns, offset;  // the last two as of `progress_ms`
    bool given_up;
};

struct command {
    struct command *next;
    int references;
    char id[CGROUP_NAME_BYTES];
    struct process process;
    bool terminal;
    uint64_t cpu_limit_ns, cpu_used_ns;
    struct cpu_counter cpu_counted;
    int64_t charged_at_ms;  // by a report of the host's
    _Atomic uint64_t cause;
    _Atomic int kill_reason;
    _Atomic bool overdue;     // a limit ran out after the exit
    pthread_mutex_t killing;  // held until all the command's processes are gone

    pthread_mutex_t writing;
    int input;
    ino_t input_inode;
    uint64_t input_offset;

    pthread_mutex_t reading;
    struct source sources[2];
    struct buffer held;  // the last batch of output, kept until the host asks for the next
    uint64_t held_start, held_end, output_limit;
    int64_t exit_seen_ms;
    struct filter_wait filter;
    bool truncated;
    bool ending;    // the pipes now hold the last output that belongs to the result
    bool finished;  // any further output is late output
};

// Reads an id from the request, and calls `use` while holding a reference to that command.
int with_command(struct call *, int (*use)(struct call *, struct command *));
int streams_open(struct command *, struct launch *, bool piped_input, uint64_t rows, uint64_t columns);
void streams_close(struct command *);
bool filter_is_working(struct command *);
