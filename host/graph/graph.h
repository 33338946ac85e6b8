#pragma once

#include "common/base/arena.h"
#include "host/op/shape.h"
#include "host/op/size.h"
#include "host/task/task.h"

#include <setjmp.h>

/* A network as a list of nodes, in the order in which they run.
 *
 * A tensor is flat memory, and nodes read it through views. Transposing, slicing and broadcasting only change the
 * view, and a node lays out its result as its input lies. So once the first convolution has put channels last,
 * they stay last, whatever order the model's format speaks of. */

enum { MAX_NODES = 20000, MAX_PORTS = 4096 };

/* What a tensor's integers stand for: (level - zero_point) * scale. The scale is 0 if they are plain numbers. */
struct meaning {
    float scale;
    int zero_point;
};

struct tensor {
    int id;
    enum dtype dtype;
    int64_t count;
    struct shape shape; /* in which it is contiguous */
    bool is_pitched;    /* as constants are, it is laid out for its greatest sizes; see strides.h */
    struct sizes *graph_sizes;
    const struct size *const *sizes; /* NULL, or what each element is, as far as that is known */
    const void *data;                /* of a constant, at any alignment */
    struct node *producer;           /* NULL for constants and inputs */
    int readers;                     /* nodes and outputs; graph_prune counts them */
    unsigned sensitivity;            /* see precision/sensitivity.h */
    struct tensor_copy *copies;
    const struct zero_padding *padding; /* set if the tensor is another with a constant around it */
    struct origin *origin;              /* set if it is dequantized; see levels.h */
    struct meaning meaning;
    const struct tensor_list *members; /* set if an importer lets it stand for a sequence of tensors */
    /* Of a constant; see holes.h. */
    const struct view *folded_from;
    int folded_count;
    bool was_inspected; /* its values may have shaped the graph */
    /* Set if its producer writes it straight into a concatenation. It then has no memory of its own. */
    const struct tensor *whole;
    int64_t offset_in_whole; /* or in the cell that it shares */

    /* See flow/control.h. */
    struct scope *scope;   /* the loop or branch that makes it, or NULL */
    struct tensor *shares; /* the cell whose memory it is */
    bool is_state;
    bool may_grow; /* it is a state whose next value is being added */
};

static inline struct tensor *tensor_owner(struct tensor *tensor)
{
    return tensor->shares ? tensor->shares : tensor;
}

struct view {
    struct tensor *tensor; /* NULL for an operand that is absent */
    struct shape shape;
    int64_t offset, strides[MAX_RANK];
};

/* A contiguous tensor, seen as [outer][length][inner]. */
struct axis_split {
    int64_t outer, length, inner;
    const struct size *varying[AXIS_NUMBERS]; /* NULL for those that are fixed */
};

/* Once a graph is optimized, only the last three are left. */
enum node_kind {
    NODE_MAP,    /* inputs of one shape; the output is contiguous in that shape */
    NODE_CONCAT, /* copies each input to its place */
    NODE_REDUCE,
    NODE_GATHER,  /* inputs: data, indices[count][taps], and weights of the same shape if the taps are summed */
    NODE_POOL,    /* inputs: x channels last, and for a mean how many taps count in each output row and column */
    NODE_PRODUCT, /* inputs: x and w, however they lie. Its `task` has only sizes, until precision/ makes it one */
    NODE_RUNNING, /* each result of a reduction so far. The input is contiguous */
    NODE_RANKING, /* the i32 positions of the `count` greatest along an axis, the first of equals first; or of the least
                   */
    NODE_STORE,   /* copies its input to its place in a cell */
    NODE_SCATTER, /* inputs: rows[count][inner], and the i32 indices[count] of those rows in a cell. Others are skipped
                   */
    NODE_ROUTINE, /* a task that no rewrite looks into. Inputs: its x, x1 and so on, contiguous */
    NODE_TASK,    /* inputs: by enum operand, as the task says that they lie */
    NODE_USER,    /* inputs: what a user's kernel reads, contiguous. Its outputs lie in one tensor; see argument_room */
    NODE_CONTROL, /* runs no kernel */
};

