#include "wire.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

char *buffer_reserve(struct buffer *buffer, size_t more) {
    if (!buffer->data || buffer->capacity - buffer->length < more) {
        size_t needed = buffer->length + more + 256;
        buffer->capacity = needed > 2 * buffer->capacity ? needed : 2 * buffer->capacity;
        buffer->data = realloc(buffer->data, buffer->capacity);
        if (!buffer->data) abort();
    }
    return buffer->data + buffer->length;
}

void buffer_free(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void put_raw(struct buffer *buffer, const void *data, size_t length) {
    if (length) memcpy(buffer_reserve(buffer, length), data, length);
    buffer->length += length;
}

void put_number(struct buffer *buffer, uint64_t number) { put_raw(buffer, &number, sizeof number); }

void put_bytes(struct buffer *buffer, const void *data, size_t length) {
    uint32_t prefix = (uint32_t)length;
    put_raw(buffer, &prefix, sizeof prefix);
    put_raw(buffer, data, length);
}

void put_text(struct buffer *buffer, const char *text) { put_bytes(buffer, text, strlen(text) + 1); }

void put_texts(struct buffer *buffer, char *const *texts) {
    size_t count = 0;
    while (texts[count]) count++;
    put_number(buffer, count);
    for (size_t i = 0; i < count; i++) put_text(buffer, texts[i]);
}

static char *take(struct reader *reader, size_t length) {
    if (reader->malformed || (size_t)(reader->end - reader->at) < length) {
        reader->malformed = true;
        return NULL;
    }
    reader->at += length;
    return reader->at - length;
}

uint64_t get_number(struct reader *reader) {
    uint64_t number = 0;
    char *at = take(reader, sizeof number);
    if (at) memcpy(&number, at, sizeof number);
    return number;
}

char *get_bytes(struct reader *reader, size_t *length) {
    uint32_t prefix = 0;
    char *at = take(reader, sizeof prefix);
    if (at) memcpy(&prefix, at, sizeof prefix);
    at = take(reader, prefix);
    *length = at ? prefix : 0;
    return at ? at : "";
}

char *get_text(struct reader *reader) {
    size_t length;
    char *text = get_bytes(reader, &length);
    if (length && memchr(text, 0, length) == text + length - 1) return text;
    reader->malformed = true;
    return "";
}

char **get_texts(struct reader *reader, size_t spare) {
    uint64_t count = get_number(reader);
    if (count > (uint64_t)(reader->end - reader->at)) {
        reader->malformed = true;
        count = 0;
    }
    char **texts = calloc(count + spare + 1, sizeof *texts);
    if (!texts) abort();
    for (size_t i = 0; i < count; i++) texts[i] = get_text(reader);
    return texts;
}

void frame_begin(struct buffer *frame) {
    frame->length = 0;
    put_raw(frame, &(uint32_t){0}, sizeof(uint32_t));
}

bool send_all(int socket, const char *data, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t sent = send(socket, data + done, length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR) return false;
        if (sent > 0) done += (size_t)sent;
    }
    return true;
}

bool frame_send(int socket, struct buffer *frame) {
    uint32_t length = (uint32_t)(frame->length - sizeof length);
    memcpy(frame->data, &length, sizeof length);
    return send_all(socket, frame->data, frame->length);
}

static bool receive_exactly(int socket, void *into, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t got = recv(socket, (char *)into + done, length - done, MSG_WAITALL);
        if (got == 0 || (got < 0 && errno != EINTR)) return false;
        if (got > 0) done += (size_t)got;
    }
    return true;
}

bool frame_receive(int socket, struct buffer *storage, struct reader *reader) {
    uint32_t length;
    if (!receive_exactly(socket, &length, sizeof length) || length > MAX_FRAME_BYTES) return false;
    storage->length = 0;
    char *body = buffer_reserve(storage, length);
    *reader = (struct reader){.at = body, .end = body + length};
    return receive_exactly(socket, body, length);
}
