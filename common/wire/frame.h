#pragma once

#include "common/wire/protocol.h"

/* A reliable stream of bytes. Each call moves all of them, or fails within a bounded time. */
struct stream {
    bool (*read)(struct stream *, void *data, size_t size, struct error *);
    bool (*write)(struct stream *, const void *data, size_t size, struct error *);
};

/* A stream over memory. Reading or writing past the end fails. */
struct memory_stream {
    struct stream stream;
    uint8_t *at;
    size_t left;
};

struct memory_stream memory_stream_over(void *data, size_t size);

/* A frame is two little-endian 32-bit sizes, a Message of the first size, and a raw payload of the second. */
enum { FRAME_HEADER_SIZE = 8, MAX_MESSAGE_SIZE = 16 * 1024 };

MUST_USE bool frame_send(struct stream *, const wire_Message *, struct bytes payload, struct error *);
/* Sends a message that has no fields and no payload. */
MUST_USE bool frame_send_empty(struct stream *, pb_size_t tag, struct error *);
/* The caller must read or skip `*payload_size` bytes before the next frame. */
MUST_USE bool frame_receive(struct stream *, wire_Message *out, size_t *payload_size, struct error *);
MUST_USE bool frame_skip(struct stream *, size_t size, struct error *);
