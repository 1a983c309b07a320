// A library that is preloaded into QEMU, on the host. It makes the guest's memory a private mapping of saved
// files, which all copies of a sandbox share.
//
// QEMU can do that for one file alone, but then it neither gives free pages back nor saves the devices without
// the memory. So it is told that the memory is a shared file, and that mapping is replaced here.
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// Written by runtimes/microvm/memory.py.
#define MAP_PATH "/saved/map"
struct extent {
    uint64_t address, length, offset;
    char path[40];
};

static char *memory;
static size_t memory_bytes;

static void *map(void *at, size_t length, int protection, int flags, int file, off_t offset) {
    return (void *)syscall(SYS_mmap, at, length, protection, flags, file, offset);
}

static void *map_zeros(void *at, size_t length) {
    return map(at, length, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static int map_saved_extents(void) {
    int list = open(MAP_PATH, O_RDONLY | O_CLOEXEC), flags = MAP_FIXED | MAP_PRIVATE | MAP_NORESERVE;
    struct extent next;
    ssize_t size;
    while ((size = read(list, &next, sizeof next)) == sizeof next) {
        int file = open(next.path, O_RDONLY | O_CLOEXEC);
        if (map(memory + next.address, next.length, PROT_READ | PROT_WRITE, flags, file, (off_t)next.offset) == MAP_FAILED) break;
        close(file);
    }
    close(list);
    return size ? -1 : 0;
}

// The memory is the first file that QEMU maps shared at a fixed address.
void *mmap64(void *at, size_t length, int protection, int flags, int file, off_t offset) {
    if (memory || file < 0 || !(flags & MAP_SHARED) || !(flags & MAP_FIXED)) return map(at, length, protection, flags, file, offset);
    memory = at, memory_bytes = length;
    return map_zeros(at, length) == MAP_FAILED || map_saved_extents() < 0 ? MAP_FAILED : at;
}

int madvise(void *at, size_t length, int advice) {
    int in_memory = (char *)at >= memory && (char *)at + length <= memory + memory_bytes;
    // The guest has freed these pages. The file's would show through again, and stay in every later save.
    if (in_memory && advice == MADV_DONTNEED) return map_zeros(at, length) == MAP_FAILED ? -1 : 0;
    // One touched byte would cost each sandbox 2 MiB.
    return advice == MADV_HUGEPAGE ? 0 : (int)syscall(SYS_madvise, at, length, advice);
}

#ifdef __x86_64__
// For the server, which measures the counter's rate.
uint64_t read_time_stamp_counter(void) { return __builtin_ia32_rdtsc(); }
#endif
