// Carries a command's input and output. Both go by offset, so the host can repeat an interrupted request.
// The host pulls output: until it asks, the output stays in the pipe, and a full pipe blocks the command.
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "command.h"

#define RECORD_HEADER_BYTES 5  // the stream's number, then a u32 length
// For this long after a command exits, its children's output still belongs to its result.
#define AFTER_EXIT_MS 150
// The host flushes each batch to its disk, so in a flood a batch waits for the pipes to fill again.
#define FLOOD_BYTES (128u << 10)
#define FLOOD_ROUNDS 4
#define FLOOD_PAUSE_US 500
#define FRAME_SLACK_BYTES 8192  // for a batch's other fields, and a read that overshoots

static int open_terminal(struct command *command, struct launch *launch, struct winsize size) {
    int master, number;
    char path[32];
    TRY(master = command->sources[0].file = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK));
    TRY(command->input = fcntl(master, F_DUPFD_CLOEXEC, 0));
    TRY(ioctl(master, TIOCSPTLCK, &(int){0}));
    TRY(ioctl(master, TIOCSWINSZ, &size));
    TRY(ioctl(master, TIOCGPTN, &number));
    snprintf(path, sizeof path, "/dev/pts/%d", number);
    for (int i = 0; i < 3; i++) TRY(launch->stdio[i] = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC));
    TRY(fchown(launch->stdio[0], launch->account->uid, launch->account->gid));
    command->sources[1].closed = command->terminal = launch->terminal = true;
    return 0;
}

static int open_pipe(const struct account *owner, int child_end, int *ours, int *theirs) {
    int ends[2];
    TRY(pipe2(ends, O_CLOEXEC));
    *theirs = ends[child_end];
    *ours = ends[!child_end];
    TRY(fcntl(*ours, F_SETFL, O_NONBLOCK));
    TRY(fcntl(*ours, F_SETPIPE_SZ, CHUNK_BYTES));
    // Opening /dev/stdout checks the pipe's owner.
    TRY(fchown(*theirs, owner->uid, owner->gid));
    return 0;
}

int streams_open(struct command *command, struct launch *launch, bool piped_input, uint64_t rows,
                 uint64_t columns) {
    command->input = command->sources[0].file = command->sources[1].file = -1;
    if (rows) return open_terminal(command, launch, (struct winsize){.ws_row = rows, .ws_col = columns});
    int error = 0;
    if (piped_input) error = open_pipe(launch->account, 0, &command->input, &launch->stdio[0]);
    else TRY(launch->stdio[0] = open("/dev/null", O_RDONLY | O_CLOEXEC));
    for (int i = 0; i < 2 && !error; i++)
        error = open_pipe(launch->account, 1, &command->sources[i].file, &launch->stdio[i + 1]);
    struct stat input;
    if (piped_input && !error && fstat(command->input, &input) == 0) command->input_inode = input.st_ino;
    return error;
}

// Children that outlive their command would die of SIGPIPE if nobody read their output.
static void *discard(void *argument) {
    struct pollfd source = {.fd = (int)(intptr_t)argument, .events = POLLIN};
    char sink[65536];
    for (ssize_t got; (got = UNINTERRUPTED(read(source.fd, sink, sizeof sink))) > 0 || (got < 0 && errno == EAGAIN);)
        if (got < 0 && poll(&source, 1, -1) > 0 && !(source.revents & POLLIN)) break;
    close(source.fd);
    return NULL;
}

void streams_close(struct command *command) {
    if (command->input >= 0) close(command->input);
    for (int i = 0; i < 2; i++) {
        struct source *source = &command->sources[i];
        bool in_use = command->finished && !source->closed;
        if (source->file >= 0 && !(in_use && start_thread(discard, (void *)(intptr_t)source->file)))
            close(source->file);
    }
    buffer_free(&command->held);
}

static bool all_closed(const struct command *command) {
    return command->sources[0].closed && command->sources[1].closed;
}

