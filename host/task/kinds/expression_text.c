/* "shape=128x384,x1=0:1,t1=x-sum(x)/384,y=t1*x1" */
#include "host/task/kinds/expression.h"

#include "common/base/text.h"
#include "host/task/box.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum rank { RANK_SUM, RANK_PRODUCT, RANK_ATOM };
enum { LONGEST_WORD = 24 };

static const char *const reduction_names[OP_COUNT] = {[OP_ADD] = "sum", [OP_MAX] = "highest", [OP_MIN] = "lowest"};

static const char *function_name(enum op op)
{
    static const char *const words[OP_COUNT] = {
        [OP_AND] = "and",    [OP_OR] = "or", [OP_XOR] = "xor", [OP_LESS] = "less", [OP_LESS_EQUAL] = "less_equal",
        [OP_EQUAL] = "equal"};
    return words[op] ? words[op] : op_names[op];
}

static enum rank rank_of(const struct term *term)
{
    if (term->kind != TERM_APPLY || term->op < OP_ADD || term->op > OP_DIVIDE)
        return RANK_ATOM;
    return term->op <= OP_SUBTRACT ? RANK_SUM : RANK_PRODUCT;
}

struct speller {
    const struct expression *e;
    struct text out;
    int uses[MAX_TERMS], names[MAX_TERMS], named; /* a term that is used twice gets a name, counted from 1 */
};

static void spell_term(struct speller *s, int position, enum rank least)
{
    const struct term *term = &s->e->formula.terms[position];
    enum rank rank = rank_of(term);
    if (s->names[position]) {
        text_add(&s->out, "t%d", s->names[position]);
    } else if (term->kind == TERM_INPUT) {
        text_add(&s->out, "%s", operand_names[expression_operand(term->operands[0])]);
    } else if (term->kind == TERM_CONSTANT) {
        text_add(&s->out, "%s", label_float((float)term->value.real).text);
    } else if (rank != RANK_ATOM) {
        text_add(&s->out, "%s", rank < least ? "(" : "");
        spell_term(s, term->operands[0], rank);
        text_add(&s->out, "%s", op_names[term->op]);
        spell_term(s, term->operands[1], rank + 1);
        text_add(&s->out, "%s", rank < least ? ")" : "");
    } else {
        text_add(&s->out, "%s", term->kind == TERM_REDUCE ? reduction_names[term->op] : function_name(term->op));
        for (int i = 0; i < term_arity(term); i++) {
            text_add(&s->out, "%c", i ? ',' : '(');
            spell_term(s, term->operands[i], RANK_SUM);
        }
        text_add(&s->out, ")");
    }
}

/* Depth first, so that the order of the formula's terms does not show. */
static void name_shared_terms(struct speller *s, int position)
{
    const struct term *term = &s->e->formula.terms[position];
    if (s->names[position] || !term_arity(term))
        return;
    for (int i = 0; i < term_arity(term); i++)
        name_shared_terms(s, term->operands[i]);
    if (s->uses[position] > 1) {
        text_add(&s->out, ",t%d=", ++s->named);
        spell_term(s, position, RANK_SUM);
        s->names[position] = s->named;
    }
}

const char *expression_spell(struct arena *arena, const struct task *task)
{
    const struct expression *e = task->expression;
    struct speller s = {e, .out = {.arena = arena}};
    int64_t plain[MAX_RANK];
    expression_plain_strides(e, plain);
    text_add(&s.out, "%s:shape=%s", task->kind->name, shape_label(&e->shape).text);
    const char *varying = box_spell(arena, task);
    if (varying)
        text_add(&s.out, ",varying=%s", varying);
    for (int i = 0; i < e->input_count; i++) {
        if (memcmp(e->strides[i], plain, sizeof plain) == 0)
            continue;
        text_add(&s.out, ",%s", operand_names[expression_operand(i)]);
        for (int axis = 0; axis < e->shape.rank; axis++)
            text_add(&s.out, "%c%lld", axis ? ':' : '=', (long long)e->strides[i][axis]);
    }
    for (const struct term *term = e->formula.terms; term < e->formula.terms + e->formula.count; term++)
        for (int i = 0; i < term_arity(term); i++)
            s.uses[term->operands[i]]++;
    name_shared_terms(&s, e->formula.count - 1);
    text_add(&s.out, ",y=");
    spell_term(&s, e->formula.count - 1, RANK_SUM);
    return text_string(&s.out);
}