struct control {
    enum control_kind {
        CONTROL_CELL,
        CONTROL_ALIAS,   /* its output is its input's memory, in another shape */
        CONTROL_JOIN,    /* its inputs have been written into its output */
        CONTROL_SIZES,   /* its output holds its tensor's `sizes` */
        CONTROL_MEASURE, /* slot = its input, between the bounds */
        CONTROL_SET,     /* slot = value */
        CONTROL_CHECK,   /* the run fails with this number if value < 0 */
        CONTROL_BEGIN,   /* slot counts up to value, while its input, if it has one, is true */
        CONTROL_END,
    } kind;
    const struct size *slot, *value;
    int64_t least, most;
    int number;
};

struct node {
    enum node_kind kind;
    const char *name, *label; /* the model's name for it, and for its operator */
    struct view *inputs;
    int input_count;
    struct tensor *output;
    /* Of a reduction, gather or pool, or NULL: what is done to each element of the first input as it is read, and to
     * each result as it is written. */
    const struct formula *prologue, *epilogue;
    const struct size *shift;     /* NULL, or how many elements further on it writes into its cell */
    const struct control *branch; /* NULL, or the beginning of a branch that holds only this node */
    bool is_untuned;              /* of a task that is too small for a trial, or that none could check */
    bool may_halve;               /* of a product of floats: see precision/halves.h */
    union {
        struct {
            struct formula *formula;
            struct activation activation;  /* if that is all that the formula does */
            const struct level_grid *grid; /* likewise, if it quantizes its first input */
        } map;
        const struct view *places; /* of a concatenation, and the one of a store */
        struct {
            struct axis_split split;
            enum reduction how;
            int64_t count; /* of a ranking */
        } reduce;          /* and the two kinds that are like it */
        struct {
            struct axis_split split;
            int64_t count, taps;
            int axis;   /* of the data */
            bool skips; /* as in struct gather */
            const struct size *varying_count;
        } gather;
        struct control control;
        struct task task; /* of a product, a pool, a scatter and a routine too */
        struct {
            const struct user_kernel *kernel;
            const union scalar *values; /* by argument */
        } user;
    };
};

/* An input or output: a whole tensor, contiguous in the model's own shape. */
struct port {
    const char *name;
    struct view view;
    const struct size *slots[MAX_RANK]; /* of an output: where a run leaves each size that varies */
};

typedef LIST(struct port) port_list;
typedef LIST(struct bytes) range_list;

enum precision {
    PRECISION_USUAL,
    PRECISION_EXACT, /* every product is a direct sum */
    PRECISION_HALF,  /* float layers may use 16 bits */
};

struct check {
    const struct size *room; /* which must not be below 0 */
    const char *reason;
    bool comes_first; /* before any node */
};

/* A model's own note, such as the names of its classes. */
struct metadata_entry {
    const char *key, *text;
};

struct graph {
    struct arena *arena;
    enum precision precision;
    const struct recipe *recipe;           /* or NULL; see precision/recipe.h */
    const struct graph *with_half_tensors; /* or NULL; see precision/half_tensors.h */
    LIST(struct node *) nodes;
    LIST(const struct tensor *) constants; /* each after those that it was folded from */
    range_list holes;                      /* see holes.h */
    port_list inputs, outputs, states;
    struct sizes *sizes;
    LIST(const struct size *) named_sizes; /* the slots that --shape has given bounds */
    LIST(struct check) checks;
    LIST(struct metadata_entry) metadata;
    size_t metadata_bytes;
    const struct size *random_key[2];  /* NULL, or neighbouring slots that the library sets anew for each run */
    int draws;                         /* how many tensors of random numbers there are */
    struct scope *scope;               /* the innermost that is open */
    struct visit *visit;               /* set during graph_visit() */
    const int64_t *usual_slots;        /* NULL until rewrite/usual_sizes.c needs them */
    const struct size *branch_counter; /* likewise: the slot that all nodes' own branches share */