static void finish(struct command *command) {
    pthread_mutex_lock(&command->killing);
    command->finished = true;
    pthread_mutex_unlock(&command->killing);
}

// Appends one record with the stream's available output. Returns whether more may be waiting.
static bool gather(struct command *command, uint8_t stream) {
    struct source *source = &command->sources[stream];
    struct buffer *held = &command->held;
    size_t length = 0;
    ssize_t got = 1;
    if (held->length + CHUNK_BYTES + FRAME_SLACK_BYTES > MAX_FRAME_BYTES) return !source->closed;
    while (!source->closed && got > 0 && length < CHUNK_BYTES) {
        size_t wanted = length < 4096 ? 4096 : CHUNK_BYTES - length;
        char *record = buffer_reserve(held, RECORD_HEADER_BYTES + length + wanted);
        got = UNINTERRUPTED(read(source->file, record + RECORD_HEADER_BYTES + length, wanted));
        if (got > 0) length += (size_t)got;
        else if (got == 0 || errno != EAGAIN) source->closed = true;
    }
    if (command->ending) source->read_at_the_end += length;
    if (length > command->output_limit - command->held_end) {
        length = command->output_limit - command->held_end;
        command->truncated = true;
    }
    if (length) {
        held->data[held->length] = (char)stream;
        memcpy(held->data + held->length + 1, &(uint32_t){(uint32_t)length}, 4);
        held->length += RECORD_HEADER_BYTES + length;
        command->held_end += length;
    }
    // A pipe holds CHUNK_BYTES, so anything past that was written later.
    return !source->closed && got > 0 && source->read_at_the_end < CHUNK_BYTES;
}

// Makes `held` the batch that starts at `offset`, which may leave it empty.
static int advance(struct command *command, uint64_t offset, bool late) {
    if (offset != command->held_end) return offset == command->held_start ? 0 : ERANGE;
    command->held_start = offset;
    command->held.length = 0;
    if (command->finished && !late) return 0;
    if (command->process.exited && !command->exit_seen_ms) command->exit_seen_ms = monotonic_ms();
    if (command->exit_seen_ms && !command->ending && monotonic_ms() - command->exit_seen_ms >= AFTER_EXIT_MS)
        command->ending = !filter_is_working(command);
    bool more;
    for (int round = 1;; round++) {
        size_t before = command->held.length;
        more = gather(command, 0);
        more |= gather(command, 1);
        if (round == FLOOD_ROUNDS || command->held.length - before < FLOOD_BYTES) break;
        usleep(FLOOD_PAUSE_US);
    }
    if (command->exit_seen_ms && (all_closed(command) || (command->ending && !more))) finish(command);
    return 0;
}

static void put_batch(struct buffer *out, const struct command *command, bool last) {
    put_bytes(out, command->held.data, command->held.length);
    put_number(out, command->truncated);
    put_number(out, last);
    put_number(out, last ? (uint64_t)command->process.wait_status : 0);
    put_number(out, command->cause);
    bool starved = last && runtime.owns_kernel && cgroup_ran_out_of_memory(command->id);
    put_number(out, starved ? KILLED_FOR_MEMORY : (uint64_t)command->kill_reason);
    put_number(out, !all_closed(command));
    put_number(out, command->filter.given_up);
}

static void close_input(struct command *command) {
    pthread_mutex_lock(&command->writing);
    if (command->input >= 0) command->input = (close(command->input), -1);
    pthread_mutex_unlock(&command->writing);
}

