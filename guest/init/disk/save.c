// Sends the disk's changes in rounds, while programs run, until a round finds no new change. The host then
// has a consistent snapshot of the disk. Programs are frozen only if the changes do not stop, and only for
// the last and shortest rounds.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "disk.h"

enum { RECORDS_FOLLOW, SAVE_ENDED };

#define HEARTBEAT_MS 1000
#define SHORT_ROUND_MS 5
#define FROZEN_ROUNDS 12
#define GENTLE_ROUNDS 3  // the first frozen rounds, which leave sleeping threads alone
#define RECHECKED_BYTES_PER_MS 10000  // about half a percent of a core

static pthread_mutex_t save_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t position;  // the host's id for the state that it was last sent, or 0
static struct buffer mapped;  // inode numbers
static _Atomic bool frozen;

// File operations wait here while programs are frozen, since they change the disk too.
void wait_for_save(void) {
    while (frozen) usleep(500);
}

static void begin_reply(struct call *call, uint64_t kind) {
    frame_begin(&call->out);
    put_number(&call->out, 0);
    put_number(&call->out, kind);
}

static int send_records(struct save *save) {
    bool sent = frame_send(save->call->socket, &save->call->out);
    begin_reply(save->call, RECORDS_FOLLOW);
    save->sent_ms = monotonic_ms();
    return sent ? 0 : ECONNRESET;
}

struct buffer *save_record(struct save *save, uint64_t kind, const struct inode *inode) {
    save->records++;
    put_number(&save->call->out, kind);
    put_number(&save->call->out, inode->number);
    return &save->call->out;
}

// Flushes the records when they are due, so call it only between two. Returns ETIME once programs have been
// frozen for too long.
int save_progress(struct save *save) {
    int64_t now = monotonic_ms();
    bool due = save->call->out.length >= CHUNK_BYTES || now - save->sent_ms > HEARTBEAT_MS;
    return due && send_records(save) ? ECONNRESET : frozen && now > save->deadline_ms ? ETIME : 0;
}

static void mark_mapped(void) {
    for (size_t i = 0; i < COUNT(uint64_t, mapped); i++) {
        struct inode *inode = inode_find(LIST(uint64_t, mapped)[i]);
        if (inode) inode_mark(inode);
    }
}

// The id of a file that a process has open or mapped, or 0 if it is not in the writable layer.
static uint64_t id_in_layer(const char *path, dev_t device, uint64_t number, dev_t disk) {
    if (runtime.has_lasting_inode_numbers) return device == disk ? number : 0;
    return path && *path == '/' ? inode_id(upper, path + 1, 0, DT_REG) : 0;
}

// Writes through a shared mapping cause no event, so such a file is compared at each save.
static void find_mappings(pid_t pid, dev_t device) {
    char path[32], line[PATH_MAX + 128], buffer[32768];
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "re");
    if (!maps) return;
    setvbuf(maps, buffer, _IOFBF, sizeof buffer);
    while (fgets(line, sizeof line, maps)) {
        const char *rights = strchr(line, ' ');
        unsigned major, minor;
        unsigned long long number;
        if (!rights || strlen(rights) <= 5 || rights[2] != 'w' || rights[4] != 's') continue;
        if (sscanf(rights, "%*s %*s %x:%x %llu", &major, &minor, &number) != 3) continue;
        line[strcspn(line, "\n")] = 0;
        uint64_t id = id_in_layer(strchr(line, '/'), makedev(major, minor), number, device);
        if (id) put_number(&mapped, id);
    }
    fclose(maps);
}

// An open file may have been mapped between two checks, so it is compared too, less often if it is large.
// Opening with O_TRUNC causes no event either.
static void mark_open_files(pid_t pid, dev_t device, bool all) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *files = opendir(path);
    for (struct dirent *entry; files && (entry = readdir(files));) {
        struct stat status;
        if (*entry->d_name == '.' || fstatat(dirfd(files), entry->d_name, &status, 0) < 0) continue;
        if (!S_ISREG(status.st_mode)) continue;
        char target[PATH_MAX] = "";
        if (!runtime.has_lasting_inode_numbers && readlinkat(dirfd(files), entry->d_name, target, PATH_MAX - 1) < 0) continue;
        struct inode *inode = inode_find(id_in_layer(target, status.st_dev, status.st_ino, device));
        if (!inode) continue;
        bool due = all || monotonic_ms() - inode->read_ms > 1000 + (int64_t)(inode->size / RECHECKED_BYTES_PER_MS);
        if (inode->size != (uint64_t)status.st_size || (due && (open_flags(pid, atoi(entry->d_name)) & O_RDWR)))
            inode_mark(inode);
    }
    if (files) closedir(files);
}

