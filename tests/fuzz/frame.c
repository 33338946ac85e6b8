#include "common/wire/frame.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

struct memory_stream {
    struct stream stream;
    struct bytes left;
};

static bool read_bytes(struct stream *stream, void *data, size_t size, struct error *err)
{
    struct bytes *left = &((struct memory_stream *)stream)->left;
    if (size > left->size)
        return error_set(err, ERROR_FAULT, "the end");
    memcpy(data, left->data, size);
    *left = (struct bytes){left->data + size, left->size - size};
    return true;
}

static bool drop_bytes(struct stream *stream, const void *data, size_t size, struct error *err)
{
    (void)stream, (void)data, (void)size, (void)err;
    return true;
}

/* Whatever decodes must also encode. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct memory_stream input = {{read_bytes, drop_bytes}, {data, size}};
    struct error err;
    wire_Message message;
    size_t payload;
    while (frame_receive(&input.stream, &message, &payload, &err) && frame_skip(&input.stream, payload, &err))
        if (!frame_send(&input.stream, &message, (struct bytes){0}, &err))
            abort();
    return 0;
}
