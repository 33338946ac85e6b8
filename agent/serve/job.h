#pragma once

#include "agent/serve/session.h"

/* Verifies a job's blob, has it run, and answers with the verdict. */
MUST_USE bool handle_job(struct session *, const wire_Message *, struct error *);
