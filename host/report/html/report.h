#pragma once

#include "host/record/log.h"
#include "host/report/quantized.h"

/* A .hone file. */
struct quantized_report {
    const char *name;
    struct quantized_summary summary;
};

typedef LIST(struct quantized_report) quantized_list;

/* One HTML page that needs no other file, no script and no network. The log may be NULL. */
const char *report_page(struct arena *, const struct log *, quantized_list, const char *title);
