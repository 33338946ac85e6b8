#include "host/loop/build.h"

#include <assert.h>

struct builder ir_begin(struct arena *arena, int lanes)
{
    struct kernel *kernel = ARENA_NEW(arena, struct kernel);
    return (struct builder){.arena = arena, .kernel = kernel, .prelude_tail = &kernel->prelude, .lanes = lanes};
}

const struct array *ir_array(struct builder *b, enum storage storage, const char *name, enum dtype dtype, int64_t count)
{
    struct kernel *kernel = b->kernel;
    struct array *array = ARENA_NEW(b->arena, struct array);
    *array =
        (struct array){.name = name, .dtype = dtype, .count = count, .storage = storage, .id = kernel->arrays.count};
    if (storage == STORAGE_PARAMETER) {
        array->place = kernel->parameter_count++;
    } else if (storage != STORAGE_TABLE) {
        int64_t *used = storage == STORAGE_SHARED ? &kernel->shared_bytes : &kernel->thread_bytes;
        array->place = *used;
        *used += round_up(count * dtype_size(dtype), SCRATCH_ALIGNMENT);
    }
    LIST_PUSH(b->arena, kernel->arrays, array);
    return array;
}

const struct array *ir_table(struct builder *b, const char *name, enum dtype dtype, const void *values, int64_t count)
{
    struct array *array = (struct array *)ir_array(b, STORAGE_TABLE, name, dtype, count);
    array->table = arena_copy(b->arena, values, (size_t)(count * dtype_size(dtype)));
    return array;
}

static struct statement *append(struct builder *b, struct statement statement)
{
    struct statement *added = arena_copy(b->arena, &statement, sizeof statement);
    *b->tail = added;
    b->tail = &added->next;
    return added;
}

static expr new_variable(struct builder *b, const char *name, expr like, uint32_t loops, bool changes)
{
    struct expr variable = {EXPR_VARIABLE, like->dtype, like->lanes, loops,
                            .variable = {name, b->kernel->variable_count++, changes}};
    return arena_copy(b->arena, &variable, sizeof variable);
}

static void open_block(struct builder *b, struct statement *owner, struct statement **body)
{
    assert(b->open_count < COUNT_OF(b->open));
    b->open[b->open_count++] = owner;
    b->tail = body;
}

expr ir_loop_between(struct builder *b, const char *name, expr begin, expr end, double usual_trips)
{
    assert(b->loop_depth < MAX_LOOP_DEPTH);
    expr variable = new_variable(b, name, begin, begin->loops | 1U << b->loop_depth++, false);
    struct statement *loop =
        append(b, (struct statement){STATEMENT_LOOP, .loop = {variable, begin, end, usual_trips, NULL}});
    open_block(b, loop, &loop->loop.body);
    return variable;
}

expr ir_loop_while(struct builder *b, const char *name, expr end, expr condition, double usual_trips)
{
    expr variable = ir_loop_between(b, name, ir_index(b, 0), end, usual_trips);
    b->open[b->open_count - 1]->loop.goes_on = condition;
    return variable;
}

expr ir_loop(struct builder *b, const char *name, int64_t count)
{
    expr variable = ir_loop_between(b, name, ir_index(b, 0), ir_index(b, count), (double)count);
    return count == 1 ? ir_index(b, 0) : variable;
}

expr ir_loop_in_block(struct builder *b, const char *name, expr block, int64_t block_size, int64_t total)
{
    if (block_size >= total)
        return ir_loop(b, name, total);
    expr begin = ir_let(b, "begin", ir_scale(b, block, block_size)), end = ir_offset(b, begin, block_size);
    if (total % block_size)
        end = ir_with(b, OP_MIN, end, (double)total);
    return ir_loop_between(b, name, begin, end, (double)total / (double)divide_up(total, block_size));
}

void ir_begin_stage(struct builder *b, const char *name)
{
    assert(b->open_count == 0);
    LIST_PUSH(b->arena, b->kernel->stages, (struct stage){.name = name});
    b->tail = &b->kernel->stages.items[b->kernel->stages.count - 1].loop;
}

expr ir_stage(struct builder *b, const char *name, int64_t count)
{
    ir_begin_stage(b, name);
    return ir_loop(b, "item", count);
}

