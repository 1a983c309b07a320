// inotify, passed through. The watches end with the connection that made them.
#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "init.h"

int op_watch(struct call *call) {
    const char *path = get_text(&call->in);
    uint64_t mask = get_number(&call->in);
    if (call->in.malformed) return EPROTO;
    if (call->inotify < 0) TRY(call->inotify = inotify_init1(IN_CLOEXEC));
    int watch = inotify_add_watch(call->inotify, path, (uint32_t)mask);
    TRY(watch);
    put_number(&call->out, (uint64_t)watch);
    return 0;
}

int op_read_watch(struct call *call) {
    if (call->inotify < 0) return EBADF;
    struct pollfd waits[] = {{.fd = call->socket, .events = POLLRDHUP}, {.fd = call->inotify, .events = POLLIN}};
    TRY(poll(waits, 2, -1));
    if (peer_left(waits[0].revents)) return ECONNRESET;
    char events[65536];
    ssize_t length = read(call->inotify, events, sizeof events);
    TRY(length);
    put_bytes(&call->out, events, (size_t)length);
    return 0;
}
