/* The "#pragma hone" lines of a user's kernel. */

#include "common/base/text.h"
#include "host/op/scalar.h"
#include "host/op/shape.h"
#include "host/user_kernel/directives.h"
#include "host/user_kernel/user_kernel.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CONDITIONS = 64, MAX_MACROS = 256, MAX_NAME = 31, MAX_PRAGMA_LENGTH = 4096 };

struct parser {
    struct arena *arena;
    struct user_kernel *kernel;
    int line;
    int condition_lines[MAX_CONDITIONS];
    bool has_tolerance;
    directive_list definitions; /* the names that the file defines outside any #if */
};

static bool check_identifier(const char *name, const char *what, const char *example, struct error *err)
{
    if (!name)
        return error_input(err, "the %s has no name; for example: #pragma hone %s", what, example);
    return (text_is_identifier(name) && strlen(name) <= MAX_NAME) ||
           error_input(err, "the %s's name '%s' must be a C identifier of at most %d characters", what, name, MAX_NAME);
}

/* As C reads it, so that "010" means to hone what it means to the compiler. */
static bool parse_c_integer(const char *word, int64_t *out, struct error *err)
{
    bool defined;
    return isdigit((unsigned char)word[*word == '-']) &&
           condition_evaluate(word, (struct bindings){0}, out, &defined, err) && defined;
}

static bool is_plain_word(const char *word)
{
    double number;
    char *end;
    number = strtod(word, &end);
    return text_is_identifier(word) ||
           (end != word && isfinite(number) && strpbrk(word, ".eE") && (!*end || text_equal(end, "f")));
}

static bool check_new_knob(const struct user_kernel *kernel, const char *name, struct error *err)
{
    for (int i = 0; i < kernel->space.count; i++)
        if (text_equal(kernel->space.knobs[i].name, name))
            return error_input(err, "the knob %s is declared twice", name);
    for (int i = 0; i < kernel->flags.count; i++) {
        const char *flag = kernel->flags.items[i];
        if (flag[1] == 'D' && text_starts(flag + 2, name) && strcspn(flag + 2, "=") == strlen(name))
            return error_input(err, "%s is a knob, so %s cannot set it too", name, flag);
    }
    return kernel->space.count < MAX_KNOBS || error_input(err, "a kernel has at most %d knobs", MAX_KNOBS);
}

static bool parse_knob(struct parser *p, char *rest, struct error *err)
{
    struct space *space = &p->kernel->space;
    for (char *comma; rest && (comma = strchr(rest, ','));)
        *comma = ' ';
    const char *name = text_word(&rest), *words[MAX_KNOB_VALUES];
    if (!check_identifier(name, "knob", "knob TILE 8 16 32", err) || !check_new_knob(p->kernel, name, err))
        return false;
    int64_t values[MAX_KNOB_VALUES];
    int count = 0;
    bool all_integers = true;
    for (const char *word; (word = text_word(&rest)); count++) {
        if (count == MAX_KNOB_VALUES)
            return error_input(err, "a knob has at most %d values", MAX_KNOB_VALUES);
        bool is_integer = parse_c_integer(word, &values[count], err);
        if (!is_integer && !is_plain_word(word))
            return error_input(err, "the value '%s' of the knob %s is neither a number nor a name", word, name);
        all_integers &= is_integer;
        words[count] = is_integer ? arena_printf(p->arena, "%lld", (long long)values[count]) : word;
        if (text_index(words, count, words[count]) >= 0)
            return error_input(err, "the knob %s has the value %s twice", name, word);
    }
    if (!count)
        return error_input(err, "the knob %s has no values; for example: #pragma hone knob %s 8 16 32", name, name);
    for (int i = 0; i < count && !all_integers; i++)
        values[i] = i;
    space_add(p->arena, space, name, values, count);
    if (!all_integers)
        space->knobs[space->count - 1].words = arena_copy(p->arena, (const void *)words, (size_t)count * sizeof *words);
    return true;
}

static bool parse_require(struct parser *p, char *rest, struct error *err)
{
    if (p->kernel->conditions.count == MAX_CONDITIONS)
        return error_input(err, "a kernel has at most %d require lines", MAX_CONDITIONS);
    p->condition_lines[p->kernel->conditions.count] = p->line;
    LIST_PUSH(p->arena, p->kernel->conditions, rest ? text_trim(rest) : "");
    return true;
}

