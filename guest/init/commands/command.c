// Starts, signals and releases commands.
#include "command.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define CPU_CHECK_MS 50
#define HOST_SILENCE_MS 2000  // after which the kernel's own count of CPU time is used

static struct command *commands;
static pthread_mutex_t commands_lock = PTHREAD_MUTEX_INITIALIZER;

static struct command *ref_command(const char *id) {
    pthread_mutex_lock(&commands_lock);
    struct command *command = commands;
    while (command && strcmp(command->id, id)) command = command->next;
    if (command) command->references++;
    pthread_mutex_unlock(&commands_lock);
    return command;
}

static void unref_command(struct command *command) {
    pthread_mutex_lock(&commands_lock);
    bool last = --command->references == 0;
    pthread_mutex_unlock(&commands_lock);
    if (!last) return;
    process_forget(&command->process);
    streams_close(command);
    cgroup_retire(command->id);
    free(command);
}

int with_command(struct call *call, int (*use)(struct call *, struct command *)) {
    struct command *command = ref_command(get_text(&call->in));
    if (!command) return ESRCH;
    int error = use(call, command);
    unref_command(command);
    return error;
}

static void kill_command(struct command *command, uint64_t cause) {
    pthread_mutex_lock(&command->killing);
    // A limit that runs out just after the exit must not kill the command's daemons.
    bool in_time = !command->process.exited;
    if (in_time && command->cause == CAUSE_NONE) command->cause = cause;
    if (!in_time) command->overdue = true;
    if (in_time || cause == CAUSE_NONE) cgroup_kill(command->id);
    pthread_mutex_unlock(&command->killing);
}

// Charges a share of what the kernel has counted since the last charge. Needs `commands_lock`.
static void charge_cpu(struct command *command, double share) {
    uint64_t before = command->cpu_counted.total_ns;
    command->cpu_used_ns += (uint64_t)(share * (double)(count_cpu_ns(&command->cpu_counted, command->id) - before));
}

static void *limit_cpu_time(void *argument) {
    struct command *command = argument;
    struct pollfd ended = {.fd = command->process.exit_event, .events = POLLIN};
    while (poll(&ended, 1, CPU_CHECK_MS) <= 0) {
        pthread_mutex_lock(&commands_lock);
        if (!runtime.counts_waits_as_cpu || monotonic_ms() - command->charged_at_ms > HOST_SILENCE_MS)
            charge_cpu(command, 1);
        bool is_over = command->cpu_used_ns >= command->cpu_limit_ns;
        pthread_mutex_unlock(&commands_lock);
        if (is_over) kill_command(command, CAUSE_CPU_TIME);
    }
    unref_command(command);
    return NULL;
}

// The host says how much CPU time the sandbox has had since its last report. If the kernel has counted more, each
// command is charged its share. Replies with the sandbox's true total, and how many commands have a limit.
int op_report_cpu(struct call *call) {
    static uint64_t counted_ns, used_ns;
    uint64_t had_ns = get_number(&call->in), limited = 0;
    if (call->in.malformed) return EPROTO;
    pthread_mutex_lock(&commands_lock);
    uint64_t now_ns = all_cgroups_cpu_ns(), fresh_ns = now_ns > counted_ns ? now_ns - counted_ns : 0;
    counted_ns += fresh_ns;
    used_ns += MIN(fresh_ns, had_ns);
    for (struct command *command = commands; command; command = command->next) {
        if (!command->cpu_limit_ns || command->process.exited) continue;
        charge_cpu(command, fresh_ns > had_ns ? (double)had_ns / (double)fresh_ns : 1);
        command->charged_at_ms = monotonic_ms();
        limited++;
    }
    put_number(&call->out, used_ns);
    pthread_mutex_unlock(&commands_lock);
    put_number(&call->out, limited);
    return 0;
}

void command_note_kill(const char *id, enum kill_reason reason) {
    struct command *command = ref_command(id);
    if (!command) return;
    command->kill_reason = reason;
    unref_command(command);
}

static void set_default(char **env, char *storage, size_t size, const char *name, const char *value) {
    snprintf(storage, size, "%s=%s", name, value);
    for (; *env; env++)
        if (!strncmp(*env, storage, strlen(name) + 1)) return;
    *env = storage;
}

