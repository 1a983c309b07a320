// Writing files so that a failure leaves the old content whole.
// A small file is written in place. A large one arrives in parts beside its target, then replaces it.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init.h"

int write_at(int file, const char *data, size_t length, off_t offset) {
    for (ssize_t written; length; data += written, offset += written, length -= (size_t)written)
        TRY(written = pwrite(file, data, length, offset));
    return 0;
}

static int open_for_writing(const char *path, int flags, mode_t mode) {
    flags |= O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int file = open(path, flags, mode);
    if (file >= 0 || errno != ENOENT) return file;
    return (errno = make_parents(path)) ? -1 : open(path, flags, mode);
}

static int overwrite(int file, const char *data, size_t length) {
    struct stat old;
    TRY(fstat(file, &old));
    if (!S_ISREG(old.st_mode)) return ENXIO;
    // Only growth can fill the disk, so the new tail goes first, while it can still be taken back.
    size_t head = (size_t)old.st_size < length ? (size_t)old.st_size : length;
    int error = write_at(file, data + head, length - head, (off_t)head);
    if (!error) error = write_at(file, data, head, 0);
    if (error || (off_t)length < old.st_size) TRY(ftruncate(file, error ? old.st_size : (off_t)length));
    return error;
}

// With `replace`, as when unpacking an archive, a link or a read-only file in the way is removed.
// Without it, the write goes through links and heeds the file's mode.
int op_put_file(struct call *call) {
    size_t length;
    const char *path = get_text(&call->in);
    uint64_t replace = get_number(&call->in), mode = get_number(&call->in), mtime_ns = get_number(&call->in);
    const char *data = get_bytes(&call->in, &length);
    if (call->in.malformed) return EPROTO;

    struct stat old;
    bool existed = lstat(path, &old) == 0;
    if (existed && replace && !S_ISDIR(old.st_mode) && !(S_ISREG(old.st_mode) && (old.st_mode & S_IWUSR))) {
        TRY(unlink(path));
        existed = false;
    }
    int file = open_for_writing(path, 0, 0666);
    TRY(file);
    int error = overwrite(file, data, length);
    close(file);
    if (error && !existed) unlink(path);
    return error ? error : set_attributes(path, mode, mtime_ns);
}

int op_write_part(struct call *call) {
    size_t length;
    const char *path = get_text(&call->in);
    uint64_t offset = get_number(&call->in);
    const char *data = get_bytes(&call->in, &length);
    if (call->in.malformed) return EPROTO;
    int file = offset ? open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
                      : open_for_writing(path, O_NOFOLLOW, 0600);
    TRY(file);
    int error = write_at(file, data, length, (off_t)offset);
    close(file);
    return error;
}

int op_commit_file(struct call *call) {
    const char *parts = get_text(&call->in), *path = get_text(&call->in);
    uint64_t replace = get_number(&call->in), mode = get_number(&call->in), mtime_ns = get_number(&call->in);
    if (call->in.malformed) return EPROTO;

    char resolved[PATH_MAX];
    struct stat old;
    if (!replace && realpath(path, resolved) && stat(resolved, &old) == 0) {
        path = resolved;
        int file = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        TRY(file);
        close(file);
        if (!S_ISREG(old.st_mode)) return ENXIO;
        if (chown(parts, old.st_uid, old.st_gid) < 0 && errno != EPERM) return errno;
        if (mode == UNSET) mode = old.st_mode;
    }
    int error = set_attributes(parts, mode == UNSET ? 0644 : mode, mtime_ns);
    if (!error) TRY(rename(parts, path));
    return error;
}
