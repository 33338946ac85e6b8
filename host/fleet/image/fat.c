/* mtools could do this, but only from files. Made in memory, a card's key and Wi-Fi password reach no disk but the
 * image, and the bytes by which a board knows hone's card depend on no tool's version. Tests read it back with mtools.
 */
#include "host/fleet/image/fat.h"

#include "common/base/random.h"
#include "common/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { RESERVED_SECTORS = 1, TABLE_COPIES = 2, ROOT_SLOTS = 512, SLOT_SIZE = 32, FIRST_CLUSTER = 2 };
enum { MOST_CLUSTERS = 65524, ATTRIBUTE_FOLDER = 0x10 };
enum { MEDIA_FIXED = 0xF8, CHAIN_END = 0xFFFF, SHORT_NAME_SIZE = 11, LETTERS_A_SLOT = 13 };
enum { ATTRIBUTE_LABEL = 0x08, ATTRIBUTE_ARCHIVE = 0x20, ATTRIBUTE_LONG_NAME = 0x0F, LAST_LONG_SLOT = 0x40 };
enum { FIRST_OF_1980 = 1 << 5 | 1 };

static void put(uint8_t *at, uint32_t value, int size)
{
    for (int i = 0; i < size; i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

static void put_padded(uint8_t *at, const char *text, size_t length, size_t size)
{
    for (size_t i = 0; i < size; i++)
        at[i] = (uint8_t)(i < length ? toupper((unsigned char)text[i]) : ' ');
}

static void sign_sector(uint8_t *sector)
{
    put(sector + 510, 0xAA55, 2);
}

void write_partition_table(uint8_t *disk, const struct partition partitions[], int count)
{
    enum { DISK_ID = 440, TABLE = 446, ROW_SIZE = 16, BOOTABLE = 0x80, NO_GEOMETRY = 0xFFFFFE };
    random_bytes(disk + DISK_ID, 4);
    for (int i = 0; i < count; i++) {
        uint8_t *row = disk + TABLE + (ptrdiff_t)i * ROW_SIZE;
        row[0] = i == 0 ? BOOTABLE : 0;
        put(row + 1, NO_GEOMETRY, 3);
        row[4] = partitions[i].type;
        put(row + 5, NO_GEOMETRY, 3);
        put(row + 8, partitions[i].first_sector, 4);
        put(row + 12, partitions[i].sectors, 4);
    }
    sign_sector(disk);
}

/* As few as will do, which keeps even a partition of 4 MiB above FAT12's count of clusters. */
static uint32_t sectors_a_cluster(const struct partition *partition)
{
    uint32_t sectors = 1;
    while (partition->sectors / sectors > MOST_CLUSTERS)
        sectors *= 2;
    return sectors;
}

static void write_boot_sector(uint8_t *sector, const struct partition *partition, uint32_t table_sectors)
{
    put(sector, 0x903CEB, 3); /* the jump that marks a boot sector */
    put_padded(sector + 3, "hone", 4, 8);
    put(sector + 11, SECTOR_SIZE, 2);
    sector[13] = (uint8_t)sectors_a_cluster(partition);
    put(sector + 14, RESERVED_SECTORS, 2);
    sector[16] = TABLE_COPIES;
    put(sector + 17, ROOT_SLOTS, 2);
    put(sector + (partition->sectors > UINT16_MAX ? 32 : 19), partition->sectors,
        partition->sectors > UINT16_MAX ? 4 : 2);
    sector[21] = MEDIA_FIXED;
    put(sector + 22, table_sectors, 2);
    put(sector + 24, 32, 2); /* sectors a track */
    put(sector + 26, 64, 2); /* heads */
    put(sector + 28, partition->first_sector, 4);
    sector[36] = 0x80; /* a hard disk */
    sector[38] = 0x29; /* an id, a label and a type follow */
    random_bytes(sector + 39, 4);
    put_padded(sector + 43, partition->label, strlen(partition->label), SHORT_NAME_SIZE);
    put_padded(sector + 54, "FAT16", 5, 8);
    sign_sector(sector);
}

/* The Pi's boot ROM reads only short names, so a name that fits keeps its own. */
static void short_name(const char *name, int position, uint8_t out[SHORT_NAME_SIZE])
{
    const char *dot = strrchr(name, '.'), *extension = dot ? dot + 1 : "";
    size_t length = dot ? (size_t)(dot - name) : strlen(name);
    char stem[16];
    if (length > 8 || strlen(extension) > 3)
        snprintf(stem, sizeof stem, "%.4s~%d", name, position + 1);
    else
        text_copy(stem, length + 1, name);
    put_padded(out, stem, strlen(stem), 8);
    put_padded(out + 8, extension, strlen(extension), 3);
}

/* Returns the slot after them. */
static uint8_t *write_long_name(uint8_t *slot, const char *name, const uint8_t short_form[SHORT_NAME_SIZE])
{
    static const int places[LETTERS_A_SLOT] = {1, 3, 5, 7, 9, 14, 16, 18, 20, 22, 24, 28, 30};
    uint8_t checksum = 0;
    for (int i = 0; i < SHORT_NAME_SIZE; i++)
        checksum = (uint8_t)((checksum >> 1 | checksum << 7) + short_form[i]);
    int length = (int)strlen(name), count = (int)divide_up(length, LETTERS_A_SLOT);
    for (int part = count; part >= 1; part--, slot += SLOT_SIZE) {
        slot[0] = (uint8_t)(part | (part == count ? LAST_LONG_SLOT : 0));
        slot[11] = ATTRIBUTE_LONG_NAME;
        slot[13] = checksum;
        for (int i = 0, letter = (part - 1) * LETTERS_A_SLOT; i < LETTERS_A_SLOT; i++, letter++)
            put(slot + places[i], letter <= length ? (uint8_t)name[letter] : 0xFFFF, 2);
    }
    return slot;
}

struct volume {
    uint8_t *table, *free_data, *end;
    size_t cluster_size;
    uint32_t free_cluster;
};

struct folder {
    const char *prefix; /* of its files' names */
    uint8_t *free_slot, *end;
};

static void write_slot(struct folder *folder, const uint8_t name[SHORT_NAME_SIZE], int attribute, uint32_t cluster,
                       size_t size)
{
    uint8_t *slot = folder->free_slot;
    memcpy(slot, name, SHORT_NAME_SIZE);
    slot[11] = (uint8_t)attribute;
    put(slot + 24, FIRST_OF_1980, 2);
    put(slot + 26, cluster, 2);
    put(slot + 28, (uint32_t)size, 4);
    folder->free_slot += SLOT_SIZE;
}

static void write_plain_slot(struct folder *folder, const char *name, int attribute, uint32_t cluster)
{
    uint8_t padded[SHORT_NAME_SIZE];
    put_padded(padded, name, strlen(name), sizeof padded);
    write_slot(folder, padded, attribute, cluster, 0);
}

/* Lists the file, and returns the room for `size` bytes that it has then; or NULL. */
static uint8_t *add_file(struct volume *volume, struct folder *folder, const struct entry *file, int position,
                         size_t size)
{
    const char *name = file->name + strlen(folder->prefix);
    int64_t clusters = divide_up((int64_t)size, (int64_t)volume->cluster_size);
    int64_t slots = 1 + divide_up((int64_t)strlen(name), LETTERS_A_SLOT);
    uint8_t *data = volume->free_data, short_form[SHORT_NAME_SIZE];
    if (clusters * (int64_t)volume->cluster_size > volume->end - data ||
        slots * SLOT_SIZE > folder->end - folder->free_slot)
        return NULL;

    short_name(name, position, short_form);
    folder->free_slot = write_long_name(folder->free_slot, name, short_form);
    write_slot(folder, short_form, S_ISDIR(file->mode) ? ATTRIBUTE_FOLDER : ATTRIBUTE_ARCHIVE,
               size ? volume->free_cluster : 0, file->content.size);
    volume->free_data += (size_t)clusters * volume->cluster_size;
    for (; clusters > 0; clusters--, volume->free_cluster++)
        put(volume->table + (size_t)2 * volume->free_cluster, clusters > 1 ? volume->free_cluster + 1 : CHAIN_END, 2);
    return data;
}

bool write_fat(uint8_t *disk, const struct partition *partition, const entry_list *files, struct error *err)
{
    enum { FOLDER_SIZE = ROOT_SLOTS * SLOT_SIZE };
    uint32_t cluster_sectors = sectors_a_cluster(partition);
    size_t table_size = (size_t)round_up(2 * (int64_t)(partition->sectors / cluster_sectors), SECTOR_SIZE);
    uint8_t *start = disk + (size_t)partition->first_sector * SECTOR_SIZE;
    uint8_t *table = start + (size_t)RESERVED_SECTORS * SECTOR_SIZE, *slots = table + TABLE_COPIES * table_size;
    struct folder root = {"", slots, slots + FOLDER_SIZE}, latest = root;
    struct volume volume = {table, root.end, start + (size_t)partition->sectors * SECTOR_SIZE,
                            (size_t)cluster_sectors * SECTOR_SIZE, FIRST_CLUSTER};
    write_boot_sector(start, partition, (uint32_t)(table_size / SECTOR_SIZE));
    put(table, 0xFFFFFF00U | MEDIA_FIXED, 4);
    write_plain_slot(&root, partition->label, ATTRIBUTE_LABEL, 0);

    char prefix[32];
    for (int i = 0; i < files->count; i++) {
        const struct entry *file = &files->items[i];
        uint32_t cluster = volume.free_cluster;
        size_t size = S_ISDIR(file->mode) ? FOLDER_SIZE : file->content.size;
        uint8_t *data = add_file(&volume, strchr(file->name, '/') ? &latest : &root, file, i, size);
        if (!data)
            return error_set(err, ERROR_WORK, "%s does not fit in the image's partition of %s", file->name,
                             label_bytes((uint64_t)(volume.end - start)).text);
        if (S_ISDIR(file->mode)) {
            snprintf(prefix, sizeof prefix, "%s/", file->name);
            latest = (struct folder){prefix, data, data + FOLDER_SIZE};
            write_plain_slot(&latest, ".", ATTRIBUTE_FOLDER, cluster);
            write_plain_slot(&latest, "..", ATTRIBUTE_FOLDER, 0);
        } else if (size) {
            memcpy(data, file->content.data, size);
        }
    }
    memcpy(table + table_size, table, table_size);
    return true;
}
