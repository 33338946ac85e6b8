/* What one operation on vectors costs outside a tile, by the instructions that codegen gives it. */
#pragma once

#include "host/loop/ir.h"
#include "host/target/target.h"

/* Of an EXPR_APPLY or EXPR_SHUFFLE without its operands, in fp32 multiply-adds of a vector. */
double operation_cost(const struct target *, expr);