static bool parse_tolerance(struct parser *p, char *rest, struct error *err)
{
    double *tolerance = &p->kernel->tolerance;
    if (p->has_tolerance)
        return error_input(err, "the tolerance is set twice");
    p->has_tolerance = true;
    return (rest && parse_number(text_trim(rest), tolerance) && *tolerance >= 0 && isfinite(*tolerance)) ||
           error_input(err,
                       "the tolerance needs one number that is not negative; for example: #pragma hone tolerance 1e-3");
}

static bool evaluate_constant(const struct parser *p, const char *text, int64_t *out, struct error *err)
{
    bool defined;
    return condition_evaluate(text, (struct bindings){p->kernel->macros.items, p->kernel->macros.count}, out, &defined,
                              err) &&
           (defined || error_input(err, "'%s' divides by zero", text));
}

/* "f32[514][514]" */
static bool parse_type(const struct parser *p, char **rest, struct kernel_argument *argument, struct error *err)
{
    char *at = *rest ? text_trim(*rest) : "";
    const char *name = arena_string(p->arena, at, strcspn(at, "[ \t"));
    int dtype = text_index(dtype_names, DTYPE_U16, name);
    if (dtype == DTYPE_F16 && argument->role == ARGUMENT_VALUE)
        return error_input(err, "a value cannot be f16; pass an f32");
    if (dtype < 0 || dtype == DTYPE_BOOL)
        return error_input(err, "unknown type '%s'; the types are f16, f32, f64, i8, u8, i16, i32 and i64", name);
    argument->dtype = (enum dtype)dtype;
    struct shape *shape = &argument->shape;
    for (at += strlen(name); *(at += strspn(at, " \t")) == '[';) {
        at++;
        const char *size = text_split(&at, ']');
        if (!at || shape->rank == MAX_RANK)
            return at ? error_input(err, "a buffer has at most %d dimensions", MAX_RANK)
                      : error_input(err, "a ']' is missing");
        if (!evaluate_constant(p, size, &shape->sizes[shape->rank], err))
            return error_wrap(err, "in the size [%s]", size);
        if (shape->sizes[shape->rank++] < 1)
            return error_input(err, "the size [%s] must be at least 1", size);
    }
    *rest = at;
    if (!shape_fits(shape) || argument_bytes(argument) >= 2 * GIB)
        return error_input(err, "the buffer is too large: the limits are 2 GiB and 2^29 elements");
    if ((argument->role == ARGUMENT_VALUE) != (shape->rank == 0))
        return shape->rank ? error_input(err, "a value has no size")
                           : error_input(err, "a buffer needs its size, as in %s[1024]", name);
    return true;
}

static bool parse_scalar(const struct parser *p, char *text, enum dtype dtype, union scalar *out, struct error *err)
{
    if (!text || !*text)
        return error_input(err, "a number is missing at the end");
    bool real = dtype_is_float(dtype);
    size_t length = strlen(text);
    if (real && length > 1 && text[length - 1] == 'f' && strchr(text, '.'))
        text[length - 1] = '\0';
    if (real && parse_number(text, &out->real))
        return true;
    if (!evaluate_constant(p, text, &out->integer, err))
        return error_input(err, "'%s' is not a value of the type %s", text, dtype_names[dtype]);
    union scalar given = *out;
    *out = op_evaluate(OP_CAST, DTYPE_I64, dtype, &given);
    return real || out->integer == given.integer ||
           error_input(err, "%s does not fit the type %s", text, dtype_names[dtype]);
}

static bool parse_range(const struct parser *p, char *rest, struct fill *fill, struct error *err)
{
    union scalar bounds[2];
    for (int i = 0; i < 2; i++)
        if (!parse_scalar(p, text_word(&rest), fill->dtype, &bounds[i], err))
            return error_wrap(err, "in 'range LO HI'");
    fill->low = dtype_is_float(fill->dtype) ? bounds[0].real : (double)bounds[0].integer;
    fill->high = dtype_is_float(fill->dtype) ? bounds[1].real : (double)bounds[1].integer;
    const char *extra = text_word(&rest);
    return extra ? error_input(err, "unexpected '%s' after the range", extra)
                 : fill_valid(fill->dtype, fill->low, fill->high) ||
                       error_input(err, "the range must run from low to high, within 2^52 for integers");
}

