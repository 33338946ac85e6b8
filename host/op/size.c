#include "host/op/size.h"

#include "common/base/text.h"

#include <assert.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WEIGHT = 1000 }; /* of a size written out as a tree, which is how code computes it */

static int64_t saturated(int64_t value)
{
    return MAX(MIN(value, SIZE_LIMIT), -SIZE_LIMIT);
}

static int64_t times(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? ((a < 0) == (b < 0) ? SIZE_LIMIT : -SIZE_LIMIT)
                                                  : saturated(product);
}

static int64_t floored(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

static struct size *find(struct sizes *sizes, const struct size *size)
{
    return table_find(&sizes->known, size, offsetof(struct size, id));
}

static bool is_division(const struct size *size)
{
    return size->kind == SIZE_QUOTIENT && size_is_constant(size->terms[1].size);
}

enum { MAX_SHARES = 4 * MAX_SIZE_TERMS };

/* A sum with factors that need not be whole, whose constant lies between two bounds. */
struct blend {
    double least, most;
    int count;
    struct share {
        double factor;
        const struct size *size;
    } shares[MAX_SHARES];
};

static void add_range(struct blend *blend, double factor, int64_t least, int64_t most)
{
    blend->least += fmin(factor * (double)least, factor * (double)most);
    blend->most += fmax(factor * (double)least, factor * (double)most);
}

static void add_share(struct blend *blend, double factor, const struct size *size)
{
    if (size->kind == SIZE_SUM) {
        add_range(blend, factor, size->constant, size->constant);
        for (int i = 0; i < size->count; i++)
            add_share(blend, factor * (double)size->terms[i].factor, size->terms[i].size);
        return;
    }

    int place = 0;
    while (place < blend->count && blend->shares[place].size != size)
        place++;
    if (place < blend->count)
        blend->shares[place].factor += factor;
    else if (place < MAX_SHARES)
        blend->shares[blend->count++] = (struct share){factor, size};
    else
        add_range(blend, factor, size->least, size->most);
}

/* x / d is (x - r) / d for an r below d. Written so, the terms of a remainder such as n - 4 * (n / 4) cancel. */
static void bound_remainders(struct size *sum)
{
    const double noise = 1e-3;
    struct blend blend = {0};
    add_share(&blend, 1, sum);
    while (blend.count) {
        struct share *latest = blend.shares; /* which is no part of the others */
        for (int i = 1; i < blend.count; i++)
            latest = blend.shares[i].size->id > latest->size->id ? &blend.shares[i] : latest;
        struct share share = *latest;
        *latest = blend.shares[--blend.count];

        if (fabs(share.factor) * (double)MAX(share.size->most, -share.size->least) > INT32_MAX)
            return;
        if (is_division(share.size)) {
            int64_t divisor = share.size->terms[1].size->constant;
            add_share(&blend, share.factor / (double)divisor, share.size->terms[0].size);
            add_range(&blend, -share.factor / (double)divisor, 0, divisor - 1);
        } else {
            add_range(&blend, share.factor, share.size->least, share.size->most);
        }
    }
    sum->least = MAX(sum->least, (int64_t)ceil(blend.least - noise));
    sum->most = MIN(sum->most, (int64_t)floor(blend.most + noise));
}

static void bound_sum(struct sizes *sizes, struct size *sum)
{
    struct size bare = *sum;
    bare.constant = 0;
    const struct size *known = find(sizes, &bare); /* which may have been narrowed */
    int64_t least = known ? known->least : 0, most = known ? known->most : 0;
    for (const struct size_term *term = sum->terms; !known && term < sum->terms + sum->count; term++) {
        int64_t low = times(term->factor, term->size->least), high = times(term->factor, term->size->most);
        least += MIN(low, high);
        most += MAX(low, high);
    }
    sum->least = saturated(least + sum->constant);
    sum->most = saturated(most + sum->constant);
    if (sum->count > 1 && MAX(sum->most, -sum->least) < SIZE_LIMIT)
        bound_remainders(sum);
}

static int64_t combine(enum size_kind kind, int64_t a, int64_t b)
{
    if (kind == SIZE_PRODUCT || kind == SIZE_QUOTIENT)
        return kind == SIZE_PRODUCT ? times(a, b) : floored(a, MAX(b, 1));
    return kind == SIZE_LESSER ? MIN(a, b) : MAX(a, b);
}

/* Each kind is monotonic in each operand, so its extremes are at the corners. */
static void bound_pair(struct size *pair)
{
    const struct size *a = pair->terms[0].size, *b = pair->terms[1].size;
    pair->least = SIZE_LIMIT;
    pair->most = -SIZE_LIMIT;
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = combine(pair->kind, corner & 1 ? a->most : a->least, corner & 2 ? b->most : b->least);
        pair->least = MIN(pair->least, value);
        pair->most = MAX(pair->most, value);
    }
}

