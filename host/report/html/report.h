#pragma once

#include "host/record/log.h"

/* One HTML page that needs no other file, no script and no network. */
const char *report_page(struct arena *, const struct log *, const char *title);