void ir_note_rereading(struct builder *b, double bytes)
{
    b->kernel->stages.items[b->kernel->stages.count - 1].reread_bytes = bytes;
}

void ir_if(struct builder *b, expr condition, double likelihood)
{
    struct statement *branch =
        append(b, (struct statement){STATEMENT_IF, .branch = {.condition = condition, .likelihood = likelihood}});
    open_block(b, branch, &branch->branch.then);
}

void ir_else(struct builder *b)
{
    b->tail = &b->open[b->open_count - 1]->branch.otherwise;
}

void ir_watch_overflow(struct builder *b)
{
    b->open[b->open_count - 1]->branch.watches_overflow = b->kernel->reports_overflow;
    b->kernel->watches_only_arms = true;
}

void ir_end(struct builder *b)
{
    struct statement *closed = b->open[--b->open_count];
    b->loop_depth -= closed->kind == STATEMENT_LOOP;
    b->tail = &closed->next;
}

void ir_end_stage(struct builder *b)
{
    while (b->open_count)
        ir_end(b);
}

static expr define(struct builder *b, const char *name, expr value, bool changes, enum ordering ordering)
{
    expr variable = new_variable(b, name, value, value->loops, changes);
    append(b, (struct statement){STATEMENT_DEFINE, .set = {variable, value, ordering}});
    return variable;
}

expr ir_let(struct builder *b, const char *name, expr value)
{
    bool known = value->kind == EXPR_CONSTANT || (value->kind == EXPR_VARIABLE && !value->variable.changes);
    return known ? value : define(b, name, value, false, ANY_ORDER);
}

expr ir_let_in_prelude(struct builder *b, const char *name, expr value)
{
    struct statement **here = b->tail;
    b->tail = b->prelude_tail;
    expr variable = ir_let(b, name, value);
    b->prelude_tail = b->tail;
    b->tail = here;
    return variable;
}

expr ir_in_turn(struct builder *b, expr value)
{
    return define(b, "turn", value, false, IN_TURN);
}

expr ir_abreast(struct builder *b, expr value)
{
    return value->lanes > 1 ? define(b, "t", value, false, ABREAST) : ir_let(b, "t", value);
}

expr ir_variable(struct builder *b, const char *name, expr initial)
{
    return define(b, name, initial, true, ANY_ORDER);
}

void ir_assign(struct builder *b, expr variable, expr value)
{
    append(b, (struct statement){STATEMENT_ASSIGN, .set = {variable, value, false}});
}

void ir_increase(struct builder *b, expr variable, expr amount)
{
    ir_assign(b, variable, ir_binary(b, OP_ADD, variable, amount));
}

void ir_store_strided(struct builder *b, struct access to, expr value)
{
    append(b, (struct statement){STATEMENT_STORE, .store = {to, value}});
}

void ir_store(struct builder *b, const struct array *array, expr index, int count, expr value)
{
    ir_store_strided(b, (struct access){array, index, count, 1}, value);
}

void ir_prefetch(struct builder *b, const struct array *array, expr index)
{
    append(b, (struct statement){STATEMENT_PREFETCH, .store.to = {array, index, 1, 1}});
}

void ir_tile(struct builder *b, const struct tile *tile)
{
    b->kernel->dot_features |= tile->dot->features;
    append(b, (struct statement){STATEMENT_TILE, .tile = arena_copy(b->arena, tile, sizeof *tile)});
}

void ir_pieces(struct builder *b, const char *name, int64_t total, int size, piece_emitter *emit, void *context)
{
    if (total >= size) {
        emit(b, context, ir_scale(b, ir_loop(b, name, total / size), size), size);
        ir_end(b);
    }
    if (total % size)
        emit(b, context, ir_index(b, total - total % size), (int)(total % size));
}

void ir_piece(struct builder *b, expr number, int64_t total, int size, piece_emitter *emit, void *context)
{
    int64_t whole = total / size;
    int rest = (int)(total % size);
    if (whole && rest)
        ir_if(b, ir_with(b, OP_LESS, number, (double)whole), (double)whole / (double)(whole + 1));
    if (whole)
        emit(b, context, ir_let(b, "start", ir_scale(b, number, size)), size);
    if (whole && rest)
        ir_else(b);
    if (rest)
        emit(b, context, ir_index(b, whole * size), rest);
    if (whole && rest)
        ir_end(b);
}
