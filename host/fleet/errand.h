#pragma once

#include "host/fleet/operator.h"

/* How to reach a board without a lease: at its own address, or else through the tracker, by its id there. */
struct contact {
    const char *address;
    uint32_t id;
};

/* Makes one request that an agent of any version takes. ERROR_FAULT means that it may work later. */
MUST_USE bool errand_run(struct operator_client *, struct contact, const wire_Message *request, struct bytes payload,
                         struct error *);
/* What an agent says of itself, even while a tuner has it. */
MUST_USE bool errand_greet(struct operator_client *, struct contact, wire_Greeting *out, struct error *);