static struct size *intern(struct sizes *sizes, struct size size)
{
    struct size *known = find(sizes, &size);
    if (known)
        return known;
    size.id = sizes->count++;
    size.weight = 1;
    for (int i = 0; i < size.count; i++) {
        const struct size *part = size.terms[i].size;
        assert(part);
        size.weight += part->weight;
        size.depth = MAX(size.depth, part->depth);
        size.from_data |= part->from_data;
    }
    if (size.weight > MAX_WEIGHT)
        sizes->refuse(sizes->context);
    if (size.kind == SIZE_SUM)
        bound_sum(sizes, &size);
    else if (size.kind != SIZE_SLOT)
        bound_pair(&size);
    known = arena_copy(sizes->known.arena, &size, sizeof size);
    *table_insert(&sizes->known, &size, offsetof(struct size, id)) = known;
    return known;
}

struct size *size_slot(struct sizes *sizes, const char *name, int64_t least, int64_t most)
{
    if (sizes->slots.count == MAX_SIZE_SLOTS)
        sizes->refuse(sizes->context);
    struct size slot = {SIZE_SLOT, .constant = sizes->slots.count, .least = least, .most = most, .name = name};
    struct size *made = intern(sizes, slot);
    LIST_PUSH(sizes->known.arena, sizes->slots, made);
    return made;
}

const struct size *size_constant(struct sizes *sizes, int64_t value)
{
    return intern(sizes, (struct size){SIZE_SUM, .constant = saturated(value)});
}

static struct size as_sum(const struct size *size)
{
    struct size sum = {SIZE_SUM, 1, .terms = {{1, size}}};
    if (size->kind == SIZE_SUM)
        memcpy(&sum, size, offsetof(struct size, id));
    return sum;
}

static const struct size *from_sum(struct sizes *sizes, struct size sum)
{
    bool is_one_term = sum.count == 1 && !sum.constant && sum.terms[0].factor == 1;
    return is_one_term ? sum.terms[0].size : intern(sizes, sum);
}

/* Terms are in the order of their ids. */
static void add_term(struct sizes *sizes, struct size *sum, struct size_term term)
{
    int place = 0;
    while (place < sum->count && sum->terms[place].size->id < term.size->id)
        place++;
    struct size_term *at = &sum->terms[place];
    if (place < sum->count && at->size == term.size) {
        term.factor += at->factor;
        memmove(at, at + 1, (size_t)(--sum->count - place) * sizeof *at);
        sum->terms[sum->count] = (struct size_term){0};
    }
    if (!term.factor)
        return;
    if (sum->count == MAX_SIZE_TERMS || llabs(term.factor) >= SIZE_LIMIT)
        sizes->refuse(sizes->context);
    memmove(at + 1, at, (size_t)(sum->count++ - place) * sizeof *at);
    *at = term;
}

const struct size *size_step(struct sizes *sizes, const struct size *a, const struct size *b, int64_t factor)
{
    struct size sum = as_sum(a), other = as_sum(b);
    for (int i = 0; i < other.count; i++)
        add_term(sizes, &sum, (struct size_term){times(other.terms[i].factor, factor), other.terms[i].size});
    sum.constant = saturated(sum.constant + times(other.constant, factor));
    return from_sum(sizes, sum);
}

const struct size *size_offset(struct sizes *sizes, const struct size *size, int64_t offset)
{
    return size_step(sizes, size, size_constant(sizes, offset), 1);
}

const struct size *size_scale(struct sizes *sizes, const struct size *size, int64_t factor)
{
    return size_step(sizes, size_constant(sizes, 0), size, factor);
}

static const struct size *pair_of(struct sizes *sizes, enum size_kind kind, const struct size *a, const struct size *b)
{
    return intern(sizes, (struct size){kind, 2, .terms = {{1, a}, {1, b}}});
}

/* Of two that are no sums. A product is its earliest factor times the product of the others. */
static const struct size *multiply_terms(struct sizes *sizes, const struct size *a, const struct size *b)
{
    if (a->kind == SIZE_PRODUCT)
        return multiply_terms(sizes, a->terms[0].size, multiply_terms(sizes, a->terms[1].size, b));
    const struct size *first = b->kind == SIZE_PRODUCT ? b->terms[0].size : b;
    if (a->id <= first->id)
        return pair_of(sizes, SIZE_PRODUCT, a, b);
    return pair_of(sizes, SIZE_PRODUCT, first, first == b ? a : multiply_terms(sizes, a, b->terms[1].size));
}

