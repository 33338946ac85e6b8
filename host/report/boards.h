#pragma once

#include "host/fleet/operator.h"

#include <stdio.h>

/* A table, or with `json` an array. */
void boards_print(const roster *, bool json, FILE *);
