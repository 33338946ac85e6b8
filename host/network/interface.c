#include "host/network/interface.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/random.h"
#include "host/graph/flow/control.h"
#include "host/graph/print.h"
#include "host/graph/view.h"
#include "host/record/record.h"

_Static_assert((int)MAX_PORT_RANK == (int)MAX_RANK, "a port may have any shape");

int64_t *network_first_slots(struct arena *arena, const struct graph *graph)
{
    int64_t *slots = ARENA_ARRAY(arena, int64_t, graph->sizes->slots.count);
    for (int i = FIRST_FREE_SLOT; i < graph->sizes->slots.count; i++)
        slots[i] = graph->sizes->slots.items[i]->is_kept ? 0 : graph->sizes->slots.items[i]->most;
    for (int i = 0; i < 2 && graph->random_key[i]; i++) /* as a new context's first run has it */
        slots[graph->random_key[i]->constant] = 0;
    return slots;
}

static bool can_check(const struct graph *graph, const struct size *size, enum state_length state)
{
    for (int i = 0; state == STATE_UNKNOWN && i < graph->named_sizes.count; i++)
        if (graph->named_sizes.items[i]->is_kept && size_contains(size, graph->named_sizes.items[i]))
            return false;
    return true;
}

static bool check_file(struct arena *arena, const struct graph *graph, const struct shape_hint *file,
                       const int64_t slots[], enum state_length state, struct error *err)
{
    for (int axis = 0; axis < file->shape.rank; axis++) {
        const struct size *size = graph->inputs.items[file->input].view.shape.varying[axis];
        int64_t given = file->shape.sizes[axis];
        if (size && (given < size->least || given > size->most))
            return error_input(err, "%s has the shape %s, but %s is from %lld to %lld", file->source,
                               shape_label(&file->shape).text, size_text(arena, size), (long long)size->least,
                               (long long)size->most);
        if (size && can_check(graph, size, state) && given != size_value(size, slots))
            return error_input(err, "%s has the shape %s, but %s is %lld in this run", file->source,
                               shape_label(&file->shape).text, size_text(arena, size),
                               (long long)size_value(size, slots));
    }
    return true;
}

int64_t *network_slots_of_files(struct arena *arena, const struct graph *graph, const struct shape_hint files[],
                                int count, enum state_length state, struct error *err)
{
    int64_t *slots = network_first_slots(arena, graph);
    for (int i = count - 1; i >= 0; i--) {
        for (int axis = 0; axis < files[i].shape.rank; axis++) {
            const struct size *size = graph->inputs.items[files[i].input].view.shape.varying[axis];
            if (size && size->kind == SIZE_SLOT && !size->is_kept)
                slots[size->constant] = files[i].shape.sizes[axis];
        }
    }

    for (int i = 0; i < count; i++)
        if (!check_file(arena, graph, &files[i], slots, state, err))
            return NULL;
    return slots;
}

const int64_t *port_offsets(struct arena *arena, const struct graph *graph, const port_list *ports)
{
    int64_t *offsets = ARENA_ARRAY(arena, int64_t, ports->count + 1);
    offsets[0] = ports == &graph->inputs ? graph->sizes->slots.count * (int64_t)sizeof(int64_t) : 0;
    for (int i = 0; i < ports->count; i++) {
        offsets[i] = round_up(offsets[i], REGION_ALIGNMENT);
        offsets[i + 1] = offsets[i] + view_bytes(&ports->items[i].view);
    }
    return offsets;
}

static struct port_facts facts_of(const struct port *port)
{
    const struct shape *shape = &port->view.shape;
    struct port_facts facts = {shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        facts.sizes[axis] = (int32_t)shape->sizes[axis];
        facts.slots[axis] = port->slots[axis] ? (int32_t)port->slots[axis]->constant : 0;
        facts.is_empty |= !shape->sizes[axis];
    }
    return facts;
}

/* An input's size is a sum of multiples of the named ones, which lets a caller check a tensor against those. */
static json_t *describe_sum(const struct size *size)
{
    if (!size)
        return json_null();
    json_t *terms = json_array();
    if (size->kind == SIZE_SLOT)
        json_array_append_new(terms, json_pack("[i o]", 1, json_text(size->name)));
    for (const struct size_term *term = size->terms; term < size->terms + size->count; term++)
        json_array_append_new(terms, json_pack("[I o]", (json_int_t)term->factor, json_text(term->size->name)));
    return json_pack("{sI so}", "constant", (json_int_t)(size->kind == SIZE_SUM ? size->constant : 0), "terms", terms);
}

/* Whether the inputs' shapes settle it. */
static bool follows_inputs(const struct graph *graph, const struct shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++) {
        const struct size *size = shape->varying[axis];
        if (size && size->from_data)
            return false;
        for (int i = 0; size && i < graph->named_sizes.count; i++)
            if (graph->named_sizes.items[i]->is_kept && size_contains(size, graph->named_sizes.items[i]))
                return false;
    }
    return true;
}

