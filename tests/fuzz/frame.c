#include "common/wire/frame.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
/* Whatever decodes must also encode. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t encoded[FRAME_HEADER_SIZE + MAX_MESSAGE_SIZE];
    struct memory_stream input = memory_stream_over((void *)data, size);
    struct error err;
    wire_Message message;
    size_t payload;
    while (frame_receive(&input.stream, &message, &payload, &err) && frame_skip(&input.stream, payload, &err)) {
        struct memory_stream output = memory_stream_over(encoded, sizeof encoded);
        if (!frame_send(&output.stream, &message, (struct bytes){0}, &err))
            abort();
    }
    return 0;
}
