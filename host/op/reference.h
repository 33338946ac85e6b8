#pragma once

#include "host/op/task.h"

/* Computes a task's output in plain C, sharing nothing with the code generator. `operands` are as task.h lays
 * them out. Fails only when interrupted. */
MUST_USE bool reference_compute(const struct task *, float *const operands[OPERAND_COUNT], struct error *);
