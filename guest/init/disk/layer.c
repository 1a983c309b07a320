// Exports and imports the writable layer as a stream of records, which any later init can apply over the same
// template. Unlike a tar, it keeps holes and needs no parser. Stored disks hold these records, so their
// format never changes.
//
//   REMOVED     path
//   CREATED     path, mode, size, link's target, whether it hides a folder of the template
//   DATA        path, offset, bytes
//   ATTRIBUTES  path, mode, mtime_ns, uid, gid, then pairs of xattr name and value up to an empty name
//   HARD_LINK   path, the earlier path of the same file
#include <dirent.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "disk.h"

enum { REMOVED, CREATED, DATA, ATTRIBUTES, HARD_LINK };

#define PIECE_BYTES (256 * 1024)

int upper = -1;

void layer_begin(int folder) { upper = folder; }

struct walk {
    struct call *call;
    void *linked;  // a search tree of `struct first_name`
    char path[PATH_MAX], piece[PIECE_BYTES];
};

struct first_name {
    ino_t inode;
    char path[];
};

static int by_inode(const void *left, const void *right) {
    ino_t a = ((const struct first_name *)left)->inode, b = ((const struct first_name *)right)->inode;
    return (a > b) - (a < b);
}

static struct buffer *record(struct walk *walk, uint64_t kind) {
    put_number(&walk->call->out, kind);
    put_text(&walk->call->out, *walk->path ? walk->path : "/");
    return &walk->call->out;
}

static int send_batch(struct call *call, size_t least) {
    if (call->out.length < least) return 0;
    if (!frame_send(call->socket, &call->out)) return ECONNRESET;
    frame_begin(&call->out);
    put_number(&call->out, 0);
    return 0;
}

static size_t next_page(size_t at, size_t length) { return length - at > PAGE_BYTES ? at + PAGE_BYTES : length; }

static bool is_hole(const char *piece, size_t at, size_t length) { return all_zeros(piece + at, next_page(at, length) - at); }

static int export_content(struct walk *walk, int file, off_t size) {
    for (off_t offset = 0; offset < size;) {
        ssize_t got = pread(file, walk->piece, PIECE_BYTES, offset);
        if (got <= 0) return got ? errno : 0;
        for (size_t length = (size_t)got, start = 0, end; start < length; start = next_page(end, length)) {
            for (end = start; end < length && !is_hole(walk->piece, end, length);) end = next_page(end, length);
            if (end == start) continue;
            put_number(record(walk, DATA), (uint64_t)offset + start);
            put_bytes(&walk->call->out, walk->piece + start, end - start);
        }
        offset += got;
        int error = send_batch(walk->call, CHUNK_BYTES);
        if (error) return error;
    }
    return 0;
}

#define OVERLAY_XATTR(name) (runtime.has_user_namespace ? "user.overlay." name : "trusted.overlay." name)

bool hides_template(int folder) {
    char value = 0;
    return fgetxattr(folder, OVERLAY_XATTR("opaque"), &value, 1) == 1 && value == 'y';
}

// A `file` of -1 has no attributes. If inlined, this would put its buffers on the stack at each level of a
// walk.
__attribute__((noinline)) void put_xattrs(struct buffer *out, int file) {
    char names[65536], value[65536];
    ssize_t listed = file < 0 ? 0 : flistxattr(file, names, sizeof names);
    for (char *name = names; name - names < listed; name += strlen(name) + 1) {
        ssize_t length = fgetxattr(file, name, value, sizeof value);
        if (length < 0 || !strncmp(name, OVERLAY_XATTR(""), strlen(OVERLAY_XATTR("")))) continue;
        put_text(out, name);
        put_bytes(out, value, (size_t)length);
    }
    put_text(out, "");
}

static void export_attributes(struct walk *walk, int file, const struct stat *status) {
    struct buffer *out = record(walk, ATTRIBUTES);
    put_number(out, status->st_mode);
    put_number(out, modified_ns(status));
    put_number(out, status->st_uid);
    put_number(out, status->st_gid);
    put_xattrs(out, file);
}

// Returns whether the file was exported before, under another name.
static bool export_hard_link(struct walk *walk, ino_t inode) {
    struct first_name *name = malloc(sizeof *name + strlen(walk->path) + 1), **first;
    if (!name) abort();
    name->inode = inode;
    strcpy(name->path, walk->path);
    if (!(first = tsearch(name, &walk->linked, by_inode))) abort();
    if (*first == name) return false;
    free(name);
    put_text(record(walk, HARD_LINK), (*first)->path);
    return true;
}

static int export_entry(struct walk *, int folder, const char *name);

static int export_children(struct walk *walk, int folder) {
    DIR *entries = fdopendir(fcntl(folder, F_DUPFD_CLOEXEC, 0));
    if (!entries) return errno;
    size_t length = strlen(walk->path), room = sizeof walk->path - length;
    int error = 0;
    for (struct dirent *entry; !error && (entry = readdir(entries));) {
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        bool fits = (size_t)snprintf(walk->path + length, room, "/%s", entry->d_name) < room;
        error = fits ? export_entry(walk, folder, entry->d_name) : ENAMETOOLONG;
    }
    if (!error) walk->path[length] = 0;
    closedir(entries);
    return error;
}

