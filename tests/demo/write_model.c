/* Writes a small residual network with seeded weights as an ONNX file, so that the demo needs no download. */

#include "common/base/dtype.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "host/op/shape.h"

#include <math.h>
#include <pb_encode.h>
#include <stdio.h>

enum { FLOAT_TYPE = 1, INT_ATTRIBUTE = 2, INTS_ATTRIBUTE = 7 };

struct message {
    pb_ostream_t stream;
    uint8_t *data;
};

static struct arena arena;
static struct message graph;
static int tensor_count;

static struct message message_of(size_t room)
{
    uint8_t *data = arena_alloc(&arena, room, 1);
    return (struct message){pb_ostream_from_buffer(data, room), data};
}

static void add_number(struct message *to, uint32_t tag, int64_t value)
{
    pb_encode_tag(&to->stream, PB_WT_VARINT, tag);
    pb_encode_varint(&to->stream, (uint64_t)value);
}

static void add_bytes(struct message *to, uint32_t tag, struct bytes value)
{
    pb_encode_tag(&to->stream, PB_WT_STRING, tag);
    pb_encode_string(&to->stream, value.data, value.size);
}

static void add_message(struct message *to, uint32_t tag, struct message value)
{
    add_bytes(to, tag, (struct bytes){value.data, value.stream.bytes_written});
}

static struct message wrap(uint32_t tag, struct message inner)
{
    struct message outer = message_of(inner.stream.bytes_written + 64);
    add_message(&outer, tag, inner);
    return outer;
}

static void add_port(uint32_t tag, const char *name, struct shape shape)
{
    struct message sizes = message_of(KIB);
    for (int axis = 0; axis < shape.rank; axis++) {
        struct message size = message_of(16);
        add_number(&size, 1, shape.sizes[axis]);
        add_message(&sizes, 1, size);
    }
    struct message tensor = wrap(2, sizes);
    add_number(&tensor, 1, FLOAT_TYPE);
    struct message value = wrap(2, wrap(1, tensor));
    add_bytes(&value, 1, bytes_of(name));
    add_message(&graph, tag, value);
}

static const char *add_weights(struct shape shape)
{
    const char *name = arena_printf(&arena, "weights%d", ++tensor_count);
    int64_t count = shape_elements(&shape);
    double bound = sqrt(3.0 * (double)shape.sizes[0] / (double)count) / (shape.rank == 1 ? 10 : 1);
    float *values = ARENA_ARRAY(&arena, float, count);
    fill_values(&(struct fill){DTYPE_F32, (uint64_t)tensor_count, -bound, bound}, values, 0, count);

    struct message tensor = message_of((size_t)count * sizeof *values + KIB);
    for (int axis = 0; axis < shape.rank; axis++)
        add_number(&tensor, 1, shape.sizes[axis]);
    add_number(&tensor, 2, FLOAT_TYPE);
    add_bytes(&tensor, 8, bytes_of(name));
    add_bytes(&tensor, 9, (struct bytes){(const uint8_t *)values, (size_t)count * sizeof *values});
    add_message(&graph, 5, tensor);
    return name;
}

/* One integer, or a list of `copies` of it. */
static void add_attribute(struct message *node, const char *name, int64_t value, int copies)
{
    struct message attribute = message_of(KIB);
    add_bytes(&attribute, 1, bytes_of(name));
    add_number(&attribute, 20, copies ? INTS_ATTRIBUTE : INT_ATTRIBUTE);
    for (int i = 0; i < MAX(copies, 1); i++)
        add_number(&attribute, copies ? 8 : 3, value);
    add_message(node, 5, attribute);
}

static const char *add_node(struct message node, const char *op, const char *const inputs[3])
{
    const char *output = arena_printf(&arena, "%s%d", op, ++tensor_count);
    for (int i = 0; i < 3 && inputs[i]; i++)
        add_bytes(&node, 1, bytes_of(inputs[i]));
    add_bytes(&node, 2, bytes_of(output));
    add_bytes(&node, 4, bytes_of(op));
    add_message(&graph, 1, node);
    return output;
}

static const char *apply(const char *op, const char *x, const char *y)
{
    return add_node(message_of(KIB), op, (const char *const[3]){x, y});
}

static const char *conv(const char *x, int channels, int filters, int size, int stride, int groups)
{
    struct message node = message_of(KIB);
    add_attribute(&node, "strides", stride, 2);
    add_attribute(&node, "pads", size / 2, 4);
    add_attribute(&node, "group", groups, 0);
    const char *w = add_weights((struct shape){4, {filters, channels / groups, size, size}});
    return add_node(node, "Conv", (const char *const[3]){x, w, add_weights((struct shape){1, {filters}})});
}

static void add_network(void)
{
    add_port(11, "image", (struct shape){4, {1, 3, 96, 96}});
    const char *x = apply("Relu", conv("image", 3, 32, 3, 2, 1), NULL);
    x = apply("Relu", conv(x, 32, 64, 3, 2, 1), NULL);
    x = apply("Relu", apply("Add", conv(x, 64, 64, 3, 1, 1), x), NULL);
    x = apply("Relu", conv(x, 64, 64, 3, 1, 64), NULL);
    x = apply("Relu", conv(x, 64, 128, 1, 1, 1), NULL);
    x = apply("Flatten", apply("GlobalAveragePool", x, NULL), NULL);
    x = apply("Softmax", apply("MatMul", x, add_weights((struct shape){2, {128, 10}})), NULL);
    add_port(12, x, (struct shape){2, {1, 10}});
    add_bytes(&graph, 2, bytes_of("small"));
}

int main(int argc, char **argv)
{
    graph = message_of(MIB);
    add_network();
    struct message model = message_of(2 * MIB), opset = message_of(16);
    add_number(&model, 1, 8);
    add_message(&model, 7, graph);
    add_number(&opset, 2, 13);
    add_message(&model, 8, opset);

    struct error err = {.text = "usage: write-model FILE"};
    if (argc == 2 && file_replace(argv[1], (struct bytes){model.data, model.stream.bytes_written}, 0666, &err))
        return 0;
    fprintf(stderr, "%s\n", err.text);
    return 1;
}
