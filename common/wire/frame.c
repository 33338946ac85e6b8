#include "common/wire/frame.h"

#include "common/base/text.h"

#include <pb_decode.h>
#include <pb_encode.h>
#include <string.h>

_Static_assert(wire_Message_size <= MAX_MESSAGE_SIZE, "every message must fit in a frame");

static uint8_t *advance(struct stream *stream, size_t size, struct error *err)
{
    struct memory_stream *memory = (struct memory_stream *)stream;
    if (size > memory->left) {
        (void)error_set(err, ERROR_FAULT, "a frame is cut short");
        return NULL;
    }
    memory->left -= size;
    memory->at += size;
    return memory->at - size;
}

static bool read_memory(struct stream *stream, void *data, size_t size, struct error *err)
{
    const uint8_t *place = advance(stream, size, err);
    return place && (!size || memcpy(data, place, size));
}

static bool write_memory(struct stream *stream, const void *data, size_t size, struct error *err)
{
    uint8_t *place = advance(stream, size, err);
    return place && (!size || memcpy(place, data, size));
}

struct memory_stream memory_stream_over(void *data, size_t size)
{
    return (struct memory_stream){{read_memory, write_memory}, data, size};
}

bool frame_send(struct stream *stream, const wire_Message *message, struct bytes payload, struct error *err)
{
    uint8_t frame[FRAME_HEADER_SIZE + MAX_MESSAGE_SIZE];
    pb_ostream_t encoder = pb_ostream_from_buffer(frame + FRAME_HEADER_SIZE, MAX_MESSAGE_SIZE);
    if (!pb_encode(&encoder, wire_Message_fields, message))
        return error_set(err, ERROR_WORK, "cannot encode a message: %s", PB_GET_ERROR(&encoder));
    if (payload.size > MAX_TENSOR_SIZE)
        return error_set(err, ERROR_WORK, "cannot send %s at once; the limit is 2 GiB", label_bytes(payload.size).text);

    const uint32_t sizes[2] = {(uint32_t)encoder.bytes_written, (uint32_t)payload.size};
    memcpy(frame, sizes, sizeof sizes);
    return stream->write(stream, frame, FRAME_HEADER_SIZE + encoder.bytes_written, err) &&
           stream->write(stream, payload.data, payload.size, err);
}

bool frame_send_empty(struct stream *stream, pb_size_t tag, struct error *err)
{
    return frame_send(stream, &(wire_Message){.which_body = tag}, (struct bytes){0}, err);
}

bool frame_receive(struct stream *stream, wire_Message *out, size_t *payload_size, struct error *err)
{
    uint32_t sizes[2];
    if (!stream->read(stream, sizes, sizeof sizes, err))
        return false;
    if (sizes[0] > MAX_MESSAGE_SIZE || sizes[1] > MAX_TENSOR_SIZE)
        return error_set(err, ERROR_FAULT, "a frame of %u + %u bytes is beyond the limits", sizes[0], sizes[1]);

    uint8_t encoded[MAX_MESSAGE_SIZE];
    if (!stream->read(stream, encoded, sizes[0], err))
        return false;
    pb_istream_t decoder = pb_istream_from_buffer(encoded, sizes[0]);
    if (!pb_decode(&decoder, wire_Message_fields, out))
        return error_set(err, ERROR_FAULT, "a message is malformed: %s", PB_GET_ERROR(&decoder));
    *payload_size = sizes[1];
    return true;
}

bool frame_skip(struct stream *stream, size_t size, struct error *err)
{
    uint8_t unwanted[4096];
    for (size_t piece; size; size -= piece) {
        piece = MIN(size, sizeof unwanted);
        if (!stream->read(stream, unwanted, piece, err))
            return false;
    }
    return true;
}
