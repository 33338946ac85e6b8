#include "host/record/tally.h"

#include "common/base/text.h"

enum { MAX_REASONS = 12 };

void tally_add(struct arena *arena, struct tally *tally, const char *reason, int64_t count)
{
    int place = 0;
    while (place < MIN(tally->entries.count, MAX_REASONS) && !text_equal(tally->entries.items[place].reason, reason))
        place++;
    if (place == tally->entries.count)
        LIST_PUSH(
            arena, tally->entries,
            (struct tally_entry){place < MAX_REASONS ? arena_printf(arena, "%s", reason) : "for other reasons", 0});
    tally->entries.items[place].count += count;
    tally->total += count;
}

const char *tally_text(struct arena *arena, const struct tally *tally)
{
    struct text text = {.arena = arena};
    for (int i = 0; i < tally->entries.count; i++)
        text_add(&text, "%s%lld %s", i ? "; " : "", (long long)tally->entries.items[i].count,
                 tally->entries.items[i].reason);
    return text_string(&text);
}