const struct size *size_product(struct sizes *sizes, const struct size *a, const struct size *b)
{
    struct size left = as_sum(a), right = as_sum(b);
    const struct size *product = size_scale(sizes, b, left.constant);
    for (const struct size_term *x = left.terms; x < left.terms + left.count; x++) {
        product = size_step(sizes, product, x->size, times(x->factor, right.constant));
        for (const struct size_term *y = right.terms; y < right.terms + right.count; y++)
            product = size_step(sizes, product, multiply_terms(sizes, x->size, y->size), times(x->factor, y->factor));
    }
    return product;
}

/* The product without those factors, or NULL if it lacks one. Neither is a sum. */
static const struct size *without_factors(struct sizes *sizes, const struct size *product, const struct size *factors)
{
    if (product == factors)
        return size_constant(sizes, 1);
    if (product->kind != SIZE_PRODUCT)
        return NULL;
    const struct size *first = product->terms[0].size, *rest = product->terms[1].size;
    if (first == factors)
        return rest;
    if (factors->kind == SIZE_PRODUCT && factors->terms[0].size == first)
        return without_factors(sizes, rest, factors->terms[1].size);
    rest = without_factors(sizes, rest, factors);
    return rest ? size_product(sizes, first, rest) : NULL;
}

/* Tries what each term of the divisor goes into. NULL unless one of those leaves nothing over. */
static const struct size *exact_quotient(struct sizes *sizes, const struct size *size, const struct size *divisor)
{
    struct size above = as_sum(size), below = as_sum(divisor);
    for (const struct size_term *y = below.terms; y < below.terms + below.count; y++) {
        const struct size *guess = size_constant(sizes, 0);
        for (const struct size_term *x = above.terms; x < above.terms + above.count; x++) {
            const struct size *part = x->factor % y->factor ? NULL : without_factors(sizes, x->size, y->size);
            guess = part ? size_step(sizes, guess, part, x->factor / y->factor) : guess;
        }
        if (size_product(sizes, guess, divisor) == size)
            return guess;
    }
    return NULL;
}

/* The divisor goes into none of the sum's terms, and its constant lies below the divisor. */
static const struct size *divide_rest(struct sizes *sizes, struct size rest, int64_t divisor)
{
    int64_t common = divisor;
    for (int i = 0; i < rest.count; i++)
        common = common_divisor(common, llabs(rest.terms[i].factor));
    for (int i = 0; i < rest.count; i++)
        rest.terms[i].factor /= common;
    rest.constant /= common;
    divisor /= common;

    const struct size *inner = rest.count == 1 && rest.terms[0].factor == 1 ? rest.terms[0].size : NULL;
    int64_t first = inner && is_division(inner) ? inner->terms[1].size->constant : 0;
    if (first && times(first, divisor) <= INT32_MAX) /* (x / a + c) / b is (x + a * c) / (a * b) */
        return size_divide(sizes, size_offset(sizes, inner->terms[0].size, first * rest.constant), first * divisor);

    const struct size *part = pair_of(sizes, SIZE_QUOTIENT, from_sum(sizes, rest), size_constant(sizes, divisor));
    return part->least == part->most ? size_constant(sizes, part->most) : part;
}

const struct size *size_divide(struct sizes *sizes, const struct size *size, int64_t divisor)
{
    struct size sum = as_sum(size), whole = {SIZE_SUM, .constant = floored(sum.constant, divisor)}, rest = {SIZE_SUM};
    rest.constant = sum.constant - whole.constant * divisor;
    for (const struct size_term *term = sum.terms; term < sum.terms + sum.count; term++) {
        bool divides = term->factor % divisor == 0;
        add_term(sizes, divides ? &whole : &rest,
                 (struct size_term){term->factor / (divides ? divisor : 1), term->size});
    }
    return size_step(sizes, from_sum(sizes, whole), divide_rest(sizes, rest, divisor), 1);
}

const struct size *size_quotient(struct sizes *sizes, const struct size *size, const struct size *divisor)
{
    if (size_is_constant(divisor))
        return size_divide(sizes, size, MAX(divisor->constant, 1));
    const struct size *exact = exact_quotient(sizes, size, divisor);
    return exact ? exact : pair_of(sizes, SIZE_QUOTIENT, size, divisor);
}

bool size_is_at_most(struct sizes *sizes, const struct size *a, const struct size *b)
{
    if (a->most <= b->least || (a->count + b->count < MAX_SIZE_TERMS && size_step(sizes, a, b, -1)->most <= 0))
        return true;
    for (int i = 0; i < 2; i++)
        if ((a->kind == SIZE_LESSER && size_is_at_most(sizes, a->terms[i].size, b)) ||
            (b->kind == SIZE_GREATER && size_is_at_most(sizes, a, b->terms[i].size)))
            return true;
    return false;
}

static const struct size *extreme_of(struct sizes *sizes, enum size_kind kind, const struct size *a,
                                     const struct size *b)
{
    if (size_is_at_most(sizes, a, b))
        return kind == SIZE_LESSER ? a : b;
    if (size_is_at_most(sizes, b, a))
        return kind == SIZE_LESSER ? b : a;
    return pair_of(sizes, kind, a->id < b->id ? a : b, a->id < b->id ? b : a);
}

