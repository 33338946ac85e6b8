#include "host/target/core_names.h"

#include <stdio.h>

static const struct {
    uint32_t part;
    const char *name;
} cortex_cores[] = {
    {0xC07, "A7"},  {0xC0E, "A17"},  {0xC0F, "A15"},  {0xD03, "A53"}, {0xD05, "A55"},  {0xD07, "A57"},
    {0xD08, "A72"}, {0xD09, "A73"},  {0xD0A, "A75"},  {0xD0B, "A76"}, {0xD0D, "A77"},  {0xD41, "A78"},
    {0xD44, "X1"},  {0xD46, "A510"}, {0xD47, "A710"}, {0xD48, "X2"},  {0xD4D, "A715"}, {0xD81, "A720"},
};

struct label label_cores(uint32_t part)
{
    struct label label = {"performance cores"};
    if (part)
        snprintf(label.text, sizeof label.text, "cores of part 0x%x", part);
    for (int i = 0; i < COUNT_OF(cortex_cores); i++)
        if (cortex_cores[i].part == part)
            snprintf(label.text, sizeof label.text, "Cortex-%s cores", cortex_cores[i].name);
    return label;
}
