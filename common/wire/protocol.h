#pragma once

#include "common/base/error.h"

#include "hone.pb.h"

#define HONE_RELEASE "0.2.0"

enum {
    PROTOCOL_VERSION = 1,
    MAX_SLOTS = 160,
    MAX_BUFFERS = pb_arraysize(wire_Job, buffers),
    MAX_REPEAT = pb_arraysize(wire_Verdict, seconds),
};

#define MAX_TENSOR_SIZE (2 * GIB - 1)
#define MAX_AGENT_SIZE (2 * MIB)
#define DEFAULT_POOL "default"

/* Each side sends something this often, and gives up on a peer that has been silent for much longer. */
#define HEARTBEAT_SECONDS 1.0
#define SILENCE_SECONDS 8.0

/* A kernel that is kept from the processor gets this many times its limit before it is given up. */
#define STARVATION_ALLOWANCE 4.0

/* A digest of the sources that go into the agent. The build generates it. */
extern const char source_digest[];

/* A greeting with this build's versions. */
wire_Greeting greeting_of_this_build(const char *name);
bool same_build(const wire_Greeting *, const wire_Greeting *);
/* Refuses unless both sides are the same build, naming each. */
MUST_USE bool greetings_match(const wire_Greeting *tuner, const wire_Greeting *agent, struct error *);
/* For a greeting from outside. */
void greeting_make_printable(wire_Greeting *);
/* Sets the error to what a peer said, and returns false. */
bool refusal_to_error(const wire_Refusal *, struct error *);
wire_Message refusal_of_error(const struct error *);