static int find_silent_writers(bool all) {
    struct stat disk;
    TRY(fstat(upper, &disk));
    DIR *proc = opendir("/proc");
    if (!proc) return errno;
    struct buffer before = mapped;
    mapped = (struct buffer){0};
    for (pid_t pid; (pid = next_process(proc));) {
        find_mappings(pid, disk.st_dev);
        mark_open_files(pid, disk.st_dev, all);
    }
    closedir(proc);
    // A file that is no longer mapped is compared one last time.
    for (size_t i = 0; i < COUNT(uint64_t, before); i++) {
        struct inode *inode = inode_find(LIST(uint64_t, before)[i]);
        if (inode && !memmem(mapped.data, mapped.length, &inode->number, sizeof inode->number)) inode_mark(inode);
    }
    buffer_free(&before);
    return 0;
}

// The overlay takes several steps for a copy-up, a deletion or a rename. Any rename, even a failing one,
// first waits for those that are in progress.
static void await_overlay(void) { rename("/.sandlot-none", "/.sandlot-none"); }

// Returns 0 if the host now has a consistent snapshot, and EAGAIN if the disk has changed meanwhile.
static int run_round(struct save *save) {
    take_events();
    int error = examine_dirty(save);
    uint64_t records = save->records;
    mark_mapped();
    if (error || (error = examine_dirty(save))) return error;
    await_overlay();
    if (take_events() || forget_unlinked() || save->records != records) return EAGAIN;
    error = search_sparse_files(save);
    return error == ESTALE || (!error && take_events()) ? EAGAIN : error;
}

static int run_frozen_rounds(struct save *save, int64_t round_ms) {
    int error = EAGAIN;
    frozen = true;
    for (int round = 0; error == EAGAIN && round < FROZEN_ROUNDS; round++) {
        // Sleeping threads are frozen too if the round is long, since one that woke up would waste the round.
        freeze_threads(round >= GENTLE_ROUNDS || round_ms > 20 * SHORT_ROUND_MS);
        error = run_round(save);
    }
    frozen = false;
    thaw_threads();
    return error;
}

static int run_rounds(struct save *save, uint64_t max_stall_ms, int64_t *stall_ms) {
    int64_t took = INT32_MAX;
    for (int round = 0;; round++) {
        int64_t began = monotonic_ms(), before = took;
        int error = find_silent_writers(!round && max_stall_ms == UNSET);
        if (error || (error = run_round(save)) != EAGAIN) return error;
        took = monotonic_ms() - began;
        if (round && (took < SHORT_ROUND_MS || took > before * 3 / 4)) break;
    }
    if ((uint64_t)took > max_stall_ms) return EAGAIN;
    int64_t began = monotonic_ms();
    save->deadline_ms = max_stall_ms == UNSET ? INT64_MAX : began + 2 * (int64_t)max_stall_ms;
    int error = run_frozen_rounds(save, took);
    *stall_ms = monotonic_ms() - began;
    return error;
}

// Takes the host's current position, the id of the next, how long programs may be frozen, and how long sparse
// files may be searched. If the host's position is not init's, the whole disk is sent. Answers with many
// replies.
int op_save_disk(struct call *call) {
    uint64_t from = get_number(&call->in), next = get_number(&call->in), max_stall_ms = get_number(&call->in);
    uint64_t search_ms = get_number(&call->in);
    if (call->in.malformed) return EPROTO;
    if (runtime.before_save) runtime.before_save();
    pthread_mutex_lock(&save_lock);
    struct save save = {.call = call, .sent_ms = monotonic_ms(), .search_left_ms = (int64_t)(search_ms & INT64_MAX)};
    int64_t stall_ms = 0;
    bool whole = !from || from != position;
    begin_reply(call, RECORDS_FOLLOW);
    int error = whole ? inodes_reset() : 0;
    if (!error) error = run_rounds(&save, max_stall_ms, &stall_ms);
    bool is_consistent = !error;
    if (!error || error == EAGAIN || error == ETIME) error = save.records ? send_records(&save) : 0;
    position = error ? 0 : save.records ? next : from;
    begin_reply(call, SAVE_ENDED);
    put_number(&call->out, whole);
    put_number(&call->out, is_consistent);
    put_number(&call->out, disk_record_bytes);
    put_number(&call->out, (uint64_t)stall_ms);
    pthread_mutex_unlock(&save_lock);
    return error;
}

int op_prepare_checkpoint(struct call *call) {
    (void)call;
    pthread_mutex_lock(&save_lock);
    int error = drop_many_watches();
    if (runtime.is_saved_by_criu) become_dumpable();
    pthread_mutex_unlock(&save_lock);
    return error;
}