/* After the first mistake, which stands, terms are -1 and nothing more is read. */
struct parser {
    struct expression *e;
    const char *at;
    const char *wanted;  /* at the mistake */
    const char *varying; /* the value of that field, and what follows it */
    struct word {
        char text[LONGEST_WORD];
    } names[MAX_TERMS];
    int named[MAX_TERMS], name_count;
};

static int mistake(struct parser *p, const char *wanted)
{
    p->wanted = p->wanted ? p->wanted : wanted;
    return -1;
}

static char next(struct parser *p)
{
    while (isspace((unsigned char)*p->at))
        p->at++;
    if (p->wanted)
        return '\0';
    return *p->at;
}

static bool accept(struct parser *p, char symbol)
{
    bool found = next(p) == symbol;
    p->at += found;
    return found;
}

static void expect(struct parser *p, char symbol, const char *wanted)
{
    if (!accept(p, symbol))
        mistake(p, wanted);
}

static struct word read_word(struct parser *p)
{
    struct word word = {0};
    for (int i = 0; next(p) && i + 1 < LONGEST_WORD && (isalnum((unsigned char)*p->at) || *p->at == '_'); i++) {
        word.text[i] = *p->at++;
        if (isspace((unsigned char)*p->at))
            break;
    }
    return word;
}

static int input_named(const char *name)
{
    for (int i = 0; i < MAX_SPELLED_INPUTS; i++)
        if (text_equal(name, operand_names[expression_operand(i)]))
            return i;
    return -1;
}

static int add(struct parser *p, struct term term)
{
    int position = expression_add(p->e, term);
    return position < 0 ? mistake(p, "no more than 64 terms") : position;
}

static int read_term(struct parser *, enum rank);

static int read_call(struct parser *p, struct term term)
{
    expect(p, '(', "'('");
    for (int i = 0; i < term_arity(&term); i++) {
        term.operands[i] = read_term(p, RANK_SUM);
        bool is_last = i + 1 == term_arity(&term);
        expect(p, is_last ? ')' : ',', is_last ? "')'" : "another operand");
    }
    bool casts_floats = term.op == OP_CAST && !p->wanted && p->e->formula.terms[term.operands[0]].dtype == DTYPE_F32;
    bool logical = term.op >= OP_AND && term.op <= OP_XOR;
    term.dtype = casts_floats || logical || op_compares(term.op) ? DTYPE_BOOL : DTYPE_F32;
    return add(p, term);
}

static int read_atom(struct parser *p)
{
    if (accept(p, '(')) {
        int inside = read_term(p, RANK_SUM);
        expect(p, ')', "')'");
        return inside;
    }
    char *end;
    const char *start = p->at;
    float number = strtof(start, &end);
    if (end > start && !p->wanted && !isalpha((unsigned char)*end)) {
        p->at = end;
        return add(p, (struct term){.kind = TERM_CONSTANT, .dtype = DTYPE_F32, .value.real = number});
    }
    struct word word = read_word(p);
    int input = input_named(word.text);
    if (input >= 0) {
        p->e->input_count = MAX(p->e->input_count, input + 1);
        return add(p, (struct term){.kind = TERM_INPUT, .dtype = DTYPE_F32, .operands = {input}});
    }
    for (int i = p->name_count - 1; i >= 0; i--)
        if (text_equal(word.text, p->names[i].text))
            return p->named[i];
    for (enum op op = 0; op < OP_COUNT; op++) {
        if (reduction_names[op] && text_equal(word.text, reduction_names[op]))
            return read_call(p, (struct term){.kind = TERM_REDUCE, .op = op});
        if (text_equal(word.text, function_name(op)))
            return read_call(p, (struct term){.kind = TERM_APPLY, .op = op});
    }
    p->at = start;
    return mistake(p, "a number, an input, an earlier name or a function");
}

