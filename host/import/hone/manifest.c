#include "host/import/hone/manifest.h"

#include "common/runtime/pool.h"
#include "host/graph/holes.h"

#include <string.h>

static json_t *names_to_json(const string_list *names)
{
    json_t *list = json_array();
    for (int i = 0; i < names->count; i++)
        json_array_append_new(list, name_to_json(names->items[i]));
    return list;
}

static json_t *write_part(struct container_writer *writer, const struct model_part *part, const range_list *holes)
{
    const uint8_t *start = part->content.data, *next = start;
    json_t *gaps = json_array();
    range_list kept = {0};
    for (int i = 0; i < holes->count; i++) {
        struct bytes hole = holes->items[i];
        if (!ranges_overlap(hole, part->content))
            continue;
        LIST_PUSH(writer->arena, kept, (struct bytes){next, (size_t)(hole.data - next)});
        json_array_append_new(
            gaps, json_pack("{sI sI}", "offset", (json_int_t)(hole.data - start), "size", (json_int_t)hole.size));
        next = hole.data + hole.size;
    }
    LIST_PUSH(writer->arena, kept, (struct bytes){next, (size_t)(start + part->content.size - next)});
    return json_pack("{so sI so so}", "name", name_to_json(part->name), "size", (json_int_t)part->content.size, "holes",
                     gaps, "bytes", container_add_pieces(writer, kept.items, kept.count));
}

static void write_options(const struct stored_model *stored, json_t *manifest)
{
    json_object_set_new(manifest, "shapes", names_to_json(&stored->shapes));
    json_object_set_new(manifest, "states", names_to_json(&stored->states));
    json_object_set_new(manifest, "from", names_to_json(&stored->from));
    json_object_set_new(manifest, "to", names_to_json(&stored->to));
    if (stored->bounds.count)
        json_object_set_new(manifest, "bounds", names_to_json(&stored->bounds));
    if (stored->last.count)
        json_object_set_new(manifest, "last", names_to_json(&stored->last));
    if (stored->signature)
        json_object_set_new(manifest, "signature", name_to_json(stored->signature));

    json_object_set_new(manifest, "target", name_to_json(stored->machine.target));
    if (stored->machine.profile)
        json_object_set_new(manifest, "profile", name_to_json(stored->machine.profile));
    json_object_set_new(manifest, "threads", json_integer(stored->machine.threads));
}

bool stored_model_write(const struct stored_model *stored, int fd)
{
    struct arena scratch = {0};
    struct container_writer writer = {.arena = &scratch};
    json_t *manifest = json_object(), *external = json_array();
    write_options(stored, manifest);
    json_object_set_new(manifest, "model", write_part(&writer, &stored->model, &stored->holes));
    for (int i = 0; i < stored->external.count; i++)
        json_array_append_new(external, write_part(&writer, &stored->external.items[i], &stored->holes));
    json_object_set_new(manifest, "external", external);
    recipe_write(&writer, &stored->recipe, manifest);
    json_object_set_new(manifest, "summary", json_loads(stored->summary, 0, NULL));

    bool ok = container_write(&writer, manifest, fd);
    json_decref(manifest);
    arena_free(&scratch);
    return ok;
}

struct span {
    int64_t offset, size;
};

struct part_reader {
    struct container *container;
    int64_t allowance; /* for the holes that are yet to come */
    range_list *holes;
};

static bool read_spans(struct part_reader *reader, const json_t *list, int64_t part_size, struct span out[])
{
    struct container *container = reader->container;
    int64_t end = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *hole = json_array_get(list, i);
        if (!read_integer(container, hole, "offset", end, part_size, &out[i].offset) ||
            !read_integer(container, hole, "size", 1, part_size - out[i].offset, &out[i].size))
            return error_wrap(container->err, "a hole");
        end = out[i].offset + out[i].size;
        reader->allowance -= out[i].size;
    }
    return reader->allowance >= 0 || error_input(container->err, "it leaves out more weights than its layers have");
}

