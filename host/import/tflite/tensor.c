#include "host/graph/ops/ops.h"
#include "host/import/core/quantization.h"
#include "host/import/tflite/tflite.h"

enum {
    QUANTIZATION_SCALES = 2,
    QUANTIZATION_ZERO_POINTS = 3,
    QUANTIZATION_KIND = 4,
    QUANTIZATION_DETAILS = 5,
    QUANTIZATION_AXIS = 6
};
enum { TFLITE_INT4 = 17, TFLITE_BFLOAT16 = 18 };

enum dtype tflite_dtype(struct graph *graph, int64_t element_type)
{
    static const struct element_type types[] = {
        {"float32", DTYPE_F32}, {"float16", DTYPE_F16}, {"int32", DTYPE_I32},   {"uint8", DTYPE_U8},
        {"int64", DTYPE_I64},   {"string", -1},         {"bool", DTYPE_BOOL},   {"int16", DTYPE_I16},
        {"complex64", -1},      {"int8", DTYPE_I8},     {"float64", DTYPE_F64}, {"complex128", -1},
        {"uint64", DTYPE_U64},  {"resource", -1},       {"variant", -1},        {"uint32", DTYPE_U32},
        {"uint16", DTYPE_U16},  {"int4", -1},           {"bfloat16", -1},       {"int2", -1},
        {"uint4", -1},
    };
    return dtype_from_table(graph, types, COUNT_OF(types), element_type);
}

struct shape tflite_shape(const struct flat_table *tensor, int field)
{
    struct flat_vector sizes = flat_vector(tensor, field, sizeof(int32_t));
    GRAPH_REQUIRE_SUPPORTED(tensor->graph, sizes.count <= MAX_RANK, "a tensor may have at most %d dimensions",
                            MAX_RANK);
    struct shape shape = {.rank = (int)sizes.count};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = MAX(flat_integer_at(&sizes, axis), -1);
    return shape;
}

struct quantization tflite_quantization_of(const struct tflite_tensor *tensor)
{
    struct flat_table table = flat_table(&tensor->table, TENSOR_QUANTIZATION);
    return (struct quantization){flat_vector(&table, QUANTIZATION_SCALES, sizeof(float)),
                                 flat_vector(&table, QUANTIZATION_ZERO_POINTS, sizeof(int64_t)),
                                 flat_integer(&table, QUANTIZATION_AXIS, sizeof(int32_t), 0),
                                 flat_integer(&table, QUANTIZATION_KIND, 1, 0),
                                 flat_table(&table, QUANTIZATION_DETAILS)};
}

/* Some converters write a scale of 0 for a tensor that has none. */
bool tflite_is_quantized(const struct tflite_tensor *tensor)
{
    int64_t type = flat_integer(&tensor->table, TENSOR_TYPE, 1, TFLITE_F32);
    struct quantization how = tflite_quantization_of(tensor);
    return type != TFLITE_F32 && type != TFLITE_F16 && type != TFLITE_F64 && type != TFLITE_BFLOAT16 &&
           (how.kind != PLAIN_QUANTIZATION || how.scales.count > 1 ||
            (how.scales.count && flat_integer_at(&how.scales, 0)));
}

static struct view stored_elements(struct source *source, const struct tflite_tensor *tensor)
{
    const struct flat_table *table = &tensor->table;
    struct graph *graph = table->graph;
    struct shape shape = tflite_shape(table, TENSOR_SHAPE);
    struct flat_table sparsity = flat_table(table, TENSOR_SPARSITY);
    struct bytes data = tensor->data;
    graph_check_shape(graph, &shape);

    GRAPH_REQUIRE_SUPPORTED(graph, !flat_integer(table, TENSOR_EXTERNAL, sizeof(uint32_t), 0),
                            "the tensor '%s' is kept in another file, which is not supported", tensor->name);
    GRAPH_REQUIRE_SUPPORTED(graph, data.size || sparsity.position || !shape_elements(&shape),
                            "nothing in the model makes the tensor '%s'", tensor->name);

    int64_t type = flat_integer(table, TENSOR_TYPE, 1, TFLITE_F32);
    enum dtype dtype = type == TFLITE_BFLOAT16 ? DTYPE_F16 : type == TFLITE_INT4 ? DTYPE_I8 : tflite_dtype(graph, type);
    /* TensorFlow 1 labelled a float layer's quantized weights uint8, though they are signed. */
    dtype = dtype == DTYPE_U8 && tensor->is_weights ? DTYPE_I8 : dtype;
    GRAPH_REQUIRE_SUPPORTED(graph, type != TFLITE_INT4 || !sparsity.position,
                            "the tensor '%s' is both sparse and int4, which is not supported", tensor->name);
    if (type == TFLITE_INT4)
        return constant_from_bits(graph, source, dtype, 4, &shape, data);
    if (sparsity.position)
        data = tflite_densify(&sparsity, &shape, data, dtype);
    if (type == TFLITE_BFLOAT16)
        return constant_from_bfloat16(graph, &shape, data);
    return constant_from_bytes(graph, dtype, &shape, data);
}

static struct view vector_of(const struct flat_vector *vector, enum dtype dtype)
{
    if (!vector->count)
        return (struct view){0};
    return graph_constant(vector->graph, dtype, &(struct shape){1, {vector->count}}, flat_bytes(vector).data);
}

/* Blocks run along the last axis. Converters store their values flat, or with the weights' other axes. */
static struct view block_values(struct source *source, const struct tflite_tensor *tensor, struct shape shape,
                                int64_t block)
{
    if (!tensor)
        return (struct view){0};
    struct view values = stored_elements(source, tensor);
    shape.sizes[shape.rank - 1] = divide_up(shape.sizes[shape.rank - 1], block);
    bool fits = shape_elements(&shape) == shape_elements(&values.shape);
    return fits ? graph_reshape(tensor->table.graph, values, shape) : values;
}

static struct quantizer quantizer_of(struct source *source, const struct tflite_tensor *tensor,
                                     const struct shape *shape)
{
    struct graph *graph = tensor->table.graph;
    struct quantization how = tflite_quantization_of(tensor);
    if (how.kind == PLAIN_QUANTIZATION)
        return (struct quantizer){tensor->name, vector_of(&how.scales, DTYPE_F32),
                                  vector_of(&how.zero_points, DTYPE_I64), .axis = shape->rank == 1 ? 0 : how.axis};

    GRAPH_REQUIRE_SUPPORTED(graph, tensor->block_scales && shape->rank && !flat_has(&how.details, BLOCK_SHAPE),
                            "the tensor '%s' is quantized in a way that is not supported", tensor->name);
    int64_t block = flat_integer(&how.details, BLOCK_SIZE, sizeof(int32_t), 0);
    GRAPH_REQUIRE(graph, block > 0, "the tensor '%s' has the block size %lld", tensor->name, (long long)block);
    struct view scales = block_values(source, tensor->block_scales, *shape, block);
    return (struct quantizer){tensor->name, scales, block_values(source, tensor->block_zero_points, *shape, block), -1,
                              block};
}

struct view tflite_constant(struct source *source, const struct tflite_tensor *tensor)
{
    struct graph *graph = tensor->table.graph;
    struct view elements = stored_elements(source, tensor);
    if (!tflite_is_quantized(tensor))
        return elements;
    struct quantizer how = quantizer_of(source, tensor, &elements.shape);
    if (tensor->ignores_zero_points && !how.block)
        how.zero = (struct view){0};
    if (how.zero.tensor)
        how.zero = narrow_zero_points(graph, tensor->name, how.zero, view_dtype(&elements));
    return dequantize_by(graph, elements, &how);
}
