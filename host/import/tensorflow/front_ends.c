/* Decoders of images and sound. hone does not compute these, but knowing their shapes lets --from do without
 * --shape, and lets an error say where the network proper begins. */

#include "host/import/tensorflow/operators.h"

enum { USUAL_SIDE = 224, USUAL_COLOURS = 3, USUAL_SAMPLES = 16000 };

static struct view stand_in(struct operation *op, enum dtype dtype, struct shape shape)
{
    return graph_add_input(op->graph, op->node->name, dtype, &shape);
}

static struct view decode_image(struct operation *op)
{
    int64_t channels = attribute_integer(op, "channels", 0);
    op->guessed = 1;
    struct view image =
        stand_in(op, DTYPE_U8, (struct shape){3, {USUAL_SIDE, USUAL_SIDE, channels ? channels : USUAL_COLOURS}});
    return in_named_type(op, image, "dtype", DTYPE_U8);
}

static struct view decode_wav(struct operation *op)
{
    int64_t samples = attribute_integer(op, "desired_samples", -1),
            channels = attribute_integer(op, "desired_channels", -1);
    op->guessed = samples <= 0 || channels <= 0;
    op->outputs[1] = stand_in(op, DTYPE_I32, (struct shape){0});
    return stand_in(op, DTYPE_F32, (struct shape){2, {samples > 0 ? samples : USUAL_SAMPLES, MAX(channels, 1)}});
}

static struct view spectrogram(struct operation *op)
{
    struct shape sound = input_of(op, 0).shape;
    int64_t window = attribute_integer(op, "window_size", 0), stride = attribute_integer(op, "stride", 0), length = 1;
    REQUIRE(op, sound.rank == 2 && window > 0 && window <= sound.sizes[0] && stride > 0, "its window does not fit");
    while (length < window)
        length *= 2;
    return stand_in(op, DTYPE_F32,
                    (struct shape){3, {sound.sizes[1], 1 + (sound.sizes[0] - window) / stride, length / 2 + 1}});
}

static struct view cepstrum(struct operation *op)
{
    struct shape shape = input_of(op, 0).shape;
    REQUIRE(op, shape.rank == 3, "it needs a spectrogram");
    shape.sizes[2] = attribute_integer(op, "dct_coefficient_count", 13);
    return stand_in(op, DTYPE_F32, shape);
}

const struct known_operator graphdef_front_ends[] = {
    {"AudioSpectrogram", spectrogram, 0, ""},
    {"DecodeAndCropJpeg", decode_image, 0, ""},
    {"DecodeBmp", decode_image, 0, ""},
    {"DecodeImage", decode_image, 0, ""},
    {"DecodeJpeg", decode_image, 0, ""},
    {"DecodePng", decode_image, 0, ""},
    {"DecodeWav", decode_wav, 0, ""},
    {"Mfcc", cepstrum, 0, ""},
    {0},
};
