// Hears from the host, over a serial port, that the machine is about to stop or has just gone on. Commands are
// frozen in between, so that none sees the old time or the random numbers of another copy.
#include <fcntl.h>
#include <glob.h>
#include <linux/random.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "microvm.h"

// Sent by runtimes/microvm/guest_port.py. The reply is the byte `number`.
struct notice {
    enum { STOPPING, CONTINUED, RESTORED } event;
    uint32_t number;
    struct timespec now;
    char entropy[32];
};

// Opened at the boot, since root may unmount or delete them later.
static int port, freezer, random_device;

static void reseed(const struct notice *notice) {
    struct {
        int bits, size;
        char bytes[sizeof notice->entropy];
    } fresh = {8 * sizeof fresh.bytes, sizeof fresh.bytes, {0}};
    memcpy(fresh.bytes, notice->entropy, sizeof fresh.bytes);
    ioctl(random_device, RNDADDENTROPY, &fresh);
    ioctl(random_device, RNDRESEEDCRNG);
}

static void act_on(const struct notice *notice) {
    clock_settime(CLOCK_REALTIME, &notice->now);
    reseed(notice);
    if (notice->event == RESTORED) reset_outside_connections();
    else write_at(freezer, notice->event == STOPPING ? "1" : "0", 1, 0);
}

static void *listen_to_host(void *unused) {
    (void)unused;
    for (struct notice notice;;) {
        if (read(port, &notice, sizeof notice) != sizeof notice) {
            usleep(1000);  // the host's end is not connected yet
            continue;
        }
        act_on(&notice);
        (void)UNINTERRUPTED(write(port, &notice.number, 1));
    }
    return NULL;
}

void serve_host_port(void) {
    glob_t found = {0};
    must(glob("/dev/vport*p1", 0, NULL, &found) ? -1 : 0, "find the host's port");
    must(port = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC), "open the host's port");
    globfree(&found);
    must(freezer = open("/sys/fs/cgroup/commands/cgroup.freeze", O_WRONLY | O_CLOEXEC), "open the freezer");
    must(random_device = open("/dev/urandom", O_WRONLY | O_CLOEXEC), "open /dev/urandom");
    must(start_thread(listen_to_host, NULL) ? 0 : -1, "listen to the host");
    must(write(port, "", 1), "greet the host");
}