static int export_entry(struct walk *walk, int folder, const char *name) {
    struct stat status;
    TRY(fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW));
    mode_t mode = status.st_mode;
    if (S_ISCHR(mode)) record(walk, REMOVED);  // a whiteout, since nobody can make a real device
    if (S_ISCHR(mode) || S_ISSOCK(mode) ||
        (!S_ISDIR(mode) && status.st_nlink > 1 && export_hard_link(walk, status.st_ino)))
        return send_batch(walk->call, CHUNK_BYTES);

    int file = -1;
    ssize_t target_length = 0;
    if (S_ISREG(mode) || S_ISDIR(mode)) TRY(file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (S_ISLNK(mode)) TRY(target_length = readlinkat(folder, name, walk->piece, PATH_MAX));
    walk->piece[target_length] = 0;
    struct buffer *out = record(walk, CREATED);
    put_number(out, mode);
    put_number(out, (uint64_t)status.st_size);
    put_text(out, walk->piece);
    put_number(out, S_ISDIR(mode) && hides_template(file));

    int error = S_ISDIR(mode) ? export_children(walk, file)
                : S_ISREG(mode) ? export_content(walk, file, status.st_size) : 0;
    if (!error) export_attributes(walk, file, &status);
    if (file >= 0) close(file);
    return error ? error : send_batch(walk->call, CHUNK_BYTES);
}

// Answers with many replies, of which the last is empty.
int op_export_layer(struct call *call) {
    struct walk *walk = calloc(1, sizeof *walk);
    if (!walk) return ENOMEM;
    walk->call = call;
    int error = export_entry(walk, upper, ".");
    if (!error) error = send_batch(call, sizeof(uint32_t) + sizeof(uint64_t) + 1);
    tdestroy(walk->linked, free);
    free(walk);
    return error;
}

// Lists one folder of the layer: whether it hides the template's folder, and then a small page of entries.
int op_list_layer(struct call *call) {
    const char *path = get_text(&call->in);
    if (call->in.malformed) return EPROTO;
    int file = openat(upper, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    TRY(file);
    put_number(&call->out, hides_template(file));
    return put_listing(call, file, 32768);
}

// Returns a usable form of a path that may exceed PATH_MAX. It may then go through `folder`, which the caller
// closes.
static const char *shorten(const char *path, int *folder, char *room) {
    enum { MAX_LENGTH = PATH_MAX - 64 };
    if (strlen(path) < MAX_LENGTH) return path;
    while (strlen(path) >= MAX_LENGTH) {
        const char *cut = memrchr(path, '/', MAX_LENGTH);
        if (!cut) return path;
        snprintf(room, PATH_MAX, "%.*s", (int)(cut - path), path);
        int above = *folder;
        *folder = openat(above, room, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (above >= 0) close(above);
        path = cut + 1;
    }
    snprintf(room, PATH_MAX, "/proc/self/fd/%d/%s", *folder, path);
    return room;
}

static int clear(const char *path) {
    int error = remove_tree(path);
    return error == ENOENT ? 0 : error;
}

static int import_created(struct reader *in, const char *path) {
    uint64_t mode = get_number(in), size = get_number(in);
    const char *target = get_text(in);
    uint64_t hides = get_number(in);
    if (in->malformed) return EPROTO;
    struct stat old;
    if (lstat(path, &old) == 0) {
        if (S_ISDIR(mode) && S_ISDIR(old.st_mode) && !hides) return 0;
        int error = clear(path);
        if (error) return error;
    }
    if (S_ISDIR(mode)) TRY(mkdir(path, 0700));
    else if (S_ISLNK(mode)) TRY(symlink(target, path));
    else TRY(mknod(path, (mode & S_IFMT) | 0600, 0));
    if (S_ISREG(mode) && size) TRY(truncate(path, (off_t)size));
    return 0;
}

static int import_data(struct reader *in, const char *path) {
    size_t length;
    uint64_t offset = get_number(in);
    const char *data = get_bytes(in, &length);
    if (in->malformed) return EPROTO;
    int file = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    TRY(file);
    int error = write_at(file, data, length, (off_t)offset);
    close(file);
    return error;
}

static int import_attributes(struct reader *in, const char *path) {
    uint64_t mode = get_number(in), mtime_ns = get_number(in), uid = get_number(in), gid = get_number(in);
    if (in->malformed) return EPROTO;
    TRY(lchown(path, (uid_t)uid, (gid_t)gid));
    for (const char *name; *(name = get_text(in));) {
        size_t length;
        const char *value = get_bytes(in, &length);
        if (!in->malformed) TRY(lsetxattr(path, name, value, length, 0));
    }
    return in->malformed ? EPROTO : S_ISLNK(mode) ? 0 : set_attributes(path, mode, mtime_ns);
}

static int link_keeping_owner(const char *first, const char *path) {
    int error = clear(path);
    if (error) return error;
    struct stat status;
    TRY(lstat(first, &status));
    TRY(link(first, path));
    // Some runtimes give the file to whoever links it.
    TRY(lchown(path, status.st_uid, status.st_gid));
    return S_ISLNK(status.st_mode) ? 0 : set_attributes(path, status.st_mode, UNSET);
}

static int import_hard_link(struct reader *in, const char *path) {
    int above = -1;
    const char *first = shorten(get_text(in), &above, (char[PATH_MAX]){0});
    int error = in->malformed ? EPROTO : link_keeping_owner(first, path);
    if (above >= 0) close(above);
    return error;
}

// Applies the records of one reply of an export. It writes through the overlay, whose caches would not notice
// a change beneath it.
int op_import_layer(struct call *call) {
    struct reader *in = &call->in;
    int error = 0;
    while (!error && in->at < in->end) {
        uint64_t kind = get_number(in);
        int above = -1;
        const char *path = shorten(call->step = get_text(in), &above, (char[PATH_MAX]){0});
        error = in->malformed        ? EPROTO
                : kind == REMOVED    ? clear(path)
                : kind == CREATED    ? import_created(in, path)
                : kind == DATA       ? import_data(in, path)
                : kind == ATTRIBUTES ? import_attributes(in, path)
                : kind == HARD_LINK  ? import_hard_link(in, path) : EPROTO;
        if (above >= 0) close(above);
    }
    return error;
}
