#include "host/report/html/chart.h"

enum { LEFT = 68, RIGHT = 12, TOP = 8, BOTTOM = 20, RULES = 3 };

static double share_of(double value, double low, double high)
{
    return high > low ? MAX(MIN((value - low) / (high - low), 1), 0) : 0.5;
}

static struct point place_of(const struct chart *chart, struct point point)
{
    return (struct point){(double)LEFT + (chart->width - LEFT - RIGHT) * share_of(point.x, chart->low.x, chart->high.x),
                          (double)TOP +
                              (chart->height - TOP - BOTTOM) * (1 - share_of(point.y, chart->low.y, chart->high.y))};
}

void chart_begin(struct page *page, const struct chart *chart)
{
    struct text *html = &page->html;
    text_add(html, "<svg viewBox='0 0 %d %d' role=img aria-label='%s'>", chart->width, chart->height,
             chart->description);
    for (int i = 0; i < RULES; i++) {
        double value = chart->low.y + (chart->high.y - chart->low.y) * i / (RULES - 1);
        double y = place_of(chart, (struct point){0, value}).y;
        text_add(html, "<path class=rule d='M%d %.1fH%d'/><text x=%d y=%.1f text-anchor=end>%s</text>", LEFT, y,
                 chart->width - RIGHT, LEFT - 6, y + 4, chart->label_y(value).text);
    }
    for (int i = 1; i < chart->x_steps; i++) {
        double value = chart->low.x + (chart->high.x - chart->low.x) * i / chart->x_steps;
        double x = place_of(chart, (struct point){value, 0}).x;
        text_add(html, "<path class=rule d='M%.1f %dV%d'/><text x=%.1f y=%d text-anchor=middle>%s</text>", x, TOP,
                 chart->height - BOTTOM, x, chart->height - 4, chart->label_x(value).text);
    }
    text_add(html, "<text x=%d y=%d>%s</text><text x=%d y=%d text-anchor=end>%s</text>", LEFT, chart->height - 4,
             chart->label_x(chart->low.x).text, chart->width - RIGHT, chart->height - 4,
             chart->label_x(chart->high.x).text);
}

/* The first point comes twice, so that a single one shows as a dot. */
void chart_line(struct page *page, const struct chart *chart, const point_list *points, const char *colour, bool dashed)
{
    text_add(&page->html, "<polyline style='stroke:var(--%s)%s' points='", colour,
             dashed ? ";stroke-dasharray:3 5;stroke-width:1.5" : "");
    for (int i = -1; i < points->count && points->count; i++) {
        struct point place = place_of(chart, points->items[MAX(i, 0)]);
        text_add(&page->html, "%.1f,%.1f ", place.x, place.y);
    }
    text_add(&page->html, "'/>");
}

void chart_dot(struct page *page, const struct chart *chart, const struct dot *dot)
{
    struct point place = place_of(chart, dot->at);
    text_add(&page->html,
             "<circle cx=%.1f cy=%.1f r=%.1f style='stroke:var(--%s);fill:var(--%s)'><title>%s</title></circle>",
             place.x, place.y, dot->radius, dot->colour, dot->is_hollow ? "paper" : dot->colour, dot->title);
}

void chart_end(struct page *page)
{
    text_add(&page->html, "</svg>\n");
}
