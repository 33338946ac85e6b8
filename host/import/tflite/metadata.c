/* A TFLite model's own text: its named buffers, and the files of a ZIP archive that may follow it, such as labels. */

#include "host/import/tflite/subgraph.h"

#include "common/base/text.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

enum { ENTRY_NAME, ENTRY_BUFFER, BUFFER_DATA = 0, MOST_ENTRIES = 64, LARGEST_FILE = 4 << 20 };

/* Ultralytics keeps here what it gives an ONNX model as entries. False unless it is an object. */
static bool add_json_members(struct graph *graph, struct bytes content)
{
    json_t *object = json_loadb((const char *)content.data, content.size, 0, NULL), *value;
    bool is_object = json_is_object(object);
    const char *key;
    json_object_foreach (object, key, value) {
        char *spelled = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        if (spelled || json_is_string(value))
            add_metadata(graph, bytes_of(key), bytes_of(spelled ? spelled : json_string_value(value)));
        free(spelled);
    }
    json_decref(object);
    return is_object;
}

static void add_file(struct graph *graph, zip_t *archive, zip_uint64_t index)
{
    zip_stat_t info;
    if (zip_stat_index(archive, index, 0, &info) != 0 || info.size > LARGEST_FILE)
        return;
    zip_file_t *file = zip_fopen_index(archive, index, 0);
    if (!file)
        return;

    struct arena scratch = {0};
    uint8_t *data = ARENA_ARRAY(&scratch, uint8_t, info.size + 1);
    struct bytes content = {data, info.size};
    bool is_whole = zip_fread(file, data, info.size + 1) == (zip_int64_t)info.size;
    if (is_whole && !(text_equal(info.name, "metadata.json") && add_json_members(graph, content)))
        add_metadata(graph, bytes_of(info.name), content);
    arena_free(&scratch);
    zip_fclose(file);
}

/* An archive that does not open is no fault of the network's. */
static void add_archive(struct graph *graph, struct bytes model)
{
    enum { END_RECORD_SIZE = 22 };
    static const char end_mark[] = "PK\5\6";
    if (model.size < END_RECORD_SIZE ||
        memcmp(model.data + model.size - END_RECORD_SIZE, end_mark, strlen(end_mark)) != 0)
        return;

    zip_source_t *source = zip_source_buffer_create(model.data, model.size, 0, NULL);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, NULL) : NULL;
    if (!archive) {
        zip_source_free(source);
        return;
    }
    for (zip_int64_t i = 0; i < MIN(zip_get_num_entries(archive, 0), MOST_ENTRIES); i++)
        add_file(graph, archive, (zip_uint64_t)i);
    zip_discard(archive);
}

void tflite_add_metadata(struct tflite *file, const struct flat_vector *entries)
{
    const struct flat_vector *buffers = &file->model->buffers;
    for (int64_t i = 0; i < MIN(entries->count, MOST_ENTRIES); i++) {
        struct flat_table entry = flat_table_at(entries, i);
        int64_t number = flat_integer(&entry, ENTRY_BUFFER, WORD, 0);
        if (number <= 0 || number >= buffers->count)
            continue;
        struct flat_table buffer = flat_table_at(buffers, number);
        struct flat_vector name = flat_vector(&entry, ENTRY_NAME, 1), text = flat_vector(&buffer, BUFFER_DATA, 1);
        add_metadata(file->graph, flat_bytes(&name), flat_bytes(&text));
    }
    add_archive(file->graph, file->source->bytes);
}