static bool parse_contents(const struct parser *p, char *rest, struct kernel_argument *argument, struct error *err)
{
    enum dtype dtype = argument->dtype;
    double bound = dtype_is_float(dtype) ? 1 : dtype == DTYPE_U8 ? 255 : dtype == DTYPE_I8 ? 127 : 1000;
    argument->fill =
        (struct fill){dtype, (uint64_t)p->kernel->arguments.count + 1, dtype == DTYPE_U8 ? 0 : -bound, bound};
    if (argument->role == ARGUMENT_VALUE)
        return parse_scalar(p, rest ? text_trim(rest) : NULL, dtype, &argument->value, err);

    const char *keyword = text_word(&rest);
    if (!keyword)
        return true;
    if (argument->role == ARGUMENT_POOL)
        return error_input(err, "unexpected '%s'; a pool has only a name, as in: arg pool threads", keyword);
    if (!text_equal(keyword, "range") && !text_equal(keyword, "file"))
        return error_input(err, "unexpected '%s'; after its name, a buffer takes 'range LO HI' or 'file x.npy'",
                           keyword);
    if (argument->role == ARGUMENT_OUT)
        return error_input(err, "an out buffer takes no %s, since the kernel fills it; use inout", keyword);
    if (text_equal(keyword, "range"))
        return parse_range(p, rest, &argument->fill, err);
    char *path = rest ? text_trim(rest) : "";
    size_t length = strlen(path);
    argument->file =
        length > 2 && *path == '"' && path[length - 1] == '"' ? arena_string(p->arena, path + 1, length - 2) : path;
    return length || error_input(err, "'file' needs the path of a .npy file");
}

static bool parse_argument(struct parser *p, char *rest, struct error *err)
{
    static const char *const roles[] = {"in", "out", "inout", "value", "pool"};
    struct user_kernel *kernel = p->kernel;
    const char *role_name = text_word(&rest);
    int role = role_name ? text_index(roles, COUNT_OF(roles), role_name) : -1;
    if (role < 0)
        return error_input(
            err, "an arg is in, out, inout, value or pool, not '%s'; for example: #pragma hone arg in f32[64][64] x",
            role_name ? role_name : "");
    if (kernel->arguments.count == MAX_KERNEL_ARGUMENTS)
        return error_input(err, "a kernel has at most %d arguments", MAX_KERNEL_ARGUMENTS);

    struct kernel_argument argument = {.role = (enum argument_role)role, .line = p->line};
    if (role != ARGUMENT_POOL && !parse_type(p, &rest, &argument, err))
        return false;
    argument.name = text_word(&rest);
    if (!check_identifier(argument.name, "argument", "arg in f32[64][64] x", err) ||
        !parse_contents(p, rest, &argument, err))
        return false;
    for (int i = 0; i < kernel->arguments.count; i++)
        if (text_equal(kernel->arguments.items[i].name, argument.name))
            return error_input(err, "the argument %s is declared twice", argument.name);
    LIST_PUSH(p->arena, kernel->arguments, argument);
    return true;
}

static bool parse_pragma(struct parser *p, char *rest, struct error *err)
{
    static const char *const names[] = {"knob", "require", "arg", "tolerance"};
    static bool (*const parsers[])(struct parser *, char *, struct error *) = {parse_knob, parse_require,
                                                                               parse_argument, parse_tolerance};
    if (rest && strlen(rest) > MAX_PRAGMA_LENGTH)
        return error_input(err, "a pragma has at most %d characters", MAX_PRAGMA_LENGTH);
    const char *name = text_word(&rest);
    int kind = name ? text_index(names, COUNT_OF(names), name) : -1;
    return kind < 0
               ? error_input(err, "unknown pragma '%s'; hone has knob, require, arg and tolerance", name ? name : "")
               : parsers[kind](p, rest, err);
}

/* Pragmas are read without a preprocessor, so "#if 0" is the only condition that can be decided. */
struct conditionals {
    int depth, dead_from; /* dead_from: the depth of the "#if 0" that we are in, or 0 */
};

