#pragma once

#include "agent/serve/config.h"

/* Prints the devices and the files of sysfs that the agent would write, one a line. Root can then lend it just those.
 */
void print_needs(const struct agent_config *);
