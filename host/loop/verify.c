#include "host/loop/verify.h"

struct verifier {
    bool *in_scope; /* by variable */
    bool has_fixed_sizes;
    const char *problem;
};

static void require(struct verifier *verifier, bool holds, const char *problem)
{
    if (!holds && !verifier->problem)
        verifier->problem = problem;
}

static bool same_type(expr x, expr y)
{
    return x->dtype == y->dtype && x->lanes == y->lanes;
}

static void verify_expr(struct verifier *v, expr x);

static void verify_index(struct verifier *v, expr index)
{
    verify_expr(v, index);
    require(v, index->dtype == DTYPE_INDEX && index->lanes == 1, "an index has another type");
}

static void verify_condition(struct verifier *v, expr condition)
{
    verify_expr(v, condition);
    require(v, condition->dtype == DTYPE_BOOL && condition->lanes == 1, "a condition is not one boolean");
}

static void verify_access(struct verifier *v, const struct access *access, expr value)
{
    verify_index(v, access->index);
    require(v, access->array->dtype == value->dtype, "an array is accessed as another type");
    require(v, access->count >= 1 && access->count <= value->lanes, "an access has more elements than lanes");
    if (access->step)
        verify_index(v, access->step);
    if (access->live)
        verify_index(v, access->live);
    require(v, !access->live || (access->stride == 1 && !access->step), "a masked access has a stride");
    if (access->index->kind == EXPR_CONSTANT && v->has_fixed_sizes) {
        int64_t first = access->index->constant.integer, last = first + (access->count - 1) * access->stride;
        bool may_step_back = access->array->storage == STORAGE_PARAMETER;
        require(v, (may_step_back || MIN(first, last) >= 0) && MAX(first, last) < access->array->count,
                "an access is out of bounds");
    }
}

static void verify_dot(struct verifier *v, const struct dot *dot, const expr operands[])
{
    for (int i = 0; i < 3; i++) {
        verify_expr(v, operands[i]);
        require(v, operands[i]->dtype == (i == 0 ? dot->a : i == 1 ? dot->b : dot->sum), "a dot has other types");
        require(v, operands[i]->lanes == operands[2]->lanes * (i < 2 ? dot->products : 1),
                "a dot's lanes do not line up");
    }
}

static void verify_apply(struct verifier *v, expr x)
{
    enum op op = x->apply.op;
    const expr *operands = x->apply.operands;
    expr last = operands[op_arity(op) - 1];
    for (int i = 0; i < op_arity(op); i++) {
        verify_expr(v, operands[i]);
        require(v, op == OP_SELECT && i == 0 ? operands[i]->dtype == DTYPE_BOOL : same_type(operands[i], last),
                "operands differ in type");
    }
    require(v, !op_is_function(op), "a math function was not spelled out by ir_math");
}

static void verify_expr(struct verifier *v, expr x)
{
    require(v, x->lanes >= 1 && x->lanes <= MAX_LANES, "a vector has too many lanes");
    if (x->kind == EXPR_VARIABLE) {
        require(v, v->in_scope[x->variable.id], "a variable is used outside its scope");
    } else if (x->kind == EXPR_APPLY && x->apply.dot) {
        verify_dot(v, x->apply.dot, x->apply.operands);
    } else if (x->kind == EXPR_APPLY) {
        verify_apply(v, x);
    } else if (x->kind == EXPR_LOAD && is_lookup(&x->load)) {
        verify_expr(v, x->load.index);
        require(v, x->load.array->table && x->load.array->count == LOOKUP_ENTRIES && dtype_size(x->dtype) == 1,
                "a lookup is not in a table of bytes");
    } else if (x->kind == EXPR_LOAD) {
        verify_access(v, &x->load, x);
    } else if (x->kind == EXPR_SHUFFLE) {
        const expr *sources = x->shuffle.sources;
        verify_expr(v, sources[0]);
        if (sources[1])
            verify_expr(v, sources[1]);
        require(v, sources[1] ? same_type(sources[0], sources[1]) : sources[0]->lanes == 1,
                "a shuffle's sources differ in type");
    }
}

