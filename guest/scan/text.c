// A file as UTF-8, from that, from UTF-16 with a mark, or from Latin-1. One with a NUL is not text.
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "scan.h"

#define FIRST_BYTES (128 << 10)

static struct buffer raw, converted;

static void put(uint32_t point) {
    int more = (point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
    char *out = reserve(&converted, 4);
    *out++ = (char)((unsigned char[]){0, 0xc0, 0xe0, 0xf0}[more] | point >> 6 * more);
    converted.size += more + 1;
    while (more--) *out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
}

static bool is_utf16(void) {
    return raw.size >= 2 && (!memcmp(raw.data, "\xff\xfe", 2) || !memcmp(raw.data, "\xfe\xff", 2));
}

static void from_utf16(const unsigned char *at, const unsigned char *end) {
    int high = *at == 0xff;
    for (at += 2; end - at >= 2; at += 2) {
        uint32_t unit = at[high] << 8 | at[!high], next = end - at >= 4 ? at[2 + high] << 8 | at[2 + !high] : 0;
        if (unit >> 10 == 0x36 && next >> 10 == 0x37)
            put(0x10000 + ((unit & 0x3ff) << 10) + (next & 0x3ff)), at += 2;
        else
            put(unit >> 11 == 0x1b ? 0xfffd : unit);
    }
}

// Stops at the NUL after the text, if not before.
static const unsigned char *past_utf8(const unsigned char *at, const unsigned char *end) {
    while (at < end) {
        uint64_t word;
        if (end - at >= 8 && (__builtin_memcpy(&word, at, 8), !(word & 0x8080808080808080))) {
            at += 8;
        } else if (*at < 0x80) {
            at++;
        } else {
            if (*at < 0xc2 || *at > 0xf4) break;
            int more = 1 + (*at >= 0xe0) + (*at >= 0xf0);
            if (at[1] < (*at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80)) break;
            if (at[1] > (*at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf)) break;
            if ((more > 1 && at[2] >> 6 != 2) || (more > 2 && at[3] >> 6 != 2)) break;
            at += more + 1;
        }
    }
    return at;
}

static enum loaded read_all(int file, size_t most) {
    raw.size = 0;
    for (size_t wanted = FIRST_BYTES;;) {
        ssize_t got = read(file, reserve(&raw, wanted + 1), wanted);
        if (got < 0) return NOT_TEXT;
        raw.size += got;
        if (!is_utf16() && memchr(raw.data + raw.size - got, 0, got)) return NOT_TEXT;
        if ((size_t)got < wanted) return TEXT;  // a regular file reads short only at its end
        struct stat facts;
        if (fstat(file, &facts) || !S_ISREG(facts.st_mode)) return NOT_TEXT;
        if ((size_t)facts.st_size > most || raw.size > most) return TOO_LARGE;
        wanted = (size_t)facts.st_size > raw.size ? facts.st_size - raw.size + 1 : FIRST_BYTES;
    }
}

enum loaded load_text(int folder, const char *name, size_t most, char **text, size_t *size) {
    int file = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (file < 0) return NOT_TEXT;
    enum loaded loaded = read_all(file, most);
    close(file);
    if (loaded != TEXT) return loaded;
    raw.data[raw.size] = 0;
    const unsigned char *at = (unsigned char *)raw.data, *end = at + raw.size, *valid;
    if (!strncmp(raw.data, "\xef\xbb\xbf", 3)) at += 3;
    converted.size = 0;
    if (is_utf16()) {
        from_utf16(at, end);
    } else if (past_utf8(at, end) == end) {
        *text = (char *)at, *size = end - at;
        return TEXT;
    } else {
        for (; at < end; at = valid + 1) {
            valid = past_utf8(at, end);
            append(&converted, at, valid - at);
            if (valid < end) put(*valid);
        }
    }
    *reserve(&converted, 1) = 0;
    *text = converted.data, *size = converted.size;
    return strlen(*text) == *size ? TEXT : NOT_TEXT;
}
