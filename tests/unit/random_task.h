#pragma once

#include "common/base/random.h"
#include "host/task/task.h"

/* A small valid task of any kind, with awkward sizes. */
struct task random_task(struct random *);
struct task random_rounded_dense(struct random *);
struct task random_attention(struct random *);
