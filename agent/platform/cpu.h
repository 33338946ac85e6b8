#pragma once

#include "common/base/cores.h"
#include "common/wire/protocol.h"

/* Fills in what a greeting says of the processor. */
void describe_cpu(const struct cores *, wire_Greeting *);
