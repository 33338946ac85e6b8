#include "host/codegen/flatten.h"

#include "common/base/text.h"
#include "common/wire/blob.h"
#include "host/codegen/elf.h"

#include <string.h>

struct image {
    struct elf elf;
    struct blob_header header;
    uint8_t *bytes;
    bool linked; /* symbols hold addresses, not offsets in their sections */
    LIST(uint32_t) pointers;
};

static bool is_loaded(const Elf64_Shdr *section)
{
    return section->sh_flags & SHF_ALLOC && (section->sh_type == SHT_PROGBITS || section->sh_type == SHT_NOBITS);
}

/* Copies each section to its address. */
static bool load_sections(struct arena *arena, struct image *image, struct error *err)
{
    const Elf64_Shdr *first = image->elf.sections, *end = first + image->elf.section_count;
    uint64_t stored = 0, total = 0, data_start = UINT64_MAX;
    for (const Elf64_Shdr *section = first; section < end; section++) {
        if (section->sh_flags & SHF_TLS || section->sh_type == SHT_INIT_ARRAY)
            return error_set(err, ERROR_WORK, "a kernel cannot have thread-local variables or constructors");
        if (!is_loaded(section))
            continue;
        if (!range_fits(section->sh_addr, section->sh_size,
                        section->sh_type == SHT_NOBITS ? MAX_BLOB_MEMORY : MAX_BLOB_SIZE - MIB))
            return error_set(err, ERROR_WORK,
                             "the code is too large: the limits are 63 MiB of code and data, and 1 GiB of zeros");
        total = MAX(total, section->sh_addr + section->sh_size);
        stored = section->sh_type == SHT_NOBITS ? stored : MAX(stored, section->sh_addr + section->sh_size);
        if (section->sh_flags & SHF_WRITE)
            data_start = MIN(data_start, section->sh_addr / BLOB_DATA_ALIGNMENT * BLOB_DATA_ALIGNMENT);
    }
    image->header.image_size = (uint32_t)stored;
    image->header.memory_size = (uint32_t)total;
    image->header.code_size = (uint32_t)MIN(total, data_start);
    image->bytes = arena_alloc(arena, stored, 1);
    for (const Elf64_Shdr *section = first; section < end; section++) {
        if (!is_loaded(section) || section->sh_type == SHT_NOBITS)
            continue;
        if (section->sh_flags & SHF_EXECINSTR && section->sh_addr + section->sh_size > image->header.code_size)
            return error_set(err, ERROR_WORK, "the code shares its pages with writable data");
        memcpy(image->bytes + section->sh_addr, image->elf.file.data + section->sh_offset, section->sh_size);
    }
    return true;
}

static int64_t address_of(const struct image *image, const Elf64_Sym *symbol)
{
    return (int64_t)(symbol->st_value + (image->linked ? 0 : image->elf.sections[symbol->st_shndx].sh_addr));
}

static bool finish(struct arena *arena, struct image *image, const struct target *target, const char *const entries[],
                   struct bytes *out, struct error *err)
{
    struct blob_header *header = &image->header;
    memcpy(header->magic, BLOB_MAGIC, sizeof header->magic);
    header->version = BLOB_VERSION;
    header->arch = target->arch;
    header->features = target->features;
    header->pointer_count = (uint32_t)image->pointers.count;
    for (; *entries; entries++) {
        const Elf64_Sym *symbol = elf_find_symbol(&image->elf, *entries);
        if (!symbol)
            return error_set(err, ERROR_WORK, "there is no function named '%s'", *entries);
        header->entries[header->entry_count++] = (uint32_t)address_of(image, symbol);
    }
    size_t pointer_bytes = header->pointer_count * sizeof(uint32_t),
           size = sizeof *header + header->image_size + pointer_bytes;
    uint8_t *blob = arena_alloc(arena, size, 1);
    memcpy(blob, header, sizeof *header);
    memcpy(blob + sizeof *header, image->bytes, header->image_size);
    if (pointer_bytes)
        memcpy(blob + size - pointer_bytes, image->pointers.items, pointer_bytes);
    *out = (struct bytes){blob, size};
    return true;
}

static uint32_t with_field(uint32_t word, int shift, int width, int64_t value)
{
    uint32_t mask = ((1U << width) - 1) << shift;
    return (word & ~mask) | ((uint32_t)value << shift & mask);
}