static void verify_tile(struct verifier *v, const struct tile *tile)
{
    verify_index(v, tile->depth);
    verify_index(v, tile->b_start);
    if (tile->ahead)
        verify_index(v, tile->ahead);
    require(v, tile->rows >= 1 && tile->vectors >= 1 && tile->unroll >= 1 && tile->depth_multiple >= 1,
            "a tile is empty");
    require(v, tile->unroll == 1 || tile->unroll == 2 || tile->unroll == 4, "a tile's unrolling is not 1, 2 or 4");
    require(v, !tile->crossed || (tile->dot->a == DTYPE_F32 && tile->unroll > 1 && tile->depth_multiple > 1),
            "a tile crosses steps that do not come in pairs of floats");
    require(v, tile->a->dtype == tile->dot->a && tile->sums[0][0]->dtype == tile->dot->sum,
            "a tile has other types than its dot");
    for (int i = 0; i < 2 * tile->vectors; i++) {
        expr term = (i % 2 ? tile->b_scales : tile->b_zeros)[i / 2];
        if (term)
            verify_expr(v, term);
        require(v,
                !term || (term->dtype == tile->dot->b && term->lanes == tile->sums[0][0]->lanes * tile->dot->products),
                "a zero point or scale has another type than the weights");
    }
    for (int row = 0; row < tile->rows; row++) {
        verify_index(v, tile->a_rows[row]);
        for (int vector = 0; vector < tile->vectors; vector++) {
            expr sum = tile->sums[row][vector];
            verify_expr(v, sum);
            require(v, sum->kind == EXPR_VARIABLE && sum->variable.changes, "a tile sums into a constant");
        }
    }
}

static void verify_block(struct verifier *v, const struct statement *first);

static void verify_statement(struct verifier *v, const struct statement *statement)
{
    switch (statement->kind) {
    case STATEMENT_LOOP:
        verify_index(v, statement->loop.begin);
        verify_index(v, statement->loop.end);
        if (statement->loop.goes_on)
            verify_condition(v, statement->loop.goes_on);
        v->in_scope[statement->loop.variable->variable.id] = true;
        verify_block(v, statement->loop.body);
        v->in_scope[statement->loop.variable->variable.id] = false;
        break;
    case STATEMENT_IF:
        verify_condition(v, statement->branch.condition);
        verify_block(v, statement->branch.then);
        verify_block(v, statement->branch.otherwise);
        break;
    case STATEMENT_DEFINE:
        verify_expr(v, statement->set.value);
        v->in_scope[statement->set.variable->variable.id] = true;
        break;
    case STATEMENT_ASSIGN:
        verify_expr(v, statement->set.value);
        verify_expr(v, statement->set.variable);
        require(v, same_type(statement->set.variable, statement->set.value), "a variable is assigned another type");
        require(v, statement->set.variable->variable.changes, "a constant is assigned");
        break;
    case STATEMENT_STORE:
        verify_expr(v, statement->store.value);
        verify_access(v, &statement->store.to, statement->store.value);
        require(v, statement->store.to.array->storage != STORAGE_TABLE, "a table is written");
        break;
    case STATEMENT_PREFETCH:
        verify_index(v, statement->store.to.index);
        break;
    case STATEMENT_TILE:
        verify_tile(v, statement->tile);
        break;
    }
}

static void verify_block(struct verifier *v, const struct statement *first)
{
    for (const struct statement *statement = first; statement; statement = statement->next)
        verify_statement(v, statement);
    for (const struct statement *statement = first; statement; statement = statement->next)
        if (statement->kind == STATEMENT_DEFINE)
            v->in_scope[statement->set.variable->variable.id] = false;
}

bool kernel_verify(const struct kernel *kernel, struct error *err)
{
    struct arena scratch = {0};
    struct verifier verifier = {.in_scope = ARENA_ARRAY(&scratch, bool, kernel->variable_count),
                                .has_fixed_sizes = !kernel->prelude};
    const char *stage = "prelude";
    for (const struct statement *statement = kernel->prelude; statement; statement = statement->next)
        verify_statement(&verifier, statement);
    for (int i = 0; i < kernel->stages.count && !verifier.problem; i++) {
        stage = kernel->stages.items[i].name;
        verify_block(&verifier, kernel->stages.items[i].loop);
    }
    arena_free(&scratch);
    return !verifier.problem ||
           error_set(err, ERROR_WORK, "a bug in hone: in the stage '%s', %s", stage, verifier.problem);
}
