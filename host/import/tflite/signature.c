/* A signature gives a name to a subgraph that a program may call. */

#include "host/import/tflite/subgraph.h"

#include "common/base/text.h"

#define USUAL_SIGNATURE "serving_default"

enum { SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY, SIGNATURE_TAG, SIGNATURE_SUBGRAPH };
enum { MOST_LISTED = 32 };

static const char *key_at(struct tflite *file, const struct flat_vector *signatures, int64_t index)
{
    struct flat_table signature = flat_table_at(signatures, index);
    return tflite_text(file, &signature, SIGNATURE_KEY);
}

static int64_t subgraph_at(struct tflite *file, const struct flat_vector *signatures, int64_t index)
{
    struct flat_table signature = flat_table_at(signatures, index);
    int64_t subgraph = flat_integer(&signature, SIGNATURE_SUBGRAPH, WORD, 0), count = file->model->subgraphs.count;
    GRAPH_REQUIRE(file->graph, subgraph >= 0 && subgraph < count,
                  "the file is damaged: a signature refers to subgraph %lld of %lld", (long long)subgraph,
                  (long long)count);
    return subgraph;
}

static const char *list_keys(struct tflite *file, const struct flat_vector *signatures)
{
    struct text keys = {.arena = file->graph->arena};
    for (int64_t i = 0; i < MIN(signatures->count, MOST_LISTED); i++)
        text_join(&keys, ", ", key_at(file, signatures, i));
    if (signatures->count > MOST_LISTED)
        text_join(&keys, ", ", "...");
    return text_string(&keys);
}

int64_t tflite_choose_subgraph(struct tflite *file, const struct flat_vector *signatures)
{
    const char *given = file->source->options->signature;
    for (int64_t i = 0; i < signatures->count; i++)
        if (text_equal(key_at(file, signatures, i), given ? given : USUAL_SIGNATURE))
            return subgraph_at(file, signatures, i);

    if (given && !signatures->count)
        graph_fail(file->graph, "--signature %s: the model has no signatures; leave the flag out", given);
    if (given)
        graph_fail(file->graph, "--signature %s: the model has no such signature; it has: %s", given,
                   list_keys(file, signatures));
    if (signatures->count > 1)
        graph_fail(file->graph,
                   "the model has several signatures, and none is " USUAL_SIGNATURE "; pick one with --signature: %s",
                   list_keys(file, signatures));
    return signatures->count ? subgraph_at(file, signatures, 0) : 0;
}