static json_t *describe_ports(struct arena *arena, const struct graph *graph, const port_list *ports)
{
    bool are_inputs = ports == &graph->inputs;
    json_t *list = json_array();
    for (const struct port *port = ports->items; port < ports->items + ports->count; port++) {
        const struct shape *own = &port->view.shape;
        const struct meaning *meaning = &port->view.tensor->meaning;
        json_t *shape = json_array(), *varying = json_array(), *sums = json_array();
        for (int axis = 0; axis < own->rank; axis++) {
            json_array_append_new(shape, json_integer(own->sizes[axis]));
            json_array_append_new(sums, describe_sum(are_inputs ? own->varying[axis] : NULL));
            json_array_append_new(varying,
                                  own->varying[axis] ? json_text(size_text(arena, own->varying[axis])) : json_null());
        }
        json_t *quantization = meaning->scale > 0 ? json_pack("{sf si}", "scale", (double)meaning->scale, "zero_point",
                                                              meaning->zero_point)
                                                  : json_null();
        json_array_append_new(list, json_pack("{so ss so so so}", "name", json_text(port->name), "type",
                                              dtype_names[view_dtype(&port->view)], "shape", shape, "varying", varying,
                                              "quantization", quantization));
        if (are_inputs)
            json_object_set(json_array_get(list, port - ports->items), "sums", sums);
        if (ports == &graph->outputs)
            json_object_set_new(json_array_get(list, port - ports->items), "follows_inputs",
                                json_boolean(follows_inputs(graph, own)));
        json_decref(sums);
    }
    return list;
}

static void add_description(struct text *text, const struct network *network)
{
    const struct graph *graph = network->graph;
    json_t *sizes = json_array();
    for (int i = 0; i < graph->named_sizes.count; i++) {
        const struct size *size = graph->named_sizes.items[i];
        json_array_append_new(sizes, json_pack("{so sI sI sb}", "name", json_text(size->name), "least",
                                               (json_int_t)size->least, "greatest", (json_int_t)size->most, "kept",
                                               size->is_kept));
    }

    json_t *checks = json_array();
    for (int i = 0; i < network->checks.count; i++)
        json_array_append_new(checks, json_text(network->checks.items[i]));

    json_t *metadata = json_object();
    for (int i = 0; i < graph->metadata.count; i++) {
        json_t *key = json_text(graph->metadata.items[i].key);
        json_object_set_new(metadata, json_string_value(key), json_text(graph->metadata.items[i].text));
        json_decref(key);
    }

    json_t *all = json_pack("{so si so so so so so so}", "target", json_text(network->target.name), "threads",
                            (int)network->facts.threads, "inputs", describe_ports(text->arena, graph, &graph->inputs),
                            "outputs", describe_ports(text->arena, graph, &graph->outputs), "states",
                            describe_ports(text->arena, graph, &graph->states), "sizes", sizes, "checks", checks,
                            "metadata", metadata);
    char *dumped = json_dumps(all, 0);
    text_add(text, "%s", dumped);
    free(dumped);
    json_decref(all);
}

static struct bytes bytes_of_array(const void *items, int count, size_t size)
{
    return (struct bytes){items, (size_t)MAX(count, 1) * size};
}

static struct bytes table_of_states(struct arena *arena, const struct network *network)
{
    const port_list *states = &network->graph->states;
    struct state_facts *table = ARENA_ARRAY(arena, struct state_facts, states->count + 1);
    for (int i = 0; i < states->count; i++) {
        const struct view *state = &states->items[i].view;
        const struct shape *shape = &state->shape;
        int grows = kept_axis(shape), width = dtype_size(view_dtype(state));
        table[i] = (struct state_facts){
            .offset = (uint64_t)network->state_offsets[i],
            .rows = (uint32_t)shape_product(shape, 0, MAX(grows, 0)),
            .row_bytes = (uint32_t)(shape_product(shape, MAX(grows, 0), shape->rank) * width),
            .entry_bytes = (uint32_t)(shape_product(shape, grows + 1, shape->rank) * width),
            .slot = grows < 0 ? 0 : (uint32_t)shape->varying[grows]->constant,
        };
    }
    return bytes_of_array(table, states->count, sizeof *table);
}

static struct bytes table_of_facts(struct arena *arena, const struct network *network, const char *description)
{
    const struct graph *graph = network->graph;
    struct network_facts *facts = arena_copy(arena, &network->facts, sizeof *facts);
    struct text printed = {.arena = arena};
    graph_print(&printed, graph);
    facts->identity = hash_mix(hash_text(description)) ^ hash_text(text_string(&printed));
    facts->identity += graph->states.count ? weights_hash(&network->weights) : 0;
    facts->state_count = (uint32_t)graph->states.count;
    facts->key_slot = graph->random_key[0] ? (uint32_t)graph->random_key[0]->constant : 0;
    return bytes_of_array(facts, 1, sizeof *facts);
}

struct library_tables network_tables(struct arena *arena, const struct network *network)
{
    const struct graph *graph = network->graph;
    int port_count = graph->inputs.count + graph->outputs.count;
    struct port_facts *ports = ARENA_ARRAY(arena, struct port_facts, port_count + 1);
    for (int i = 0; i < port_count; i++)
        ports[i] = facts_of(graph_port(graph, i));

    struct text text = {.arena = arena};
    struct size_facts *sizes = ARENA_ARRAY(arena, struct size_facts, graph->named_sizes.count + 1);
    add_description(&text, network);
    for (int i = 0; i < graph->named_sizes.count; i++) {
        const struct size *size = graph->named_sizes.items[i];
        sizes[i] = (struct size_facts){(int32_t)text.length + 1, (int32_t)size->constant, (int32_t)size->least,
                                       (int32_t)size->most, size->is_kept};
        text_add(&text, "%c%s", 0, size->name);
    }
    return (struct library_tables){
        .facts = table_of_facts(arena, network, text.data),
        .ports = bytes_of_array(ports, port_count, sizeof *ports),
        .sizes = bytes_of_array(sizes, graph->named_sizes.count, sizeof *sizes),
        .states = table_of_states(arena, network),
        .first_slots = bytes_of_array(network_first_slots(arena, graph), graph->sizes->slots.count, sizeof(int64_t)),
        .text = bytes_of_array(text.data, (int)text.length + 1, 1),
    };
}