static int read_term(struct parser *p, enum rank rank)
{
    if (rank == RANK_ATOM)
        return read_atom(p);
    enum op first = rank == RANK_SUM ? OP_ADD : OP_MULTIPLY;
    for (int left = read_term(p, rank + 1);;) {
        bool is_first = accept(p, *op_names[first]);
        if (!is_first && !accept(p, *op_names[first + 1]))
            return left;
        int right = read_term(p, rank + 1);
        left = add(p, (struct term){TERM_APPLY, DTYPE_F32, is_first ? first : first + 1, .operands = {left, right}});
    }
}

/* Returns how many. */
static int read_numbers(struct parser *p, char separator, int64_t least, int64_t out[MAX_RANK])
{
    int count = 0;
    do {
        char *end = (char *)p->at;
        out[count] = isdigit((unsigned char)next(p)) ? strtoll(p->at, &end, 10) : -1;
        if (out[count] < least || out[count] >= MAX_ELEMENTS)
            return mistake(p, least ? "a size from 1 to 2^29" : "a stride from 0 to 2^29");
        p->at = end;
    } while (++count < MAX_RANK && accept(p, separator));
    return count;
}

/* Returns whether it was y. */
static bool read_field(struct parser *p)
{
    struct expression *e = p->e;
    struct word name = read_word(p);
    int input = input_named(name.text);
    if (!isalpha((unsigned char)*name.text) || p->name_count == MAX_TERMS)
        mistake(p, "a name, and y last of all");
    expect(p, '=', "'='");
    if (text_equal(name.text, "varying")) {
        p->varying = p->at;
        p->at += strcspn(p->at, ",");
    } else if (input >= 0) {
        if (read_numbers(p, ':', 0, e->strides[input]) != e->shape.rank)
            mistake(p, "a stride for each axis");
        for (int axis = 0; axis < e->shape.rank; axis++)
            e->strides[input][axis] *= e->shape.sizes[axis] > 1;
        e->input_count = MAX(e->input_count, input + 1);
    } else if (!p->wanted) {
        int term = read_term(p, RANK_SUM);
        p->names[p->name_count] = name;
        p->named[p->name_count++] = term;
    }
    return text_equal(name.text, "y");
}

bool expression_parse(struct arena *arena, const char *fields, struct task *task, struct error *err)
{
    struct expression *e = ARENA_NEW(arena, struct expression);
    struct parser p = {e, .at = fields ? fields : ""};
    *task = (struct task){&expression_kind, .expression = e};
    if (!text_equal(read_word(&p).text, "shape") || !accept(&p, '='))
        return error_input(err, "its first field must be 'shape'");
    e->shape.rank = read_numbers(&p, 'x', 1, e->shape.sizes);
    for (int i = 0; !p.wanted && shape_fits(&e->shape) && i < MAX_EXPRESSION_INPUTS; i++)
        expression_plain_strides(e, e->strides[i]);
    do
        expect(&p, ',', "',' and a field, with y the last");
    while (!read_field(&p) && !p.wanted);
    accept(&p, ',');
    if (next(&p))
        mistake(&p, "nothing after y");
    if (p.wanted)
        return *p.at ? error_input(err, "expected %s at '%.20s'", p.wanted, p.at)
                     : error_input(err, "expected %s at its end", p.wanted);
    if (p.named[p.name_count - 1] != e->formula.count - 1)
        return error_input(err, "y does not depend on all of its terms");
    const char *varying = p.varying ? arena_printf(arena, "%.*s", (int)strcspn(p.varying, ","), p.varying) : NULL;
    return box_parse(arena, varying, task, err);
}
