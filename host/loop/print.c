#include "host/loop/print.h"

#include <ctype.h>

static void print_expr(struct text *out, expr x);

static void print_access(struct text *out, const struct access *access)
{
    text_add(out, "%s[", access->array->name);
    print_expr(out, access->index);
    if (access->count > 1)
        text_add(out, " : %d", access->count);
    if (access->step) {
        text_add(out, " by ");
        print_expr(out, access->step);
    } else if (access->count > 1 && access->stride != 1) {
        text_add(out, " by %lld", (long long)access->stride);
    }
    if (access->live) {
        text_add(out, " below ");
        print_expr(out, access->live);
    }
    text_add(out, "]");
}

static void print_apply(struct text *out, expr x)
{
    const char *name = x->apply.dot ? x->apply.dot->name : op_names[x->apply.op];
    bool infix = !isalpha((unsigned char)*name);
    text_add(out, "%s", infix ? "" : name);
    if (x->apply.op <= OP_REINTERPRET)
        text_add(out, "_%s", x->dtype == DTYPE_INDEX ? "index" : dtype_names[x->dtype]);
    text_add(out, "(");
    for (int i = 0; i < op_arity(x->apply.op); i++) {
        if (i)
            text_add(out, "%s%s ", infix ? " " : ",", infix ? name : "");
        print_expr(out, x->apply.operands[i]);
    }
    text_add(out, ")");
}

static void print_shuffle(struct text *out, expr x)
{
    text_add(out, x->shuffle.picks ? "shuffle(" : "spread(");
    print_expr(out, x->shuffle.sources[0]);
    if (x->shuffle.picks) {
        text_add(out, ", ");
        print_expr(out, x->shuffle.sources[1]);
        for (int i = 0; i < x->lanes; i++)
            text_add(out, "%s%d", i ? " " : ", ", x->shuffle.picks[i]);
    }
    text_add(out, ")");
}

static void print_expr(struct text *out, expr x)
{
    switch (x->kind) {
    case EXPR_CONSTANT:
        if (dtype_is_float(x->dtype))
            text_add(out, "%.*g", x->dtype == DTYPE_F64 ? 17 : 9, x->constant.real);
        else
            text_add(out, "%lld", (long long)x->constant.integer);
        break;
    case EXPR_VARIABLE:
        text_add(out, "%s.%d", x->variable.name, x->variable.id);
        break;
    case EXPR_APPLY:
        print_apply(out, x);
        break;
    case EXPR_LOAD:
        print_access(out, &x->load);
        break;
    case EXPR_SHUFFLE:
        print_shuffle(out, x);
        break;
    }
}

static void print_after(struct text *out, const char *words, expr x)
{
    text_add(out, "%s", words);
    print_expr(out, x);
}

static void print_tile(struct text *out, const struct tile *tile, int indent)
{
    text_add(out, "tile %d x %d of %s, unroll %d, prefetch %d", tile->rows, tile->vectors, tile->dot->name,
             tile->unroll, tile->prefetch);
    text_add(out, "%s%s", tile->a_packed ? ", packed" : "", tile->pipelined ? ", split loads" : "");
    if (tile->crossed)
        text_add(out, ", %d crossed", tile->crossed);
    if (tile->a_ahead)
        text_add(out, ", fetching rows %lld ahead", (long long)tile->a_ahead);
    if (tile->ahead) {
        print_after(out, ", streaming ", tile->ahead);
        text_add(out, " + d * %lld / %lld", (long long)tile->b_step, (long long)tile->ahead_shares);
    }
    print_after(out, ", for d below ", tile->depth);
    text_add(out, ", times %s[", tile->b->name);
    print_expr(out, tile->b_start);
    text_add(out, " + d * %lld]", (long long)tile->b_step);
    for (int vector = 0; vector < tile->vectors && tile->b_zeros[vector]; vector++)
        print_after(out, vector ? ", " : " less ", tile->b_zeros[vector]);
    for (int vector = 0; vector < tile->vectors && tile->b_scales[vector]; vector++)
        print_after(out, vector ? ", " : " scaled by ", tile->b_scales[vector]);
    text_add(out, ":\n");
    for (int row = 0; row < tile->rows; row++) {
        text_add(out, "%*s", indent + 2, "");
        for (int vector = 0; vector < tile->vectors; vector++)
            print_after(out, vector ? ", " : "", tile->sums[row][vector]);
        text_add(out, " += %s[", tile->a->name);
        print_expr(out, tile->a_rows[row]);
        text_add(out, " + d * %lld]\n", (long long)tile->a_step);
    }
}

static void print_block(struct text *out, const struct statement *statement, int indent);

static void print_statement(struct text *out, const struct statement *statement, int indent)
{
    switch (statement->kind) {
    case STATEMENT_LOOP:
        print_after(out, "for ", statement->loop.variable);
        print_after(out, " from ", statement->loop.begin);
        print_after(out, " below ", statement->loop.end);
        if (statement->loop.goes_on)
            print_after(out, " while ", statement->loop.goes_on);
        text_add(out, ":\n");
        print_block(out, statement->loop.body, indent + 2);
        return;
    case STATEMENT_IF:
        print_after(out, "if ", statement->branch.condition);
        text_add(out, ":\n");
        print_block(out, statement->branch.then, indent + 2);
        if (statement->branch.otherwise)
            text_add(out, "%*selse:\n", indent, "");
        print_block(out, statement->branch.otherwise, indent + 2);
        return;
    case STATEMENT_TILE:
        print_tile(out, statement->tile, indent);
        return;
    case STATEMENT_DEFINE:
    case STATEMENT_ASSIGN:
        print_after(out, statement->kind == STATEMENT_DEFINE ? "let " : "", statement->set.variable);
        print_after(out, " = ", statement->set.value);
        break;
    case STATEMENT_STORE:
        print_access(out, &statement->store.to);
        print_after(out, " = ", statement->store.value);
        break;
    case STATEMENT_PREFETCH:
        text_add(out, "prefetch ");
        print_access(out, &statement->store.to);
        break;
    }
    text_add(out, "\n");
}

static void print_block(struct text *out, const struct statement *statement, int indent)
{
    for (; statement; statement = statement->next) {
        text_add(out, "%*s", indent, "");
        print_statement(out, statement, indent);
    }
}

void kernel_print(struct text *out, const char *name, const struct kernel *kernel)
{
    static const char *const storage_names[] = {"parameter", "scratch", "thread scratch", "table"};
    text_add(out, "kernel %s:\n", name);
    if (kernel->most_threads)
        text_add(out, "  threads: at most %d\n", kernel->most_threads);
    for (int i = 0; i < kernel->arrays.count; i++) {
        const struct array *array = kernel->arrays.items[i];
        text_add(out, "  %s %s: %s[%lld]\n", storage_names[array->storage], array->name, dtype_names[array->dtype],
                 (long long)array->count);
    }
    print_block(out, kernel->prelude, 2);
    for (int i = 0; i < kernel->stages.count; i++) {
        text_add(out, "  stage %s: parallel ", kernel->stages.items[i].name);
        print_statement(out, kernel->stages.items[i].loop, 2);
    }
}
