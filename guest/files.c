// Looking at, reading and rearranging files. Every request names its path and keeps no state.
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init.h"

#define NS 1000000000

uint64_t modified_ns(const struct stat *status) {
    return (uint64_t)status->st_mtim.tv_sec * NS + (uint64_t)status->st_mtim.tv_nsec;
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

// How many entries to skip for the next page (0 at the end), then the entries. It closes the folder.
int put_listing(struct call *call, DIR *folder, uint64_t skip, size_t page_bytes) {
    uint64_t seen = 0;
    size_t next_page_at = call->out.length;
    put_number(&call->out, 0);
    int error = 0;
    for (struct dirent *entry; !error && (entry = readdir(folder));) {
        if (seen++ < skip || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        error = put_entry(&call->out, dirfd(folder), entry->d_name, false);
        if (error == ENOENT) error = 0;  // removed since it was listed
        if (call->out.length < page_bytes) continue;
        memcpy(call->out.data + next_page_at, &seen, sizeof seen);
        break;
    }
    closedir(folder);
    return error;
}

int op_list(struct call *call) {
    const char *path = get_text(&call->in);
    uint64_t skip = get_number(&call->in);
    if (call->in.malformed) return EPROTO;
    DIR *folder = opendir(path);
    return folder ? put_listing(call, folder, skip, CHUNK_BYTES) : errno;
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
    return S_ISDIR(status->st_mode) ? rmdir(path) : unlink(path);
}

int remove_tree(const char *path) { return nftw(path, remove_entry, 256, FTW_DEPTH | FTW_PHYS) < 0 ? errno : 0; }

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
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = mtime_ns / NS, .tv_nsec = mtime_ns % NS}};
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
