#pragma once

#include "agent/run/buffers.h"

/* Compares every element with the expected one: integers exactly, floats within `tolerance` of the largest
 * expected magnitude. A failure names the first wrong element. */
MUST_USE bool check_buffer(const struct buffer *, double tolerance, wire_Verdict *failure);
