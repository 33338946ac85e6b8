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

bool same_build(const wire_Greeting *a, const wire_Greeting *b)
{
    return a->protocol == b->protocol && a->kernel_abi == b->kernel_abi &&
           text_equal(a->source_digest, b->source_digest);
}

bool greetings_match(const wire_Greeting *tuner, const wire_Greeting *agent, struct error *err)
{
    return same_build(tuner, agent) ||
           error_set(err, ERROR_REFUSED,
                     "version mismatch: %s runs hone-agent %s (%.8s, protocol %u, kernel ABI %u), "
                     "but this hone needs %s (%.8s, protocol %u, kernel ABI %u)",
                     agent->name, agent->release, agent->source_digest, agent->protocol, agent->kernel_abi,
                     tuner->release, tuner->source_digest, tuner->protocol, tuner->kernel_abi);
}

void greeting_make_printable(wire_Greeting *greeting)
{
    char *texts[] = {greeting->name,      greeting->release, greeting->source_digest,  greeting->arch,
                     greeting->cpu_model, greeting->pool,    greeting->upgrade_failure};
    for (int i = 0; i < COUNT_OF(texts); i++)
        text_make_one_line(texts[i]);
}

bool refusal_to_error(const wire_Refusal *refusal, struct error *err)
{
    (void)error_set(err, refusal->temporary ? ERROR_FAULT : ERROR_REFUSED, "%s", refusal->reason);
    text_make_printable(err->text);
    return false;
}

wire_Message refusal_of_error(const struct error *why)
{
    wire_Message message = {.which_body = wire_Message_refusal_tag};
    message.body.refusal.temporary = why->kind != ERROR_REFUSED;
    TEXT_COPY(message.body.refusal.reason, why->text);
    return message;
}
