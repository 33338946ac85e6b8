#include "host/codegen/elf.h"

#include "common/base/text.h"

#include <string.h>

/* Records past the end of the file read as zeros, which the checks then refuse. */
static void read_record(const struct elf *elf, uint64_t offset, void *out, size_t size)
{
    memset(out, 0, size);
    if (range_fits(offset, size, elf->file.size))
        memcpy(out, elf->file.data + offset, size);
}

static Elf64_Shdr read_section(const struct elf *elf, int index)
{
    uint64_t table = elf->section_table;
    Elf64_Shdr wide;
    Elf32_Shdr s;
    read_record(elf, table + index * sizeof wide, &wide, sizeof wide);
    read_record(elf, table + index * sizeof s, &s, sizeof s);
    return elf->wide ? wide : (Elf64_Shdr){s.sh_name, s.sh_type, s.sh_flags, s.sh_addr,      s.sh_offset,
                                           s.sh_size, s.sh_link, s.sh_info,  s.sh_addralign, s.sh_entsize};
}

static Elf64_Sym read_symbol(const struct elf *elf, uint64_t table, int index)
{
    Elf64_Sym wide;
    Elf32_Sym s;
    read_record(elf, table + index * sizeof wide, &wide, sizeof wide);
    read_record(elf, table + index * sizeof s, &s, sizeof s);
    return elf->wide ? wide : (Elf64_Sym){s.st_name, s.st_info, s.st_other, s.st_shndx, s.st_value, s.st_size};
}

static bool read_symbols(struct arena *arena, struct elf *elf, const Elf64_Shdr *table)
{
    const Elf64_Shdr *names = &elf->sections[table->sh_link];
    elf->symbol_count = (int)(table->sh_size / (elf->wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)));
    elf->symbols = ARENA_ARRAY(arena, Elf64_Sym, elf->symbol_count);
    elf->symbol_names = (const char *)elf->file.data + names->sh_offset;
    for (int i = 0; i < elf->symbol_count; i++) {
        elf->symbols[i] = read_symbol(elf, table->sh_offset, i);
        if (elf->symbols[i].st_name >= names->sh_size)
            return false;
    }
    return names->sh_type == SHT_STRTAB && names->sh_size && !elf->symbol_names[names->sh_size - 1];
}

bool elf_read(struct arena *arena, struct bytes file, struct elf *out, struct error *err)
{
    Elf64_Ehdr wide;
    Elf32_Ehdr narrow;
    *out = (struct elf){.file = file};
    read_record(out, 0, &wide, sizeof wide);
    read_record(out, 0, &narrow, sizeof narrow);
    out->wide = narrow.e_ident[EI_CLASS] == ELFCLASS64;
    out->machine = narrow.e_machine;
    out->section_count = out->wide ? wide.e_shnum : narrow.e_shnum;
    out->section_table = out->wide ? wide.e_shoff : narrow.e_shoff;
    out->sections = ARENA_ARRAY(arena, Elf64_Shdr, out->section_count);

    bool ok = memcmp(narrow.e_ident, ELFMAG, SELFMAG) == 0;
    for (int i = 0; ok && i < out->section_count; i++) {
        const Elf64_Shdr *section = &out->sections[i];
        out->sections[i] = read_section(out, i);
        ok = section->sh_link < (unsigned)out->section_count &&
             (section->sh_type == SHT_NOBITS || range_fits(section->sh_offset, section->sh_size, file.size));
    }
    for (int i = 0; ok && i < out->section_count; i++)
        if (out->sections[i].sh_type == SHT_SYMTAB)
            ok = read_symbols(arena, out, &out->sections[i]);
    return ok || error_set(err, ERROR_WORK, "the compiler's output is not a well-formed ELF file");
}

const Elf64_Sym *elf_find_symbol(const struct elf *elf, const char *name)
{
    for (int i = 0; i < elf->symbol_count; i++)
        if (elf->symbols[i].st_shndx != SHN_UNDEF && text_equal(elf->symbol_names + elf->symbols[i].st_name, name))
            return &elf->symbols[i];
    return NULL;
}

struct bytes elf_with_section_last(struct arena *arena, const struct elf *elf, int section)
{
    size_t size = (size_t)round_up((int64_t)elf->file.size, (int64_t)MAX(elf->sections[section].sh_addralign, 1));
    uint8_t *copy = ARENA_ARRAY(arena, uint8_t, size);
    memcpy(copy, elf->file.data, elf->file.size);

    if (elf->wide) {
        Elf64_Shdr *header = (Elf64_Shdr *)(copy + elf->section_table) + section;
        header->sh_type = SHT_PROGBITS;
        header->sh_offset = size;
    } else {
        Elf32_Shdr *header = (Elf32_Shdr *)(copy + elf->section_table) + section;
        header->sh_type = SHT_PROGBITS;
        header->sh_offset = (Elf32_Off)size;
    }
    return (struct bytes){copy, size};
}

int elf_relocation_count(const struct elf *elf, const Elf64_Shdr *section)
{
    if (section->sh_type != (elf->wide ? SHT_RELA : SHT_REL))
        return 0;
    return (int)(section->sh_size / (elf->wide ? sizeof(Elf64_Rela) : sizeof(Elf32_Rel)));
}

struct relocation elf_relocation(const struct elf *elf, const Elf64_Shdr *section, int index)
{
    Elf64_Rela wide;
    Elf32_Rel narrow;
    read_record(elf, section->sh_offset + index * sizeof wide, &wide, sizeof wide);
    read_record(elf, section->sh_offset + index * sizeof narrow, &narrow, sizeof narrow);
    if (elf->wide)
        return (struct relocation){wide.r_offset, ELF64_R_TYPE(wide.r_info), (uint32_t)ELF64_R_SYM(wide.r_info),
                                   wide.r_addend};
    return (struct relocation){narrow.r_offset, ELF32_R_TYPE(narrow.r_info), ELF32_R_SYM(narrow.r_info), 0};
}
