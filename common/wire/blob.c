#include "common/wire/blob.h"

#include <string.h>
#include <sys/mman.h>

static uint32_t pointer_offset(const struct blob *blob, uint32_t index)
{
    uint32_t offset;
    memcpy(&offset, blob->pointers + sizeof offset * index, sizeof offset);
    return offset;
}

static bool sizes_agree(const struct blob_header *header, size_t size)
{
    bool has_data = header->memory_size > header->code_size;
    if (size != sizeof *header + (uint64_t)header->image_size + sizeof(uint32_t) * (uint64_t)header->pointer_count ||
        header->memory_size > MAX_BLOB_MEMORY || header->image_size > header->memory_size ||
        header->code_size > header->memory_size || (has_data && header->code_size % BLOB_DATA_ALIGNMENT) ||
        !header->entry_count || header->entry_count > BLOB_ENTRIES)
        return false;
    for (uint32_t i = 0; i < header->entry_count; i++)
        if (header->entries[i] >= MIN(header->code_size, header->image_size))
            return false;
    return true;
}

bool blob_parse(struct bytes bytes, struct blob *out, struct error *err)
{
    const struct blob_header *header = &out->header;
    if (bytes.size < sizeof *header || memcmp(bytes.data, BLOB_MAGIC, sizeof header->magic) != 0)
        return error_set(err, ERROR_REFUSED, "this is not a blob");
    memcpy(&out->header, bytes.data, sizeof *header);
    if (header->version != BLOB_VERSION)
        return error_set(err, ERROR_REFUSED, "the blob has format %u, not %d", header->version, BLOB_VERSION);
    if (header->arch != OWN_ARCH)
        return error_set(err, ERROR_REFUSED, "the blob is for the architecture %s, but this agent is %s",
                         header->arch < ARCH_COUNT ? arch_names[header->arch] : "unknown", arch_names[OWN_ARCH]);
    const char *missing = missing_feature(header->features, cpu_features());
    if (missing)
        return error_set(err, ERROR_REFUSED, "the blob needs the CPU feature %s, which this board lacks", missing);
    if (!sizes_agree(header, bytes.size))
        return error_set(err, ERROR_REFUSED, "the blob is malformed: its sizes disagree");

    out->image = bytes.data + sizeof *header;
    out->pointers = out->image + header->image_size;
    for (uint32_t i = 0; i < header->pointer_count; i++)
        if (!range_fits(pointer_offset(out, i), sizeof(uintptr_t), header->image_size))
            return error_set(err, ERROR_REFUSED, "the blob is malformed: a pointer lies outside it");
    return true;
}

uint8_t *blob_map(const struct blob *blob, struct error *err)
{
    const struct blob_header *header = &blob->header;
    uint8_t *base = mmap(NULL, header->memory_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) {
        (void)error_errno(err, ERROR_FAULT, "cannot map the blob");
        return NULL;
    }
    memcpy(base, blob->image, header->image_size);
    for (uint32_t i = 0; i < header->pointer_count; i++) {
        uintptr_t pointer;
        memcpy(&pointer, base + pointer_offset(blob, i), sizeof pointer);
        pointer += (uintptr_t)base;
        memcpy(base + pointer_offset(blob, i), &pointer, sizeof pointer);
    }
    __builtin___clear_cache((char *)base, (char *)base + header->code_size);
    if (mprotect(base, header->code_size, PROT_READ | PROT_EXEC) == 0)
        return base;
    (void)error_errno(err, ERROR_FAULT, "cannot make the blob executable");
    blob_unmap(blob, base);
    return NULL;
}

void blob_unmap(const struct blob *blob, uint8_t *base)
{
    munmap(base, blob->header.memory_size);
}
