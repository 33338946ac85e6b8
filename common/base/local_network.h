#pragma once

#include "common/base/base.h"

#include <netinet/in.h>

enum { MAX_OWN_ADDRESSES = 32 };

/* This machine's IPv4 addresses, other than loopback's. Returns how many. */
int own_addresses(struct in_addr out[MAX_OWN_ADDRESSES]);

/* Asks the neighbours for a name that ends in ".local", by multicast DNS, which musl does not speak.
 * False for any other name, and after a second without an answer. */
bool ask_neighbours(const char *name, struct in_addr *out);
