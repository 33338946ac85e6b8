#pragma once

#include "common/base/arena.h"
#include "host/op/task.h"

#include <jansson.h>

/* The task that an AutoTVM template's name and arguments stand for. Returns NULL, or why there is none, in words that
 * follow a count of records. */
const char *autotvm_task(struct arena *, const char *template, const json_t *arguments, struct task *out);