    int tensor_count, nodes_added;
    int64_t source_bytes;     /* of the model's files */
    int64_t constant_budget;  /* elements that folding may still make, so that a small file cannot take long */
    bool has_fourier_table;   /* the first of which raises that budget */
    const char *name, *label; /* for the nodes that are added next */
    struct error *err;
    jmp_buf *on_failure;
};

/* Counts through the inputs, and on through the outputs. */
static inline const struct port *graph_port(const struct graph *graph, int index)
{
    return index < graph->inputs.count ? &graph->inputs.items[index]
                                       : &graph->outputs.items[index - graph->inputs.count];
}

/* Graphs are built by expressions that nest, so a failure unwinds to graph_try() in place of being returned.
 * All their memory is the graph's arena, so nothing leaks. */
MUST_USE bool graph_try(struct graph *, void (*build)(struct graph *, void *context), void *context, struct error *);
PRINTF_LIKE(2, 3) _Noreturn void graph_fail(struct graph *, const char *format, ...);
#define GRAPH_REQUIRE(graph, condition, ...) ((condition) ? (void)0 : graph_fail(graph, __VA_ARGS__))
/* For what hone lacks, or a limit of its own. In a branch, any other failure only rules out the runs that take it. */
PRINTF_LIKE(2, 3) _Noreturn void graph_unsupported(struct graph *, const char *format, ...);
#define GRAPH_REQUIRE_SUPPORTED(graph, condition, ...) ((condition) ? (void)0 : graph_unsupported(graph, __VA_ARGS__))
/* Fails again with the text of a failure that was caught, and as what it was. */
_Noreturn void graph_fail_as(struct graph *, bool is_unsupported, const char *text);

/* `source_bytes` is the size of the model's files. */
struct graph *graph_create(struct arena *, int64_t source_bytes);
struct view graph_add_input(struct graph *, const char *name, enum dtype, const struct shape *);
void graph_add_output(struct graph *, const char *name, struct view);
/* That nothing makes yet. */
struct view graph_new_tensor(struct graph *, enum dtype, const struct shape *);
/* Borrows `data`. */
struct view graph_constant(struct graph *, enum dtype, const struct shape *, const void *data);
/* Zeroed room for a constant's elements, charged to the budget. */
void *graph_allocate(struct graph *, enum dtype, int64_t count);
struct view graph_scalar(struct graph *, enum dtype, double value);
/* Appends a copy of the node, or computes it at once if its inputs are constants. Returns its output. */
struct view graph_add_node(struct graph *, const struct node *, enum dtype, const struct shape *);

static inline bool node_is_control(const struct node *node, enum control_kind kind)
{
    return node->kind == NODE_CONTROL && node->control.kind == kind;
}

static inline enum accuracy node_accuracy(const struct node *node)
{
    return node->kind == NODE_TASK ? node->task.accuracy : ACCURACY_USUAL;
}

static inline bool node_is_expression(const struct node *node)
{
    return node && node->kind == NODE_TASK && node->task.kind == &expression_kind;
}

/* Whether it is a task with weights. */
static inline bool node_is_product(const struct node *node)
{
    return node->kind == NODE_TASK && !node->task.kind->lacks_weights;
}

static inline bool node_is_tunable(const struct node *node)
{
    return node->kind == NODE_USER || (node->kind == NODE_TASK && !node->is_untuned);
}

/* Whether the node only moves its one input's elements. */
bool node_is_copy(const struct node *);
/* The same, once it is a task. */
bool node_is_copying_task(const struct node *);
/* Whether the map is one operation on its two inputs, in their order. */
bool map_is_binary(const struct node *map, enum op *op);

/* A network of that one layer, with each operand as an input. NULL on failure. */
struct graph *graph_of_task(struct arena *, const struct task *, struct error *);
