// Boots the sandbox, listens for the host, and dispatches its requests.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "init.h"

#define TOKEN_BYTES 32
#define THREAD_STACK_BYTES (1024 * 1024)  // enough to walk the deepest path

struct runtime runtime;
uint32_t own_address;

static char token[TOKEN_BYTES];
static pthread_mutex_t token_lock = PTHREAD_MUTEX_INITIALIZER;

static int op_hello(struct call *call) {
    size_t length;
    const char *offered = get_bytes(&call->in, &length);
    if (length != TOKEN_BYTES) return EACCES;
    char difference = 0;
    pthread_mutex_lock(&token_lock);
    for (size_t i = 0; i < TOKEN_BYTES; i++) difference |= offered[i] ^ token[i];
    pthread_mutex_unlock(&token_lock);
    put_number(&call->out, PROTOCOL_VERSION);
    return difference ? EACCES : 0;
}

static int op_claim(struct call *call) {
    size_t length;
    const char *fresh = get_bytes(&call->in, &length);
    const char *hostname = get_text(&call->in);
    if (call->in.malformed || length != TOKEN_BYTES) return EPROTO;
    TRY(sethostname(hostname, strlen(hostname)));
    static _Atomic int claims;
    if (claims++ && runtime.after_restore) runtime.after_restore();  // every claim but the first follows a restore
    pthread_mutex_lock(&token_lock);
    memcpy(token, fresh, TOKEN_BYTES);
    pthread_mutex_unlock(&token_lock);
    return 0;
}

static int op_serve_sudo(struct call *call) {
    gid_t group = (gid_t)get_number(&call->in);
    if (call->in.malformed) return EPROTO;
    return runtime.serve_sudo ? runtime.serve_sudo(group) : 0;
}

// The index is the operation's number on the wire. Running sandboxes keep their init through
// an upgrade of the host, so a number is never reused and its fields never change.
static const struct {
    operation *run;
    bool as_user;
} OPERATIONS[] = {
    [0] = {op_hello, false},        [1] = {op_claim, false},
    [2] = {op_status, false},       [3] = {op_kill_largest, false},
    [4] = {op_probe_port, false},   [5] = {op_serve_sudo, false},
    [6] = {op_spawn, false},        [7] = {op_read_output, false},
    [8] = {op_write_stdin, false},  [9] = {op_resize, false},
    [10] = {op_signal, false},      [11] = {op_release, false},
    [12] = {op_act_as, false},      [13] = {op_stat, true},
    [14] = {op_list, true},         [15] = {op_read_file, true},
    [16] = {op_put_file, true},     [17] = {op_write_part, true},
    [18] = {op_commit_file, true},  [19] = {op_mkdir, true},
    [20] = {op_move, true},         [21] = {op_remove, true},
    [22] = {op_link, true},         [23] = {op_set_attributes, true},
    [24] = {op_watch, true},        [25] = {op_read_watch, false},
    [26] = {op_unwatch, false},     [27] = {op_set_stopped, false},
    [28] = {op_export_layer, false}, [29] = {op_import_layer, false},
    [30] = {op_dial, false},        [31] = {op_kill_writers, false},
    [32] = {op_mount_volume, false}, [33] = {op_override_modes, true},
    [34] = {op_inspect, true},      [35] = {op_adopt, true},
    [36] = {op_look_up, false},     [37] = {op_poll_watch, false},
    [38] = {op_list_layer, false},  [39] = {op_retire, false},
    [44] = {op_save_disk, false},   [45] = {op_prepare_checkpoint, false},
    [48] = {op_find_data, true},    [49] = {op_report_cpu, false},
};

static int dispatch(struct call *call, uint64_t number) {
    if (call->in.malformed) return EPROTO;
    if (number >= sizeof OPERATIONS / sizeof *OPERATIONS || !OPERATIONS[number].run) return ENOSYS;
    if (!OPERATIONS[number].as_user) stop_acting(call);
    else if (!call->acting) return EPERM;
    else wait_for_save();
    return OPERATIONS[number].run(call);
}

static void *serve(void *socket) {
    struct call call = {.socket = (int)(intptr_t)socket};
    struct peer host = {.socket = call.socket, .read_ahead = PIPELINE_BYTES};
    setsockopt(call.socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    for (bool greeted = false; peer_next_frame(&host, &call.in); greeted = true) {
        uint64_t number = get_number(&call.in);
        call.step = "";
        frame_begin(&call.out);
        put_number(&call.out, 0);
        int error = greeted || number == 0 ? dispatch(&call, number) : EACCES;
        if (error) {
            frame_begin(&call.out);
            put_number(&call.out, (uint64_t)error);
            put_text(&call.out, call.step);
        }
        if (!peer_reply(&host, &call.out) || (error && !greeted)) break;
    }
    peer_flush(&host);
    close(call.socket);
    peer_free(&host);
    buffer_free(&call.out);
    return NULL;
}

void must(long result, const char *step) {
    if (result >= 0) return;
    fprintf(stderr, "init: %s: %s\n", step, strerror(errno));
    exit(1);
}

bool start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    return pthread_create(&thread, &attributes, run, argument) == 0;
}

int64_t monotonic_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool peer_left(short revents) { return revents & (POLLRDHUP | POLLHUP | POLLERR); }

static int listen_on(const char *address, const char *port) {
    struct sockaddr_in own = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)atoi(port)),
        .sin_addr.s_addr = own_address = inet_addr(address),
    };
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    must(listener, "socket");
    must(bind(listener, (struct sockaddr *)&own, sizeof own), "bind");
    must(listen(listener, 1024), "listen");
    return listener;
}

int main(int argc, char **argv) {
    if (getpid() != 1) return stand_in_main(argv);
    const char *first_token = getenv("TOKEN");
    if (argc != 6 || !first_token || strlen(first_token) != TOKEN_BYTES) {
        fputs("usage: TOKEN=... RUNTIME=... init ADDRESS PORT GATEWAY CPUS VOLUMES\n", stderr);
        return 2;
    }
    memcpy(token, first_token, TOKEN_BYTES);
    // The keeper of release 0.1 names no runtime, and runs only gVisor.
    const char *runtime_name = getenv("RUNTIME");
    if (!runtime_name || !strcmp(runtime_name, "gvisor")) runtime = GVISOR;
    else if (!strcmp(runtime_name, "container")) runtime = CONTAINER;
    else if (!strcmp(runtime_name, "microvm")) runtime = MICROVM;

    // The reaper waits for SIGCHLD, and not every kernel shields process 1 from a signal's default action.
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    umask(022);

    // Listening first lets the host's connection wait in the backlog during the mounts.
    int listener = listen_on(argv[1], argv[2]);
    in_addr_t gateway = inet_addr(argv[3]);
    enter_overlay_root(atoi(argv[5]));
    if (runtime.after_boot) runtime.after_boot(atoi(argv[4]));
    if (!runtime.owns_kernel) confine_children();
    start_reaper();

    // The host reads this output only to explain a failed boot. Anything later would fill the host's disk.
    must(!freopen("/dev/null", "w", stdout) || !freopen("/dev/null", "w", stderr) ? -1 : 0, "null");
    must(freopen("/dev/null", "r", stdin) ? 0 : -1, "null");  // a checkpoint cannot name a file of the host's

    for (;;) {
        struct sockaddr_in peer;
        socklen_t size = sizeof peer;
        int socket = accept4(listener, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC);
        if (socket < 0) usleep(1000);
        else if (peer.sin_addr.s_addr != gateway || !start_thread(serve, (void *)(intptr_t)socket))
            close(socket);
    }
}
