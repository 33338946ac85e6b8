#include "common/wire/protocol.h"

#include "common/base/text.h"
#include "common/runtime/services.h"

wire_Greeting greeting_of_this_build(const char *name)
{
    wire_Greeting greeting = {.protocol = PROTOCOL_VERSION, .kernel_abi = KERNEL_ABI, .release = HONE_RELEASE};
    TEXT_COPY(greeting.source_digest, source_digest);
    TEXT_COPY(greeting.name, name);
    return greeting;
}

bool greetings_match(const wire_Greeting *tuner, const wire_Greeting *agent, struct error *err)
{
    if (tuner->protocol == agent->protocol && tuner->kernel_abi == agent->kernel_abi &&
        text_equal(tuner->source_digest, agent->source_digest))
        return true;
    return error_set(err, ERROR_REFUSED,
                     "version mismatch: %s runs agent %s (%.8s, protocol %u, kernel ABI %u), "
                     "but this hone needs %s (%.8s, protocol %u, kernel ABI %u)\n"
                     "copy this hone's agent/%s/hone-agent to the board, and restart it there",
                     agent->name, agent->release, agent->source_digest, agent->protocol, agent->kernel_abi,
                     tuner->release, tuner->source_digest, tuner->protocol, tuner->kernel_abi, agent->arch);
}
