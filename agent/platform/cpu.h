#pragma once

#include "common/wire/protocol.h"

/* Fills in what a greeting says of the processor. */
void describe_cpu(wire_Greeting *);

/* Remembers the cores that this process may use. Call it before pinning any thread. */
void remember_cores(void);
/* Pins the calling thread. Thread 0 gets the last core, since interrupts and a local tuner favour the first. */
void pin_thread(int index);