static bool parse_directive(struct parser *p, struct conditionals *open, char *rest, struct error *err)
{
    const char *word = text_word(&rest);
    if (!word)
        return true;
    if (text_starts(word, "if")) {
        open->depth++;
        if (!open->dead_from && text_equal(word, "if") && rest && text_equal(text_trim(rest), "0"))
            open->dead_from = open->depth;
    } else if (text_starts(word, "el") || text_equal(word, "endif")) {
        open->dead_from = open->dead_from == open->depth ? 0 : open->dead_from;
        open->depth -= open->depth && text_equal(word, "endif");
    } else if (text_equal(word, "define") && !open->depth) {
        LIST_PUSH(p->arena, p->definitions, (struct directive){text_word(&rest), p->line});
    } else if (text_equal(word, "pragma") && !open->dead_from && (word = text_word(&rest)) &&
               text_equal(word, "hone")) {
        return open->depth
                   ? error_input(err,
                                 "a hone pragma cannot stand inside #if, since it is read before the preprocessor runs")
                   : parse_pragma(p, rest, err);
    }
    return true;
}

static void collect_macros(struct arena *arena, struct user_kernel *kernel, struct error *scratch)
{
    for (int i = kernel->flags.count - 1; i >= 0 && kernel->macros.count < MAX_MACROS; i--) { /* the last -D wins */
        const char *flag = kernel->flags.items[i], *equals = strchr(flag, '=');
        struct binding macro = {arena_string(arena, flag + 2, strcspn(flag + 2, "=")), 1};
        if (flag[1] == 'D' && (!equals || parse_c_integer(equals + 1, &macro.value, scratch)))
            LIST_PUSH(arena, kernel->macros, macro);
    }
}

static bool meets(const struct user_kernel *kernel, const struct config *config, int condition, bool *met,
                  struct error *err)
{
    struct binding bindings[MAX_KNOBS + MAX_MACROS];
    int count = 0;
    for (int i = 0; i < kernel->space.count; i++)
        if (!kernel->space.knobs[i].words)
            bindings[count++] = (struct binding){kernel->space.knobs[i].name, config_value(&kernel->space, config, i)};
    for (int i = 0; i < kernel->macros.count; i++)
        bindings[count++] = kernel->macros.items[i];
    int64_t value = 0;
    bool ok =
        condition_evaluate(kernel->conditions.items[condition], (struct bindings){bindings, count}, &value, met, err);
    *met = ok && *met && value;
    return ok;
}

bool user_kernel_allows(const struct user_kernel *kernel, const struct config *config)
{
    struct error unused;
    bool met = true;
    for (int i = 0; met && i < kernel->conditions.count; i++)
        meets(kernel, config, i, &met, &unused);
    return met;
}

bool user_kernel_takes_pool(const struct user_kernel *kernel)
{
    for (int i = 0; i < kernel->arguments.count; i++)
        if (kernel->arguments.items[i].role == ARGUMENT_POOL)
            return true;
    return false;
}

/* Every config would then compile to the same code, and tuning would only measure noise. */
static bool check_no_knob_is_overridden(const struct parser *p, struct error *err)
{
    for (int i = 0; i < p->definitions.count; i++) {
        const struct directive *definition = &p->definitions.items[i];
        for (int knob = 0; definition->text && knob < p->kernel->space.count; knob++)
            if (text_equal(definition->text, p->kernel->space.knobs[knob].name))
                return error_input(err, "%d: this #define overrides the knob %s; put it inside #ifndef",
                                   definition->line, definition->text);
    }
    return true;
}

bool user_kernel_parse(struct arena *arena, const char *source, struct user_kernel *kernel, struct error *err)
{
    struct parser parser = {.arena = arena, .kernel = kernel, .line = 1};
    struct conditionals open = {0};
    kernel->tolerance = DEFAULT_TOLERANCE;
    collect_macros(arena, kernel, err);
    directive_list directives = directives_of(arena, source);
    for (int i = 0; i < directives.count; i++) {
        parser.line = directives.items[i].line;
        if (!parse_directive(&parser, &open, text_plain_spaces(directives.items[i].text), err))
            return error_wrap(err, "%d", parser.line);
    }
    if (!check_no_knob_is_overridden(&parser, err))
        return false;
    bool met;
    for (int i = 0; i < kernel->conditions.count; i++)
        if (!meets(kernel, &(struct config){0}, i, &met, err))
            return error_wrap(err, "%d: require", parser.condition_lines[i]);
    for (int i = 0; i < kernel->arguments.count; i++)
        if (kernel->arguments.items[i].role == ARGUMENT_OUT || kernel->arguments.items[i].role == ARGUMENT_INOUT)
            return true;
    return error_input(
        err,
        "%d: the kernel has no output to check; describe each parameter of 'kernel' with a line such as\n"
        "#pragma hone arg out f32[1024] y",
        kernel->arguments.count ? kernel->arguments.items[0].line : 1);
}
