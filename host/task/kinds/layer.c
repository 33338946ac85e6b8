#include "host/task/kinds/layer.h"

static struct operand_type vector_if(bool present, enum dtype dtype, int64_t count)
{
    return (struct operand_type){dtype, {1, {present ? count : 0}}};
}

struct operand_type layer_operand(const struct task *task, const struct layer_shapes *shapes, enum operand operand)
{
    const struct types *types = task_types_of(task);
    int64_t columns = task_columns(task);
    bool floats_out = dtype_is_float(types->y);
    const struct epilogue *epilogue = &task->epilogue;
    bool has_float_bias = floats_out || (epilogue->round_once && !epilogue->fixed_point);
    bool activates_once = epilogue->round_once && epilogue->activation.kind != ACTIVATION_NONE;
    enum dtype scale = epilogue->fixed_point ? DTYPE_I32 : DTYPE_F32;
    enum dtype factor = epilogue->fixed_point ? DTYPE_I16 : DTYPE_F32;
    switch (operand) {
    case OPERAND_X:
        return (struct operand_type){types->x, shapes->x};
    case OPERAND_W:
        return (struct operand_type){types->w, shapes->w};
    case OPERAND_BIAS:
        return vector_if(epilogue->bias, has_float_bias ? DTYPE_F32 : types->sum, columns);
    case OPERAND_RESIDUAL:
        return epilogue->residual ? (struct operand_type){types->y, shapes->y} : ABSENT_OPERAND;
    case OPERAND_W_ZERO:
        return vector_if(task->w_zero, types->w, shapes->blocks * columns);
    case OPERAND_SCALE:
        return vector_if(!dtype_is_float(types->w) && types->y != DTYPE_I32, scale, shapes->blocks * columns);
    case OPERAND_X_ZERO:
        return vector_if(sums_integers(types), types->x, shapes->scaled_rows);
    case OPERAND_X_SCALE:
        return vector_if(sums_integers(types) && floats_out, DTYPE_F32, shapes->scaled_rows);
    case OPERAND_LEVELS:
        return vector_if(requantizes(types), DTYPE_F32, LEVEL_COUNT);
    case OPERAND_RESIDUAL_SCALE:
        return vector_if(epilogue->round_once && epilogue->residual, factor, columns);
    case OPERAND_Y_SCALE:
    case OPERAND_Y_OFFSET:
        return vector_if(activates_once, factor, columns);
    case OPERAND_SHIFT:
        return vector_if(activates_once && epilogue->fixed_point, DTYPE_I16, columns);
    case OPERAND_Y:
        return (struct operand_type){types->y, shapes->y};
    default:
        return ABSENT_OPERAND;
    }
}

double layer_flops(const struct task *task)
{
    struct product_sizes sizes = task->kind->sizes(task);
    return 2.0 * (double)(sizes.rows * sizes.columns) * (double)sizes.depth;
}

bool suits_fixed_point(const struct epilogue *epilogue, const struct types *types)
{
    enum activation_kind activation = epilogue->activation.kind;
    bool residual_first = epilogue->residual && !epilogue->residual_last;
    return types->y == DTYPE_I8 && epilogue->round_once &&
           (activation == ACTIVATION_NONE || (activation_in_fixed_point(activation) && !residual_first));
}

static bool check_rounding(const struct epilogue *epilogue, const struct types *types, struct error *err)
{
    enum activation_kind activation = epilogue->activation.kind;
    if (epilogue->round_once && !requantizes(types))
        return error_input(err, "round_once needs type=i8 or type=i16");
    if (epilogue->residual_last && (!epilogue->round_once || !epilogue->residual || activation == ACTIVATION_NONE))
        return error_input(err, "residual_last needs round_once, a residual and an act");
    if (epilogue->fixed_point && !suits_fixed_point(epilogue, types))
        return error_input(err, "fixed_point needs type=i8 and round_once, and takes no act but silu, gelu or "
                                "hard_swish, with any residual last");

    /* A smooth function's last bit differs among processors, and levels are checked exactly. */
    if (!requantizes(types) || activation_is_piecewise(activation))
        return true;
    if (!activation_approximation(activation))
        return error_input(err, "type=%s cannot have act=%s, which a model looks up in a table", types->name,
                           activation_names[activation]);
    return epilogue->round_once || error_input(err, "type=%s cannot have act=%s without round_once=1", types->name,
                                               activation_names[activation]);
}

bool layer_check(const struct task *task, struct error *err)
{
    const struct types *types = task_types_of(task);
    enum activation_kind activation = task->epilogue.activation.kind;
    if (task->w_zero && dtype_is_float(types->w))
        return error_input(err, "w_zero needs integer weights, and type=%s has none", types->name);
    bool has_byte_dots = types->x == DTYPE_I8 || (task->type == TYPE_W8 && task_absorbs(task, OPERAND_SCALE));
    if (task->w_max && (!has_byte_dots || task->w_zero))
        return error_input(err, "w_max needs 8-bit x and weights, the latter with no zero point");
    if (types->y == DTYPE_I32 && (task->epilogue.residual || activation != ACTIVATION_NONE))
        return error_input(err, "type=%s gives the sums as they are, with no residual and no act", types->name);
    return check_rounding(&task->epilogue, types, err);
}
