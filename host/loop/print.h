#pragma once

#include "common/base/text.h"
#include "host/loop/ir.h"

void kernel_print(struct text *out, const char *name, const struct kernel *);