/* The holes are never written, so a large one takes no memory. */
static bool read_content(struct part_reader *reader, const json_t *object, struct bytes *out)
{
    struct container *container = reader->container;
    const json_t *list;
    int64_t size;
    if (!read_integer(container, object, "size", 0, MAX_MODEL_SIZE, &size) ||
        !read_list(container, object, "holes", (size_t)(MAX_HOLES - reader->holes->count), &list))
        return false;
    int count = (int)json_array_size(list);
    struct span *spans = ARENA_ARRAY(container->arena, struct span, count + 1);
    if (!read_spans(reader, list, size, spans))
        return false;

    int64_t kept_size = size;
    for (int i = 0; i < count; i++)
        kept_size -= spans[i].size;
    const uint8_t *kept = read_section(container, object, "bytes", kept_size);
    if (!kept)
        return false;

    uint8_t *content = ARENA_ARRAY(container->arena, uint8_t, size + 1);
    spans[count].offset = size;
    for (int64_t i = 0, at = 0; i <= count; at = spans[i].offset + spans[i].size, i++) {
        memcpy(content + at, kept, (size_t)(spans[i].offset - at));
        kept += spans[i].offset - at;
    }
    for (int i = 0; i < count; i++)
        LIST_PUSH(container->arena, *reader->holes, (struct bytes){content + spans[i].offset, (size_t)spans[i].size});
    *out = (struct bytes){content, (size_t)size};
    return true;
}

static bool read_part(struct part_reader *reader, const json_t *object, struct model_part *out)
{
    struct error *err = reader->container->err;
    if (!read_name(reader->container, object, "name", &out->name))
        return error_wrap(err, "a file of its model");
    return read_content(reader, object, &out->content) || error_wrap(err, "its copy of '%.100s'", out->name);
}

static bool read_parts(struct container *container, const json_t *manifest, struct stored_model *out)
{
    struct part_reader reader = {container, recipe_hole_allowance(&out->recipe), &out->holes};
    const json_t *external;
    if (!read_part(&reader, json_object_get(manifest, "model"), &out->model) ||
        !read_list(container, manifest, "external", MAX_NODES, &external))
        return false;
    for (size_t i = 0; i < json_array_size(external); i++) {
        struct model_part part;
        if (!read_part(&reader, json_array_get(external, i), &part))
            return false;
        LIST_PUSH(container->arena, out->external, part);
    }
    return true;
}

static bool read_optional_name(struct container *container, const json_t *object, const char *key, const char **out)
{
    return !json_object_get(object, key) || read_name(container, object, key, out);
}

static bool read_options(struct container *container, const json_t *manifest, struct stored_model *out)
{
    int64_t threads = 0;
    bool ok = read_names(container, manifest, "shapes", &out->shapes) &&
              read_names(container, manifest, "states", &out->states) &&
              read_names(container, manifest, "from", &out->from) && read_names(container, manifest, "to", &out->to) &&
              (!json_object_get(manifest, "bounds") || read_names(container, manifest, "bounds", &out->bounds)) &&
              (!json_object_get(manifest, "last") || read_names(container, manifest, "last", &out->last)) &&
              read_optional_name(container, manifest, "signature", &out->signature) &&
              read_name(container, manifest, "target", &out->machine.target) &&
              read_optional_name(container, manifest, "profile", &out->machine.profile) &&
              read_integer(container, manifest, "threads", 1, POOL_MAX_THREADS, &threads);
    out->machine.threads = (int)threads;
    return ok;
}

const char *summary_to_text(struct arena *arena, const json_t *summary)
{
    size_t size = json_is_object(summary) ? json_dumpb(summary, NULL, 0, JSON_COMPACT) : 0;
    if (!size)
        return "{}";
    char *text = ARENA_ARRAY(arena, char, size + 1);
    json_dumpb(summary, text, size, JSON_COMPACT);
    return text;
}

bool stored_model_read(struct arena *arena, struct bytes file, struct stored_model *out, struct error *err)
{
    struct container container;
    json_t *manifest = container_open(arena, file, &container, err);
    if (!manifest)
        return false;

    *out = (struct stored_model){.summary = summary_to_text(arena, json_object_get(manifest, "summary"))};
    bool ok = read_options(&container, manifest, out) && recipe_read(&container, manifest, &out->recipe) &&
              read_parts(&container, manifest, out);
    json_decref(manifest);
    return ok || (!err->is_unsupported && error_wrap(err, "the file is damaged"));
}
