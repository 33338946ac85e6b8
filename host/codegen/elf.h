#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

#include <elf.h>

/* A little-endian ELF file of either width, read into the 64-bit structures. Every range in it has been checked. */
struct elf {
    struct bytes file;
    bool wide;
    int machine;
    uint64_t section_table; /* its offset */
    Elf64_Shdr *sections;
    int section_count;
    Elf64_Sym *symbols;
    int symbol_count;
    const char *symbol_names;
};

struct relocation {
    uint64_t offset;
    uint32_t type, symbol;
    int64_t addend; /* 0 on ARM, where it is in the place itself */
};

MUST_USE bool elf_read(struct arena *, struct bytes file, struct elf *out, struct error *);
/* A defined symbol, or NULL. */
const Elf64_Sym *elf_find_symbol(const struct elf *, const char *name);
/* A copy of the file in which a section that had no contents has whatever is appended to the copy. */
struct bytes elf_with_section_last(struct arena *, const struct elf *, int section);
/* 0 for a section that holds none. */
int elf_relocation_count(const struct elf *, const Elf64_Shdr *);
struct relocation elf_relocation(const struct elf *, const Elf64_Shdr *, int index);
