#pragma once

#include "common/base/error.h"
#include "host/loop/ir.h"

/* Checks types, lanes, scopes and constant indices. A failure is a bug in whatever built the kernel. */
MUST_USE bool kernel_verify(const struct kernel *, struct error *);
