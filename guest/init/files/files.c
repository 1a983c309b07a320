// Stats, lists, reads, moves and removes files. Every request names its path and keeps no state.
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../init.h"

#define NS 1000000000

// Times are signed. Before 1970, some runtimes give the nanoseconds as a negative 32-bit number.
uint64_t modified_ns(const struct stat *status) {
    return (uint64_t)status->st_mtim.tv_sec * NS + (uint64_t)(int32_t)status->st_mtim.tv_nsec;
}

static int put_entry(struct buffer *out, int folder, const char *name, bool follow) {
    struct stat status;
    char target[PATH_MAX];
    TRY(fstatat(folder, name, &status, follow ? 0 : AT_SYMLINK_NOFOLLOW));
    ssize_t length = S_ISLNK(status.st_mode) ? readlinkat(folder, name, target, sizeof target - 1) : 0;
    target[length > 0 ? length : 0] = 0;
    put_text(out, name);
    put_number(out, status.st_mode);
    put_number(out, (uint64_t)status.st_size);
    put_number(out, modified_ns(&status));
    put_number(out, status.st_uid);
    put_number(out, status.st_gid);
    put_text(out, target);
    return 0;
}

int op_stat(struct call *call) {
    const char *path = get_text(&call->in);
    bool follow = get_number(&call->in);
    return call->in.malformed ? EPROTO : put_entry(&call->out, AT_FDCWD, path, follow);
}

// Collects the names that sort after `after`, each with its NUL. A single pass over an open folder misses no
// entry that exists throughout.
static int read_names(int folder, const char *after, struct buffer *names, size_t *count) {
    _Alignas(struct dirent) char batch[65536];
    for (long got; (got = syscall(SYS_getdents64, folder, batch, sizeof batch));) {
        TRY(got);
        for (char *at = batch; at < batch + got; at += ((struct dirent *)at)->d_reclen) {
            const char *name = at + offsetof(struct dirent, d_name);
            if (strcmp(name, after) <= 0 || !strcmp(name, ".") || !strcmp(name, "..")) continue;
            put_raw(names, name, strlen(name) + 1);
            ++*count;
        }
    }
    return 0;
}

static int by_name(const void *left, const void *right) { return strcmp(*(char *const *)left, *(char *const *)right); }

// Replies with one page: UNSET if more follow, else 0; then the entries in order of name, starting after the
// name in the request's last field. Closes the folder.
int put_listing(struct call *call, int folder, size_t page_bytes) {
    get_number(&call->in);  // earlier inits paged by this count, which loses entries when others are deleted
    const char *after = call->in.at < call->in.end ? get_text(&call->in) : "";
    if (*after) page_bytes = CHUNK_BYTES;  // each page reads the whole folder
    struct buffer names = {0};
    size_t count = 0, more_at = call->out.length, done = 0;
    int error = call->in.malformed ? EPROTO : read_names(folder, after, &names, &count);
    char **sorted = calloc(count + 1, sizeof *sorted);
    if (!sorted) abort();
    for (size_t i = 0, at = 0; i < count; at += strlen(sorted[i++]) + 1) sorted[i] = names.data + at;
    qsort(sorted, count, sizeof *sorted, by_name);
    put_number(&call->out, 0);
    while (!error && done < count && call->out.length < page_bytes) {
        error = put_entry(&call->out, folder, sorted[done++], false);
        if (error == ENOENT) error = 0;  // removed since it was listed
    }
    if (done < count) memcpy(call->out.data + more_at, &(uint64_t){UNSET}, sizeof(uint64_t));
    free(sorted);
    buffer_free(&names);
    close(folder);
    return error;
}

int op_list(struct call *call) {
    const char *path = get_text(&call->in);
    if (call->in.malformed) return EPROTO;
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    TRY(folder);
    return put_listing(call, folder, CHUNK_BYTES);
}

static int put_content(struct call *call, int file, uint64_t offset, size_t wanted) {
    struct stat status;
    TRY(fstat(file, &status));
    if (S_ISDIR(status.st_mode)) return EISDIR;
    if (!S_ISREG(status.st_mode)) return ENXIO;
    put_number(&call->out, status.st_ino);
    put_number(&call->out, (uint64_t)status.st_size);
    char *field = buffer_reserve(&call->out, sizeof(uint32_t) + wanted);
    uint32_t length = 0;
    for (ssize_t got = 1; got && length < wanted; length += (uint32_t)got)
        TRY(got = pread(file, field + sizeof length + length, wanted - length, (off_t)(offset + length)));
    memcpy(field, &length, sizeof length);
    call->out.length += sizeof length + length;
    return 0;
}

int op_read_file(struct call *call) {
    const char *path = get_text(&call->in);
    uint64_t offset = get_number(&call->in), wanted = get_number(&call->in);
    if (call->in.malformed || wanted > CHUNK_BYTES) return EPROTO;
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);  // a FIFO must not block
    TRY(file);
    int error = put_content(call, file, offset, wanted);
    close(file);
    return error;
}