/* Patches `word` to reach `distance` bytes from itself. False for a kind or distance that a blob cannot have. */
static bool patch(int machine, uint32_t type, int64_t distance, uint32_t *word)
{
    bool near = distance >= -MIB && distance < MIB;
    if ((machine == EM_X86_64 && (type == R_X86_64_PC32 || type == R_X86_64_PLT32)) ||
        (machine == EM_ARM && type == R_ARM_REL32))
        *word += (uint32_t)distance;
    else if (machine == EM_ARM && (type == R_ARM_CALL || type == R_ARM_JUMP24))
        *word = with_field(*word, 0, 24, *word + distance / 4);
    else if (machine == EM_AARCH64 && (type == R_AARCH64_CALL26 || type == R_AARCH64_JUMP26))
        *word = with_field(*word, 0, 26, distance / 4);
    else if (machine == EM_AARCH64 && type == R_AARCH64_LD_PREL_LO19 && near)
        *word = with_field(*word, 5, 19, distance / 4);
    else if (machine == EM_AARCH64 && type == R_AARCH64_ADR_PREL_LO21 && near)
        *word = with_field(with_field(*word, 29, 2, distance), 5, 19, distance >> 2);
    else
        return false;
    return true;
}

static bool relocate(struct image *image, const Elf64_Shdr *table, struct error *err)
{
    const struct elf *elf = &image->elf;
    for (int i = 0; i < elf_relocation_count(elf, table) && is_loaded(&elf->sections[table->sh_info]); i++) {
        struct relocation relocation = elf_relocation(elf, table, i);
        const Elf64_Sym *symbol = &elf->symbols[relocation.symbol];
        if (symbol->st_shndx == SHN_UNDEF)
            return error_set(err, ERROR_WORK, "the generated code calls '%s', which a board does not have",
                             elf->symbol_names + symbol->st_name);
        int64_t place = (int64_t)(elf->sections[table->sh_info].sh_addr + relocation.offset);
        uint32_t word;
        memcpy(&word, image->bytes + place, sizeof word);
        if (!patch(elf->machine, relocation.type, address_of(image, symbol) + relocation.addend - place, &word))
            return error_set(err, ERROR_WORK, "the generated code has a relocation of type %u that a blob cannot hold",
                             relocation.type);
        memcpy(image->bytes + place, &word, sizeof word);
    }
    return true;
}

bool blob_from_object(struct arena *arena, const struct target *target, struct bytes object,
                      const char *const entries[], struct bytes *out, struct error *err)
{
    struct image image = {0};
    if (!elf_read(arena, object, &image.elf, err))
        return false;
    Elf64_Shdr *first = image.elf.sections, *end = first + image.elf.section_count;
    int64_t next = 0;
    for (Elf64_Shdr *section = first; section < end; section++) {
        if (is_loaded(section)) {
            section->sh_addr = (uint64_t)round_up(next, MAX((int64_t)section->sh_addralign, 1));
            next = (int64_t)(section->sh_addr + section->sh_size);
        }
    }
    if (!load_sections(arena, &image, err))
        return false;
    for (const Elf64_Shdr *section = first; section < end; section++)
        if (!relocate(&image, section, err))
            return false;
    return finish(arena, &image, target, entries, out, err);
}

bool blob_from_program(struct arena *arena, const struct target *target, struct bytes program,
                       const char *const entries[], struct bytes *out, struct error *err)
{
    static const uint32_t relative[ARCH_COUNT] = {R_X86_64_RELATIVE, R_AARCH64_RELATIVE, R_ARM_RELATIVE};
    struct image image = {.linked = true};
    const struct elf *elf = &image.elf;
    if (!elf_read(arena, program, &image.elf, err) || !load_sections(arena, &image, err))
        return false;
    for (const Elf64_Shdr *table = elf->sections; table < elf->sections + elf->section_count; table++) {
        for (int i = 0; i < elf_relocation_count(elf, table); i++) {
            struct relocation relocation = elf_relocation(elf, table, i);
            if (relocation.type != relative[target->arch] ||
                !range_fits(relocation.offset, elf->wide ? 8 : 4, image.header.image_size))
                return error_set(err, ERROR_WORK, "the code needs a dynamic linker (relocation type %u)",
                                 relocation.type);
            if (elf->wide)
                memcpy(image.bytes + relocation.offset, &relocation.addend, sizeof relocation.addend);
            LIST_PUSH(arena, image.pointers, (uint32_t)relocation.offset);
        }
    }
    return finish(arena, &image, target, entries, out, err);
}