// Asking for an offset acknowledges everything before it. The batches end when the command exits or, if the
// optional field asks for late output, when the last writer has closed its pipe.
static int read_output(struct call *call, struct command *command) {
    uint64_t offset = get_number(&call->in);
    bool late = call->in.at < call->in.end && get_number(&call->in);
    if (call->in.malformed || (late && !command->process.exited)) return EPROTO;
    if (late) close_input(command);
    for (int64_t waited_ms = 0;;) {
        pthread_mutex_lock(&command->reading);
        command->filter.waited_ms += waited_ms;
        int error = advance(command, offset, late);
        bool last = late ? all_closed(command) : command->finished;
        bool ready = error || command->held.length || last;
        if (ready) put_batch(&call->out, command, last);
        bool exited = command->exit_seen_ms;
        struct pollfd waits[] = {
            {.fd = call->socket, .events = POLLRDHUP},
            {.fd = exited ? -1 : command->process.exit_event, .events = POLLIN},
            {.fd = command->sources[0].closed ? -1 : command->sources[0].file, .events = POLLIN},
            {.fd = command->sources[1].closed ? -1 : command->sources[1].file, .events = POLLIN},
        };
        pthread_mutex_unlock(&command->reading);
        if (ready) return error;
        int max_ms = exited && !late ? AFTER_EXIT_MS / 5 : RECHECK_MS;
        int64_t began_ms = monotonic_ms();
        poll(waits, 4, max_ms);
        waited_ms = exited ? MIN(monotonic_ms() - began_ms, max_ms) : 0;  // time spent paused does not count
        if (peer_left(waits[0].revents)) return ECONNRESET;
        if (command->terminal && (waits[2].revents & (POLLHUP | POLLIN)) == POLLHUP) {
            // Some runtimes report a terminal's hang-up only to poll, while read still says EAGAIN.
            pthread_mutex_lock(&command->reading);
            command->sources[0].closed = true;
            pthread_mutex_unlock(&command->reading);
        }
    }
}

int op_read_output(struct call *call) { return with_command(call, read_output); }

static int feed(struct call *call, struct command *command, const char *data, size_t length) {
    while (length) {
        if (command->input < 0 || command->process.exited) return EPIPE;
        ssize_t written = UNINTERRUPTED(write(command->input, data, length));
        if (written > 0) {
            data += written;
            length -= (size_t)written;
            command->input_offset += (uint64_t)written;
            continue;
        }
        if (errno != EAGAIN) return errno;
        struct pollfd waits[] = {
            {.fd = call->socket, .events = POLLRDHUP},
            {.fd = command->process.exit_event, .events = POLLIN},
            {.fd = command->input, .events = POLLOUT},
        };
        poll(waits, 3, RECHECK_MS);
        if (peer_left(waits[0].revents)) return ECONNRESET;
    }
    return 0;
}

// Skips the bytes that the command has already taken. With no data, it only reports their count.
static int write_stdin(struct call *call, struct command *command) {
    size_t length;
    uint64_t offset = get_number(&call->in), then_close = get_number(&call->in);
    const char *data = get_bytes(&call->in, &length);
    if (call->in.malformed) return EPROTO;
    pthread_mutex_lock(&command->writing);
    int error = offset > command->input_offset ? ERANGE : 0;
    uint64_t taken = command->input_offset - offset;
    if (!error && taken < length) error = feed(call, command, data + taken, length - taken);
    if (!error && then_close && command->input >= 0) {
        // A terminal's input cannot be closed, so it gets the end-of-file character.
        if (command->terminal) error = write(command->input, "\x04", 1) < 0 ? errno : 0;
        else command->input = (close(command->input), -1);
    }
    put_number(&call->out, command->input_offset);
    pthread_mutex_unlock(&command->writing);
    return error;
}

int op_write_stdin(struct call *call) { return with_command(call, write_stdin); }

static int resize(struct call *call, struct command *command) {
    struct winsize size = {0};
    size.ws_row = (unsigned short)get_number(&call->in);
    size.ws_col = (unsigned short)get_number(&call->in);
    if (call->in.malformed) return EPROTO;
    if (!command->terminal) return ENOTTY;
    TRY(ioctl(command->sources[0].file, TIOCSWINSZ, &size));
    if (runtime.after_resize) runtime.after_resize(command->id);
    return 0;
}

int op_resize(struct call *call) { return with_command(call, resize); }
