/* "shape=128x384,x1=0:1,t1=x-sum(x)/384,y=t1*x1" */
#include "host/task/kinds/expression.h"

#include "common/base/text.h"
#include "host/task/box.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum rank { RANK_SUM, RANK_PRODUCT, RANK_ATOM };
enum { LONGEST_WORD = 24 };
#define TYPE_SUFFIX "_type"

static const char *const reduction_names[OP_COUNT] = {[OP_ADD] = "sum", [OP_MAX] = "highest", [OP_MIN] = "lowest"};

static const char *function_name(enum op op)
{
    static const char *const words[OP_COUNT] = {
        [OP_AND] = "and",    [OP_OR] = "or", [OP_XOR] = "xor", [OP_LESS] = "less", [OP_LESS_EQUAL] = "less_equal",
        [OP_EQUAL] = "equal"};
    return words[op] ? words[op] : op_names[op];
}

const char *expression_function_name(const struct formula *formula, const struct term *term)
{
    if (term->kind == TERM_REDUCE)
        return reduction_names[term->op];
    if (term->op != OP_CAST)
        return function_name(term->op);
    enum dtype from = formula->terms[term->operands[0]].dtype, to = term->dtype;
    bool is_of_condition = (from == DTYPE_BOOL && to == DTYPE_F32) || (from == DTYPE_F32 && to == DTYPE_BOOL);
    return is_of_condition ? op_names[OP_CAST] : dtype_names[to];
}

