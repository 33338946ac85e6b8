#pragma once

#include "common/wire/protocol.h"
#include "agent/platform/cores.h"

/* Fills in what a greeting says of the processor. */
void describe_cpu(const struct cores *, wire_Greeting *);
