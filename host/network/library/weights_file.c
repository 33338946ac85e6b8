#include "host/network/library/weights_file.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "host/codegen/elf.h"
#include "host/codegen/module.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool assemble_room(struct arena *arena, const struct network *network, const char *symbol, struct bytes *out,
                          struct error *err)
{
    struct module *module = module_create(&network->target, USE_WITH_LINKER, err);
    if (!module)
        return false;
    module_add_assembly(module,
                        arena_printf(arena,
                                     ".section .rodata.weights,\"a\",%%nobits\n"
                                     ".balign %d\n.globl %s\n.hidden %s\n%s:\n.space %lld\n",
                                     REGION_ALIGNMENT, symbol, symbol, symbol, (long long)network->weights.bytes + 1));
    bool ok = module_emit(module, FORMAT_OBJECT, arena, out, err);
    module_destroy(module);
    return ok;
}

bool weights_reserve(struct arena *arena, const struct network *network, const char *symbol, const char *object,
                     const char *room, struct error *err)
{
    struct bytes code;
    struct elf elf;
    if (!assemble_room(arena, network, symbol, &code, err) || !elf_read(arena, code, &elf, err))
        return false;

    int section = elf_find_symbol(&elf, symbol)->st_shndx;
    struct bytes head = elf_with_section_last(arena, &elf, section);
    off_t size = (off_t)(head.size + elf.sections[section].sh_size);
    return file_replace(room, code, 0666, err) && file_replace(object, head, 0666, err) &&
           (truncate(object, size) == 0 || error_errno(err, ERROR_WORK, "cannot write %s", object));
}

/* Where the file holds the `size` bytes at a symbol, or -1. */
static int64_t offset_of(const struct elf *elf, const char *name, int64_t size)
{
    const Elf64_Sym *symbol = elf_find_symbol(elf, name);
    if (!symbol || symbol->st_shndx >= elf->section_count)
        return -1;
    const Elf64_Shdr *section = &elf->sections[symbol->st_shndx];
    uint64_t within = symbol->st_value - section->sh_addr;
    bool fits = section->sh_type == SHT_PROGBITS && range_fits(within, (uint64_t)size, section->sh_size);
    return fits ? (int64_t)(section->sh_offset + within) : -1;
}

/* Positioned at the symbol. NULL on failure. */
static FILE *open_at(const char *path, const char *symbol, int64_t size, struct error *err)
{
    struct stat status;
    FILE *file = fopen(path, "r+");
    void *bytes = file && fstat(fileno(file), &status) == 0
                      ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fileno(file), 0)
                      : MAP_FAILED;
    bool ok = false;
    if (bytes == MAP_FAILED) {
        (void)error_errno(err, ERROR_WORK, "cannot open %s", path);
    } else {
        struct arena scratch = {0};
        struct elf elf;
        ok = elf_read(&scratch, (struct bytes){bytes, (size_t)status.st_size}, &elf, err) &&
             (fseeko(file, offset_of(&elf, symbol, size), SEEK_SET) == 0 ||
              error_set(err, ERROR_WORK, "%s has no room for the weights", path));
        arena_free(&scratch);
        munmap(bytes, (size_t)status.st_size);
    }
    if (file && !ok)
        fclose(file);
    return ok ? file : NULL;
}

static bool copy_bytes(FILE *from, FILE *to, int64_t size)
{
    char buffer[64 * KIB];
    for (size_t part; size > 0; size -= (int64_t)part) {
        part = (size_t)MIN(size, (int64_t)sizeof buffer);
        if (fread(buffer, 1, part, from) != part || fwrite(buffer, 1, part, to) != part)
            return false;
    }
    return fflush(to) == 0;
}

bool weights_fill(const struct network *network, const char *symbol, const char *object, const char *shared,
                  struct error *err)
{
    int64_t size = network->weights.bytes;
    FILE *first = open_at(object, symbol, size, err), *second = first ? open_at(shared, symbol, size, err) : NULL;
    bool ok = second && network_write_weights(network, first, err) &&
              ((fseeko(first, -size, SEEK_CUR) == 0 && copy_bytes(first, second, size)) ||
               error_errno(err, ERROR_WORK, "cannot write the weights"));
    if (first)
        fclose(first);
    if (second)
        fclose(second);
    return ok;
}
