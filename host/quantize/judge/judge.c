#include "host/quantize/judge/judge.h"

#include "host/quantize/judge/answers.h"
#include "host/quantize/judge/parts.h"

#include <math.h>
#include <string.h>

/* Classes lie along the last axis, or in an image of scores along the second. */
enum { CLASS_AXES = 2 };

struct standard {
    const struct end *end;
    struct cells cells;
    struct kept_rows kept[CLASS_AXES];
    int kept_count;

    struct parts parts;
    bool has_answers;
    struct class_scores scores;
};

struct judge {
    struct arena *arena;
    struct standard *standards; /* by end */
    int count;
};

struct end_tally {
    double squares[MAX_PARTS], counts[MAX_PARTS];
    double right_squares[MAX_PARTS];
    struct answer_tally answers;
    bool has_other_shape;
};

struct tally_of_errors {
    const struct judge *judge;
    struct end_tally *ends;
};

static const struct shape *shape_of_end(const struct subject *subject, const struct end *end)
{
    if (end->value)
        return &((const struct view *)table_find(&subject->values, end->value, strlen(end->value)))->shape;
    const struct port *port = subject->graph->outputs.items;
    while (port->name != end->output)
        port++;
    return &port->view.shape;
}

static void keep_rows(struct arena *arena, struct standard *standard, const struct shape *shape, int axis, int samples)
{
    if (!shape->varying[axis] && shape->sizes[axis] > 1)
        standard->kept[standard->kept_count++] = kept_rows_create(arena, shape, axis, samples);
}

struct judge *judge_create(const struct subject *subject, int samples)
{
    struct arena *arena = subject->arena;
    struct judge judge = {arena, ARENA_ARRAY(arena, struct standard, subject->ends.count), subject->ends.count};
    for (int i = 0; i < judge.count; i++) {
        struct standard *standard = &judge.standards[i];
        const struct shape *shape = shape_of_end(subject, &subject->ends.items[i]);
        standard->end = &subject->ends.items[i];
        standard->cells = cells_create(arena, shape);
        if (shape->rank)
            keep_rows(arena, standard, shape, shape->rank - 1, samples);
        if (shape->rank > 3)
            keep_rows(arena, standard, shape, 1, samples);
    }
    return arena_copy(arena, &judge, sizeof judge);
}

void judge_learn(struct judge *judge, const struct npy results[])
{
    for (int i = 0; i < judge->count; i++) {
        struct standard *standard = &judge->standards[i];
        cells_observe(&standard->cells, &results[i]);
        for (int k = 0; k < standard->kept_count; k++)
            kept_rows_observe(&standard->kept[k], &results[i]);
    }
}

void judge_settle(struct judge *judge)
{
    for (struct standard *standard = judge->standards; standard < judge->standards + judge->count; standard++) {
        for (int k = standard->kept_count - 1; k >= 0 && !standard->has_answers; k--)
            standard->has_answers = find_class_scores(&standard->kept[k], standard->end->value, &standard->scores);
        bool is_one_whole = standard->has_answers && standard->scores.are_probabilities;
        standard->parts = find_parts(judge->arena, &standard->cells, !is_one_whole);
        standard->has_answers &= standard->parts.count == 1;
    }
}

struct tally_of_errors *tally_create(struct arena *arena, const struct judge *judge)
{
    struct tally_of_errors tally = {judge, ARENA_ARRAY(arena, struct end_tally, judge->count)};
    return arena_copy(arena, &tally, sizeof tally);
}

static void compare_elements(const struct standard *standard, const struct npy *wanted, const struct npy *got,
                             struct end_tally *tally)
{
    int64_t position[MAX_RANK] = {0}, cell = 0, count = shape_elements(&wanted->shape);
    for (int64_t i = 0; i < count; i++, cell = next_cell(&standard->cells, &wanted->shape, position, cell)) {
        double right = dtype_load(wanted->dtype, wanted->data, i).real, own = dtype_load(got->dtype, got->data, i).real;
        if (!isfinite(right))
            continue;
        int part = standard->parts.of_cell[cell];
        tally->squares[part] += (own - right) * (own - right);
        tally->right_squares[part] += right * right;
        tally->counts[part]++;
    }
}

void tally_compare(struct tally_of_errors *tally, const struct npy wanted[], const struct npy got[])
{
    for (int i = 0; i < tally->judge->count; i++) {
        const struct standard *standard = &tally->judge->standards[i];
        if (!shape_equal(&wanted[i].shape, &got[i].shape)) {
            tally->ends[i].has_other_shape = true;
            continue;
        }
        compare_elements(standard, &wanted[i], &got[i], &tally->ends[i]);
        if (standard->has_answers)
            tally_answers(&standard->scores, &wanted[i], &got[i], &tally->ends[i].answers);
    }
}

static double root_of_ratio(double squares, double whole)
{
    double error = squares == 0 ? 0 : sqrt(squares / whole);
    return isnan(error) ? INFINITY : error;
}

static struct finding finding_of(const struct standard *standard, const struct end_tally *tally, int part)
{
    const struct part *own = &standard->parts.items[part];
    /* A few samples with huge results would give a spread beside which no error of the others shows. */
    double whole = tally->counts[part] * own->spread;
    whole = tally->right_squares[part] > 0 ? fmin(whole, tally->right_squares[part]) : whole;
    struct finding finding = {.end = standard->end,
                              .part = own->label,
                              .error = root_of_ratio(tally->squares[part], whole),
                              .answers = tally->answers.answers,
                              .changed = tally->answers.changed};
    double leads = (double)tally->answers.answers * pow(standard->scores.usual_lead, 2);
    finding.error = fmax(finding.error, root_of_ratio(tally->answers.squares, leads));
    finding.error = tally->has_other_shape ? INFINITY : finding.error;
    return finding;
}

struct findings tally_findings(struct arena *arena, const struct tally_of_errors *tally)
{
    struct findings findings = {0};
    for (int i = 0; i < tally->judge->count; i++) {
        const struct standard *standard = &tally->judge->standards[i];
        for (int part = 0; part < standard->parts.count; part++) {
            struct finding finding = finding_of(standard, &tally->ends[i], part);
            findings.error = fmax(findings.error, finding.error);
            LIST_PUSH(arena, findings.list, finding);
        }
    }
    return findings;
}
