#include "host/loop/identity.h"

#include <string.h>

enum { ABSENT = -1 };

struct encoder {
    struct arena *arena;
    LIST(int64_t) words;
};

static void put_words(struct encoder *e, const int64_t words[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        LIST_PUSH(e->arena, e->words, words[i]);
}

#define PUT(e, ...) put_words(e, (const int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static void put_expr(struct encoder *e, expr x);

static void put_access(struct encoder *e, const struct access *access)
{
    PUT(e, access->array->id, access->count, access->stride);
    put_expr(e, access->index);
    put_expr(e, access->step);
    put_expr(e, access->live);
}

static void put_expr(struct encoder *e, expr x)
{
    if (!x) {
        PUT(e, ABSENT);
        return;
    }
    PUT(e, x->kind, x->dtype, x->lanes);
    switch (x->kind) {
    case EXPR_CONSTANT:
        PUT(e, x->constant.integer); /* a float's bits */
        break;
    case EXPR_VARIABLE:
        PUT(e, x->variable.id, x->variable.changes);
        break;
    case EXPR_APPLY:
        PUT(e, x->apply.op, (intptr_t)x->apply.dot);
        for (int i = 0; i < op_arity(x->apply.op); i++)
            put_expr(e, x->apply.operands[i]);
        break;
    case EXPR_LOAD:
        put_access(e, &x->load);
        break;
    case EXPR_SHUFFLE:
        put_expr(e, x->shuffle.sources[0]);
        put_expr(e, x->shuffle.sources[1]);
        for (int i = 0; x->shuffle.picks && i < x->lanes; i++)
            PUT(e, x->shuffle.picks[i]);
        break;
    }
}

static void put_tile(struct encoder *e, const struct tile *tile)
{
    PUT(e, tile->rows, tile->vectors, tile->a->id, tile->b->id, tile->a_step, tile->b_step, tile->a_packed);
    PUT(e, tile->depth_multiple, tile->unroll, tile->prefetch, tile->ahead_shares, tile->pipelined);
    PUT(e, (intptr_t)tile->dot, tile->b_bits, tile->a_ahead, tile->crossed);
    for (int vector = 0; vector < tile->vectors; vector++) {
        put_expr(e, tile->b_zeros[vector]);
        put_expr(e, tile->b_scales[vector]);
    }
    put_expr(e, tile->b_start);
    put_expr(e, tile->depth);
    put_expr(e, tile->ahead);
    for (int row = 0; row < tile->rows; row++) {
        put_expr(e, tile->a_rows[row]);
        for (int vector = 0; vector < tile->vectors; vector++)
            put_expr(e, tile->sums[row][vector]);
    }
}

static void put_block(struct encoder *e, const struct statement *statement)
{
    for (; statement; statement = statement->next) {
        PUT(e, statement->kind);
        switch (statement->kind) {
        case STATEMENT_LOOP:
            put_expr(e, statement->loop.variable);
            put_expr(e, statement->loop.begin);
            put_expr(e, statement->loop.end);
            put_expr(e, statement->loop.goes_on);
            put_block(e, statement->loop.body);
            break;
        case STATEMENT_IF:
            PUT(e, statement->branch.watches_overflow);
            put_expr(e, statement->branch.condition);
            put_block(e, statement->branch.then);
            put_block(e, statement->branch.otherwise);
            break;
        case STATEMENT_DEFINE:
        case STATEMENT_ASSIGN:
            put_expr(e, statement->set.variable);
            put_expr(e, statement->set.value);
            PUT(e, statement->set.ordering);
            break;
        case STATEMENT_STORE:
        case STATEMENT_PREFETCH:
            put_access(e, &statement->store.to);
            put_expr(e, statement->store.value);
            break;
        case STATEMENT_TILE:
            put_tile(e, statement->tile);
            break;
        }
    }
    PUT(e, ABSENT);
}

static void put_array(struct encoder *e, const struct array *array)
{
    PUT(e, array->storage, array->dtype, array->count, array->place);
    for (int64_t i = 0; array->storage == STORAGE_TABLE && i < array->count; i++)
        PUT(e, dtype_load(array->dtype, array->table, i).integer);
}

struct bytes kernel_identity(struct arena *arena, const struct kernel *kernel)
{
    struct encoder e = {.arena = arena};
    PUT(&e, kernel->arrays.count, kernel->stages.count, kernel->most_threads, kernel->reports_overflow);
    for (int i = 0; i < kernel->arrays.count; i++)
        put_array(&e, kernel->arrays.items[i]);
    put_block(&e, kernel->prelude);
    for (int i = 0; i < kernel->stages.count; i++)
        put_block(&e, kernel->stages.items[i].loop);
    return (struct bytes){(const uint8_t *)e.words.items, (size_t)e.words.count * sizeof *e.words.items};
}