static int start(struct call *call, struct command *command, struct launch launch, const char *user) {
    bool piped_input = get_number(&call->in);
    uint64_t rows = get_number(&call->in), columns = get_number(&call->in);
    command->cpu_limit_ns = get_number(&call->in);
    if (command->cpu_limit_ns) command->charged_at_ms = monotonic_ms();
    command->output_limit = get_number(&call->in);
    if (call->in.malformed || !launch.program) return EPROTO;

    struct account account;
    call->step = "user";
    int error = account_find(user, &account);
    if (error) return error;
    launch.account = &account;
    char defaults[3][sizeof account.home + 16];
    set_default(launch.env, defaults[0], sizeof *defaults, "HOME", account.home);
    set_default(launch.env, defaults[1], sizeof *defaults, "USER", account.name);
    set_default(launch.env, defaults[2], sizeof *defaults, "LOGNAME", account.name);

    call->step = "setup";
    if ((error = cgroup_create(command->id))) return error;
    error = streams_open(command, &launch, piped_input, rows, columns);
    if (!error) error = process_start(&command->process, &launch, &call->step);
    for (int i = 0; i < 3; i++)
        if (launch.stdio[i] >= 0) close(launch.stdio[i]);
    if (error) {
        streams_close(command);
        cgroup_retire(command->id);
    }
    return error;
}

static bool is_valid_id(const char *id) {
    size_t length = strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789");
    return length && length < CGROUP_NAME_BYTES && !id[length];
}

// Idempotent, since the host repeats the request after a broken connection.
int op_spawn(struct call *call) {
    const char *id = get_text(&call->in), *user = get_text(&call->in);
    if (!is_valid_id(id)) return EPROTO;
    struct command *command = ref_command(id);
    if (!command) {
        if (!(command = calloc(1, sizeof *command))) return ENOMEM;
        strcpy(command->id, id);
        struct launch launch = {.cgroup = id, .umask = 022, .stdio = {-1, -1, -1}};
        launch.cwd = get_text(&call->in);
        launch.argv = get_texts(&call->in, 0);
        launch.env = get_texts(&call->in, 3);
        launch.program = launch.argv[0];
        int error = start(call, command, launch, user);
        free(launch.argv);
        free(launch.env);
        if (error) {
            free(command);
            return error;
        }
        command->references = command->cpu_limit_ns ? 3 : 2;  // the list, this call, the CPU limit's thread
        pthread_mutex_lock(&commands_lock);
        command->next = commands;
        commands = command;
        pthread_mutex_unlock(&commands_lock);
        if (command->cpu_limit_ns && !start_thread(limit_cpu_time, command)) {
            kill_command(command, CAUSE_CPU_TIME);
            unref_command(command);
        }
    }
    put_number(&call->out, (uint64_t)command->process.pid);
    unref_command(command);
    return 0;
}

static int signal_first_process(const char *id, int signal) {
    struct command *command = ref_command(id);
    if (!command) return 0;
    pid_t pid = command->process.pid;
    if (pid > 0 && !command->process.exited) kill(pid, signal);
    unref_command(command);
    return 0;
}

// Signals all the command's descendants, even after the command was released, unless the optional field spares them.
int op_signal(struct call *call) {
    const char *id = get_text(&call->in);
    uint64_t signal = get_number(&call->in), cause = get_number(&call->in);
    bool alone = call->in.at < call->in.end && get_number(&call->in);
    if (call->in.malformed || !is_valid_id(id) || signal >= _NSIG) return EPROTO;
    if (alone) return signal_first_process(id, (int)signal);
    if (signal != SIGKILL) {
        cgroup_signal(id, (int)signal);
        return 0;
    }
    struct command *command = ref_command(id);
    if (command) {
        kill_command(command, cause);
        unref_command(command);
    } else if (cause == CAUSE_NONE) {
        cgroup_kill(id);
    }
    return 0;
}

static int release(struct call *call, struct command *command) {
    (void)call;
    pthread_mutex_lock(&commands_lock);
    for (struct command **link = &commands; *link; link = &(*link)->next) {
        if (*link != command) continue;
        *link = command->next;
        command->references--;
        break;
    }
    pthread_mutex_unlock(&commands_lock);
    return 0;
}

int op_release(struct call *call) { return with_command(call, release); }