const struct size *size_lesser(struct sizes *sizes, const struct size *a, const struct size *b)
{
    return extreme_of(sizes, SIZE_LESSER, a, b);
}

const struct size *size_greater(struct sizes *sizes, const struct size *a, const struct size *b)
{
    return extreme_of(sizes, SIZE_GREATER, a, b);
}

const struct size *size_clamp(struct sizes *sizes, const struct size *size, int64_t least, int64_t most)
{
    return size_greater(sizes, size_lesser(sizes, size, size_constant(sizes, most)), size_constant(sizes, least));
}

bool size_contains(const struct size *size, const struct size *part)
{
    for (int i = 0; i < size->count; i++)
        if (size_contains(size->terms[i].size, part))
            return true;
    return size == part;
}

/* What stands for a size may contain it, as 2 * (n / 2) does. In there it stays. */
static const struct size *resolve_same(struct sizes *sizes, const struct size *size)
{
    const struct size *same = size->same;
    if (!same)
        return size;
    size_equate(size, NULL);
    const struct size *resolved = size_resolve(sizes, same);
    size_equate(size, same);
    return resolved;
}

static const struct size *resolve_pair(struct sizes *sizes, const struct size *size)
{
    const struct size *a = size_resolve(sizes, size->terms[0].size), *b = size_resolve(sizes, size->terms[1].size);
    if (size->kind == SIZE_PRODUCT || size->kind == SIZE_QUOTIENT)
        return (size->kind == SIZE_PRODUCT ? size_product : size_quotient)(sizes, a, b);
    return extreme_of(sizes, size->kind, a, b);
}

const struct size *size_resolve(struct sizes *sizes, const struct size *size)
{
    if (size->kind == SIZE_SLOT || size->same)
        return resolve_same(sizes, size);

    struct size sum = as_sum(size->kind == SIZE_SUM ? size : resolve_pair(sizes, size));
    const struct size *resolved = size_constant(sizes, sum.constant);
    for (const struct size_term *term = sum.terms; term < sum.terms + sum.count; term++) {
        const struct size *part = (size->kind == SIZE_SUM ? size_resolve : resolve_same)(sizes, term->size);
        resolved = size_step(sizes, resolved, part, term->factor);
    }
    return resolved;
}

void size_equate(const struct size *size, const struct size *same)
{
    ((struct size *)size)->same = same;
}

int64_t size_period(const struct size *size, const struct size *slot)
{
    int64_t period = 1;
    for (int i = 0; i < size->count; i++) {
        int64_t own = size_period(size->terms[i].size, slot);
        period = times(period / common_divisor(period, own), own);
    }
    return is_division(size) && size_contains(size, slot) ? times(period, size->terms[1].size->constant) : period;
}

void size_narrow(const struct size *size, int64_t most)
{
    ((struct size *)size)->most = MAX(MIN(size->most, most), size->least);
}

int64_t size_value(const struct size *size, const int64_t slots[])
{
    if (size->kind == SIZE_SLOT)
        return slots[size->constant];
    if (size->kind != SIZE_SUM)
        return combine(size->kind, size_value(size->terms[0].size, slots), size_value(size->terms[1].size, slots));

    int64_t sum = size->constant;
    for (int i = 0; i < size->count; i++)
        sum += times(size->terms[i].factor, size_value(size->terms[i].size, slots));
    return sum;
}

const char *size_text(struct arena *arena, const struct size *size)
{
    static const char *const forms[][3] = {[SIZE_PRODUCT] = {"", " * ", ""},
                                           [SIZE_QUOTIENT] = {"(", ") / (", ")"},
                                           [SIZE_LESSER] = {"min(", ", ", ")"},
                                           [SIZE_GREATER] = {"max(", ", ", ")"}};
    const char *const *form = forms[size->kind];
    if (size->kind == SIZE_SLOT)
        return size->name;
    if (size->kind != SIZE_SUM)
        return arena_printf(arena, "%s%s%s%s%s", form[0], size_text(arena, size->terms[0].size), form[1],
                            size_text(arena, size->terms[1].size), form[2]);
    struct text text = {.arena = arena};
    for (int i = 0; i < size->count + (size->constant || !size->count); i++) {
        long long factor = i < size->count ? size->terms[i].factor : size->constant;
        text_add(&text, "%s", factor < 0 ? (i ? " - " : "-") : i ? " + " : "");
        if (i == size->count || llabs(factor) != 1)
            text_add(&text, "%lld%s", llabs(factor), i < size->count ? " * " : "");
        text_add(&text, "%s", i < size->count ? size_text(arena, size->terms[i].size) : "");
    }
    return text_string(&text);
}
