#pragma once

#include "common/base/random.h"
#include "host/op/task.h"

/* A small valid task of any kind, with awkward sizes. */
struct task random_task(struct random *);