// Where the kernel lacks SEEK_HOLE, holes are found by reading. Most chunks with data show it in their first
// bytes.
static int put_extents(struct call *call, int file, off_t at, char *chunk) {
    enum { CHUNKS_AT_ONCE = 1024, PROBE_BYTES = 512 };
    struct stat status;
    TRY(fstat(file, &status));
    if (!S_ISREG(status.st_mode)) return ENXIO;
    off_t hole = lseek(file, 0, SEEK_HOLE);
    bool can_seek = hole >= 0 && hole < status.st_size;
    put_number(&call->out, status.st_ino);
    put_number(&call->out, can_seek);
    size_t reached_at = call->out.length;
    put_number(&call->out, 0);
    for (int n = 0; n < CHUNKS_AT_ONCE && at < status.st_size; n++) {
        if (can_seek && (at = lseek(file, at, SEEK_DATA)) < 0) {
            if (errno != ENXIO) return errno;
            at = status.st_size;
            break;
        }
        ssize_t got = pread(file, chunk, PROBE_BYTES, at);
        if (got > 0 && all_zeros(chunk, (size_t)got)) got = pread(file, chunk, CHUNK_BYTES, at);
        TRY(got);
        if (!all_zeros(chunk, (size_t)got)) put_number(&call->out, (uint64_t)at);
        at = status.st_size - at > CHUNK_BYTES ? at + CHUNK_BYTES : status.st_size;
    }
    memcpy(call->out.data + reached_at, &(uint64_t){(uint64_t)at}, sizeof(uint64_t));
    return 0;
}

// Finds a sparse file's data, from an offset on. Replies with the inode, whether the kernel reported the
// holes, the offset to continue from, and the offset of each chunk that is not all zeros.
int op_find_data(struct call *call) {
    const char *path = get_text(&call->in);
    uint64_t offset = get_number(&call->in);
    if (call->in.malformed || offset > INT64_MAX) return EPROTO;
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    TRY(file);
    struct buffer chunk = {0};
    int error = put_extents(call, file, (off_t)offset, buffer_reserve(&chunk, CHUNK_BYTES));
    buffer_free(&chunk);
    close(file);
    return error;
}

int make_parents(const char *path) {
    char parent[PATH_MAX];
    if (snprintf(parent, sizeof parent, "%s", path) >= (int)sizeof parent) return ENAMETOOLONG;
    for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        if (mkdir(parent, 0777) < 0 && errno != EEXIST) {
            int error = errno;
            if (access(parent, F_OK) < 0) return error;
        }
        *slash = '/';
    }
    return 0;
}

int op_mkdir(struct call *call) {
    const char *path = get_text(&call->in);
    bool exist_ok = get_number(&call->in);
    if (call->in.malformed) return EPROTO;
    struct stat status;
    if (stat(path, &status) == 0) return exist_ok && S_ISDIR(status.st_mode) ? 0 : EEXIST;
    if (mkdir(path, 0777) == 0) return 0;
    int error = errno == ENOENT ? make_parents(path) : errno;
    if (!error) TRY(mkdir(path, 0777));
    return error;
}

int op_move(struct call *call) {
    const char *source = get_text(&call->in), *target = get_text(&call->in);
    if (call->in.malformed) return EPROTO;
    struct stat status;
    TRY(lstat(source, &status));
    call->step = "target";
    int error = make_parents(target);
    if (!error) TRY(rename(source, target));
    return error;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)kind, (void)walk;
    return (S_ISDIR(status->st_mode) ? rmdir(path) : unlink(path)) < 0 && errno != ENOENT ? -1 : 0;
}

// The walk stops at a file that another process has just removed, and is then retried.
int remove_tree(const char *path) {
    struct stat status;
    for (bool first = true; nftw(path, remove_entry, 256, FTW_DEPTH | FTW_PHYS) < 0; first = false) {
        if (errno != ENOENT) return errno;
        if (lstat(path, &status) < 0) return first || errno != ENOENT ? errno : 0;
    }
    return 0;
}

int op_remove(struct call *call) {
    const char *path = get_text(&call->in);
    bool recursive = get_number(&call->in);
    if (call->in.malformed) return EPROTO;
    struct stat status;
    TRY(lstat(path, &status));
    if (recursive) return remove_tree(path);
    TRY(remove_entry(path, &status, 0, NULL));
    return 0;
}

// Replaces a file or link that is in the way.
int op_link(struct call *call) {
    const char *path = get_text(&call->in), *target = get_text(&call->in);
    bool hard = get_number(&call->in);
    if (call->in.malformed) return EPROTO;
    int error = make_parents(path);
    if (error) return error;
    if (unlink(path) < 0 && errno != ENOENT) return errno;
    TRY(hard ? link(target, path) : symlink(target, path));
    return 0;
}

int set_attributes(const char *path, uint64_t mode, uint64_t mtime_ns) {
    if (mode != UNSET) TRY(chmod(path, mode & 07777));
    if (mtime_ns == UNSET) return 0;
    int64_t seconds = (int64_t)mtime_ns / NS, rest = (int64_t)mtime_ns % NS;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {seconds - (rest < 0), rest < 0 ? rest + NS : rest}};
    TRY(utimensat(AT_FDCWD, path, times, 0));
    return 0;
}

int op_set_attributes(struct call *call) {
    const char *path = get_text(&call->in);
    uint64_t mode = get_number(&call->in), mtime_ns = get_number(&call->in);
    uint64_t uid = get_number(&call->in), gid = get_number(&call->in);
    if (call->in.malformed) return EPROTO;
    // The owner goes first, because changing it clears the setuid bit.
    if (uid != UNSET) TRY(lchown(path, (uid_t)uid, (gid_t)gid));
    return set_attributes(path, mode, mtime_ns);
}
