#include "host/cost/blocking.h"

#define ITEM_CYCLES 200.0 /* to take a block, and to find its place */
#define STAGED_BYTES_PER_CYCLE 4.0
/* Threads do not end together, least of all when one has lost its core for a while. */
#define ITEMS_WAITED_FOR 0.25

/* Blocks are whole tiles, and are evened out. */
struct division {
    int64_t tiles, block_tiles, blocks;
};

static struct division divided(int64_t total, int64_t tile, int64_t block)
{
    int64_t tiles = divide_up(total, tile), block_tiles = divide_up(tiles, divide_up(total, block));
    return (struct division){tiles, block_tiles, divide_up(tiles, block_tiles)};
}

static struct division rows_of(const struct blocking *blocking)
{
    return divided(blocking->rows, blocking->tile_rows, blocking->row_block);
}

static struct division columns_of(const struct blocking *blocking)
{
    return divided(blocking->columns, blocking->tile_columns, blocking->column_block);
}

static double channel_blocks(const struct blocking *blocking)
{
    return (double)divide_up(blocking->channels, blocking->channel_block);
}

/* The weights that one tile reads. */
static double piece_bytes(const struct blocking *blocking)
{
    return blocking->w_bytes / (double)columns_of(blocking).tiles / channel_blocks(blocking);
}

/* Where so many channels of each row fall in only some of a cache's sets, they take the room of several times as much.
 */
static double crowding(const struct blocking *blocking, int64_t channels)
{
    enum { PAGE_BYTES = 4096 }; /* larger distances say nothing of the sets */
    int64_t period = MIN(blocking->x_pitch & -blocking->x_pitch, PAGE_BYTES);
    return MAX((double)period / (double)(channels * blocking->x_size), 1);
}

double blocking_reread_bytes(const struct target *target, int threads, const struct blocking *blocking)
{
    struct division down = rows_of(blocking), across = columns_of(blocking);
    double row_blocks = (double)down.blocks, column_blocks = (double)across.blocks, layers = channel_blocks(blocking);
    double x = blocking->x_bytes, w = blocking->w_bytes, y = blocking->y_bytes;
    double x_block = x / row_blocks, w_block = w / column_blocks, y_block = y / row_blocks / column_blocks;
    double x_sharers = blocking->batch > 1 ? 1 : MIN(MAX(threads / row_blocks, 1), column_blocks);
    double w_sharers = blocking->batch > 1 ? 1 : threads;

    double x_layer = x_block / layers * crowding(blocking, blocking->channel_block);
    x_block *= crowding(blocking, blocking->channels);

    /* Among the tiles of one block. */
    double sums = layers > 1 ? y_block : 0, again;
    if (blocking->columns_inner) {
        double strip = (x_block / layers + y_block) / (double)down.block_tiles;
        double live = w_block / layers / (across.blocks == 1 ? w_sharers : 1) + 2 * strip;
        again = w * (double)(down.tiles - down.blocks) * share_lost(target, threads, live);
    } else {
        double live = x_layer / x_sharers + 2 * piece_bytes(blocking) + sums;
        again = x * (double)(across.tiles - across.blocks) * share_lost(target, threads, live);
    }
    again += 2 * y * (layers - 1) * share_lost(target, threads, x_layer + w_block / layers + y_block);

    /* From block to block. */
    double along_columns = x_block / x_sharers + w_block + y_block;
    double along_rows = w / w_sharers + x_block + y / row_blocks;
    again += x * (column_blocks / x_sharers - 1) * share_lost(target, threads, along_columns);
    again += w * (passes_in_step(down.blocks, (int)w_sharers) - 1) * share_lost(target, threads, along_rows);
    return (double)blocking->batch * again;
}

double blocking_cycles(const struct target *target, int threads, const struct blocking *blocking, double tile_cycles)
{
    struct division down = rows_of(blocking), across = columns_of(blocking);
    double batch = (double)blocking->batch, items = batch * (double)(down.blocks * across.blocks);
    double copies = blocking->shares_staging ? 1 : (double)across.blocks;
    double staging = batch * blocking->staged_bytes * copies / STAGED_BYTES_PER_CYCLE;
    staging += blocking->shares_staging ? threads * target->costs.hand_off : 0;
    double weights = batch * blocking->w_bytes, others = batch * (blocking->x_bytes + blocking->y_bytes);
    double cycles = tile_cycles + staging + items * ITEM_CYCLES;

    double largest = (double)(down.block_tiles * across.block_tiles) / (batch * (double)(down.tiles * across.tiles));
    struct work products = {.tile_cycles = threads > 1 ? cycles * MAX(1, largest * items) : cycles,
                            .bus_bytes = layer_bus_bytes(target, threads, weights, others) +
                                         blocking_reread_bytes(target, threads, blocking),
                            .fetches_ahead = true,
                            .items = items};
    double waiting = threads > 1 ? ITEMS_WAITED_FOR * largest * cycles : 0;

    /* The inner loop's operand is needed all at once, by the first tiles, which can only wait for it. */
    double x_lost = layer_bus_bytes(target, threads, 0, others) * batch * blocking->x_bytes / others;
    struct work stalls = {.bus_bytes =
                              blocking->columns_inner ? weights : threads * piece_bytes(blocking) + x_lost / 2};
    return work_cycles(target, &products, threads) + waiting + work_cycles(target, &stalls, threads);
}
