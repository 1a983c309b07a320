// A command: a process that the host started, its streams, and how it ended.
#pragma once

#include <pthread.h>

#include "init.h"

// Why the command was ended from outside. The host passes its own causes to `op_signal`.
enum { CAUSE_NONE = 0, CAUSE_CPU_TIME = 1 };

struct source {
    int file;
    bool closed;
    size_t read_since_exit;
};

struct command {
    struct command *next;
    int references;
    char id[TREE_NAME_BYTES];
    struct process process;
    bool terminal;
    uint64_t cpu_limit_ns;
    _Atomic uint64_t cause;
    _Atomic int loss;
    pthread_mutex_t killing;  // held until the whole tree is gone

    pthread_mutex_t writing;
    int input;
    uint64_t input_offset;

    pthread_mutex_t reading;
    struct source sources[2];
    struct buffer held;  // the last batch of output, kept until the host asks for the next
    uint64_t held_start, held_end, output_limit;
    int64_t exit_seen_ms;
    bool truncated, finished;
};

// Reads an id from the request, and runs `use` while it holds that command.
int with_command(struct call *, int (*use)(struct call *, struct command *));
int streams_open(struct command *, struct launch *, bool piped_input, uint64_t rows, uint64_t columns);
void streams_close(struct command *);
