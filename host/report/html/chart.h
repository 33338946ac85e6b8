#pragma once

#include "host/report/html/page.h"

struct point {
    double x, y;
};

typedef LIST(struct point) point_list;

/* An SVG line chart. */
struct chart {
    int width, height;
    struct point low, high;
    int x_steps; /* into which vertical rules divide it, or 0 */
    struct label (*label_x)(double), (*label_y)(double);
    const char *description; /* already safe */
};

struct dot {
    struct point at;
    double radius;
    const char *colour;
    bool is_hollow;
    const char *title; /* already safe */
};

void chart_begin(struct page *, const struct chart *);
/* `colour` is one of the page's style variables. */
void chart_line(struct page *, const struct chart *, const point_list *, const char *colour, bool dashed);
void chart_dot(struct page *, const struct chart *, const struct dot *);
void chart_end(struct page *);