enum dtype dtype_named(const char *name)
{
    int dtype = text_index(dtype_names, DTYPE_COUNT, name);
    return dtype < 0 ? DTYPE_COUNT : (enum dtype)dtype;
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
        if (dtype_is_float(term->dtype))
            text_add(&s->out, "%s", label_float((float)term->value.real).text);
        else
            text_add(&s->out, "%lld", (long long)term->value.integer);
        text_add(&s->out, "%s", term->dtype == DTYPE_F32 ? "" : dtype_names[term->dtype]);
    } else if (rank != RANK_ATOM) {
        text_add(&s->out, "%s", rank < least ? "(" : "");
        spell_term(s, term->operands[0], rank);
        text_add(&s->out, "%s", op_names[term->op]);
        spell_term(s, term->operands[1], rank + 1);
        text_add(&s->out, "%s", rank < least ? ")" : "");
    } else {
        text_add(&s->out, "%s", expression_function_name(&s->e->formula, term));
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

/* Each field comes after a comma. */
static const char *spell_terms(struct speller *s)
{
    const struct formula *formula = &s->e->formula;
    for (const struct term *term = formula->terms; term < formula->terms + formula->count; term++)
        for (int i = 0; i < term_arity(term); i++)
            s->uses[term->operands[i]]++;
    name_shared_terms(s, formula->count - 1);
    text_add(&s->out, ",y=");
    spell_term(s, formula->count - 1, RANK_SUM);
    return text_string(&s->out);
}

const char *conversion_spell(struct arena *arena, const struct formula *formula, enum dtype from)
{
    struct expression e = expression_of_conversion(formula, from);
    return spell_terms(&(struct speller){&e, .out = {.arena = arena}}) + 1;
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
    for (int i = 0; i < e->input_count; i++)
        if (expression_input_type(e, i) != DTYPE_F32)
            text_add(&s.out, ",%s" TYPE_SUFFIX "=%s", operand_names[expression_operand(i)],
                     dtype_names[expression_input_type(e, i)]);
    return spell_terms(&s);
}

/* After the first mistake, which stands, terms are -1 and nothing more is read. */
struct parser {
    struct expression *e;
    const char *at;
    const char *wanted;  /* at the mistake */
    const char *varying; /* the value of that field, and what follows it */
    enum dtype types[MAX_SPELLED_INPUTS];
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

static int input_named(const char *name, const char *suffix)
{
    for (int i = 0; i < MAX_SPELLED_INPUTS; i++) {
        const char *own = operand_names[expression_operand(i)];
        if (strncmp(name, own, strlen(own)) == 0 && text_equal(name + strlen(own), suffix))
            return i;
    }
    return -1;
}

static int add(struct parser *p, struct term term)
{
    int position = expression_add(p->e, term);
    return position < 0 ? mistake(p, "no more than 64 terms") : position;
}

static int read_term(struct parser *, enum rank);

static enum dtype type_at(const struct parser *p, int position)
{
    return position < 0 ? DTYPE_F32 : p->e->formula.terms[position].dtype;
}

/* `to` is the type that a cast names, or DTYPE_COUNT. */
static int read_call(struct parser *p, struct term term, enum dtype to)
{
    expect(p, '(', "'('");
    for (int i = 0; i < term_arity(&term); i++) {
        term.operands[i] = read_term(p, RANK_SUM);
        bool is_last = i + 1 == term_arity(&term);
        expect(p, is_last ? ')' : ',', is_last ? "')'" : "another operand");
    }
    enum dtype last = type_at(p, term.operands[term_arity(&term) - 1]);
    if (term.op == OP_CAST)
        term.dtype = to != DTYPE_COUNT ? to : last == DTYPE_F32 ? DTYPE_BOOL : DTYPE_F32;
    else
        term.dtype = op_compares(term.op) ? DTYPE_BOOL : last;
    return add(p, term);
}

/* Its digits have been read. Its type follows them, unless that is f32. */
static int read_constant(struct parser *p, const char *digits)
{
    enum dtype dtype = isalpha((unsigned char)*p->at) ? dtype_named(read_word(p).text) : DTYPE_F32;
    if (dtype == DTYPE_COUNT) {
        p->at = digits;
        return mistake(p, "a number, an input, an earlier name or a function");
    }
    double number = dtype == DTYPE_F32 ? strtof(digits, NULL) : strtod(digits, NULL);
    uint64_t bits = 0;
    dtype_store(dtype, &bits, 0, scalar_of(dtype, number));
    union scalar value = dtype_load(dtype, &bits, 0);
    if (!dtype_is_float(dtype) && (double)value.integer != number) {
        p->at = digits;
        return mistake(p, "a whole number that its type holds");
    }
    return add(p, (struct term){.kind = TERM_CONSTANT, .dtype = dtype, .value = value});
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
    (void)strtod(start, &end);
    bool is_name = isalpha((unsigned char)*start) && isalpha((unsigned char)*end); /* such as "info" */
    if (end > start && !p->wanted && !is_name) {
        p->at = end;
        return read_constant(p, start);
    }
    struct word word = read_word(p);
    int input = input_named(word.text, "");
    if (input >= 0) {
        p->e->input_count = MAX(p->e->input_count, input + 1);
        return add(p, (struct term){.kind = TERM_INPUT, .dtype = p->types[input], .operands = {input}});
    }
    for (int i = p->name_count - 1; i >= 0; i--)
        if (text_equal(word.text, p->names[i].text))
            return p->named[i];
    if (dtype_named(word.text) != DTYPE_COUNT)
        return read_call(p, (struct term){.kind = TERM_APPLY, .op = OP_CAST}, dtype_named(word.text));
    for (enum op op = 0; op < OP_COUNT; op++) {
        if (reduction_names[op] && text_equal(word.text, reduction_names[op]))
            return read_call(p, (struct term){.kind = TERM_REDUCE, .op = op}, DTYPE_COUNT);
        if (text_equal(word.text, function_name(op)))
            return read_call(p, (struct term){.kind = TERM_APPLY, .op = op}, DTYPE_COUNT);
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
        enum op op = is_first ? first : first + 1;
        left = add(p, (struct term){TERM_APPLY, type_at(p, right), op, .operands = {left, right}});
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
    int input = input_named(name.text, ""), typed = input_named(name.text, TYPE_SUFFIX);
    if (!isalpha((unsigned char)*name.text) || p->name_count == MAX_TERMS)
        mistake(p, "a name, and y last of all");
    expect(p, '=', "'='");
    if (text_equal(name.text, "varying")) {
        if (p->varying)
            mistake(p, "'varying' only once");
        p->varying = p->at;
        p->at += p->wanted ? 0 : strcspn(p->at, ",");
    } else if (typed >= 0) {
        if (e->formula.count)
            mistake(p, "types before all terms");
        p->types[typed] = dtype_named(read_word(p).text);
        if (!dtype_is_storable(p->types[typed]))
            mistake(p, STORABLE_TYPES);
        e->input_count = MAX(e->input_count, typed + 1);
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

bool conversion_parse(struct arena *arena, const char *fields, enum dtype from, const struct formula **out,
                      struct error *err)
{
    struct task task;
    if (!dtype_is_storable(from))
        return error_input(err, "it must be given " STORABLE_TYPES);
    if (!expression_parse(arena, arena_printf(arena, "shape=1,x_type=%s,%s", dtype_names[from], fields), &task, err))
        return false;
    const struct expression *e = task.expression;
    *out = expression_only_copies(e) ? NULL : &e->formula;
    return (e->input_count == 1 && !task.box && !expression_reduces(e) && formula_survey(&e->formula).input_count) ||
           error_input(err, "y must be a formula of one element, x");
}
