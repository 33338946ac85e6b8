/* What the kinds that are one matrix product share. */
#pragma once

#include "host/task/task.h"

#define ABSENT_OPERAND ((struct operand_type){.shape = {1, {0}}})

struct layer_shapes {
    struct shape x, w, y;
    int64_t blocks, scaled_rows; /* 1 where one scale serves all */
};

struct operand_type layer_operand(const struct task *, const struct layer_shapes *, enum operand);
double layer_flops(const struct task *);
/* Refuses an epilogue or zero points that the type cannot have. */
MUST_USE bool layer_check(const struct task *, struct error *);

/* By enum window_number. */
int conv_numbers(struct conv2d *, int64_t *out[MAX_BOX]);

/* The fields of a window, from "k" to "dilation_w", are the last of conv2d's but for its layouts. */
extern const struct task_field conv_fields[];
enum { FIRST_WINDOW_FIELD = 5, WINDOW_FIELDS = 16 };

/* clang-format off */
#define WINDOW_FIELD_LIST(AT) \
    {"k", REQUIRED, {AT(vertical.size), AT(horizontal.size)}}, \
    {"kh", REQUIRED, {AT(vertical.size)}}, \
    {"kw", REQUIRED, {AT(horizontal.size)}}, \
    {"stride", 1, {AT(vertical.stride), AT(horizontal.stride)}}, \
    {"stride_h", 1, {AT(vertical.stride)}}, \
    {"stride_w", 1, {AT(horizontal.stride)}}, \
    {"pad", 0, {AT(vertical.pad_before), AT(vertical.pad_after), AT(horizontal.pad_before), AT(horizontal.pad_after)}}, \
    {"pad_h", 0, {AT(vertical.pad_before), AT(vertical.pad_after)}}, \
    {"pad_w", 0, {AT(horizontal.pad_before), AT(horizontal.pad_after)}}, \
    {"pad_top", 0, {AT(vertical.pad_before)}}, \
    {"pad_left", 0, {AT(horizontal.pad_before)}}, \
    {"pad_bottom", 0, {AT(vertical.pad_after)}}, \
    {"pad_right", 0, {AT(horizontal.pad_after)}}, \
    {"dilation", 1, {AT(vertical.dilation), AT(horizontal.dilation)}}, \
    {"dilation_h", 1, {AT(vertical.dilation)}}, \
    {"dilation_w", 1, {AT(horizontal.dilation)}}
/* clang-format on */
bool suits_fixed_point(const struct epilogue *, const struct types *);
