#include "host/target/support.h"

#include "common/base/file.h"

#include <limits.h>
#include <unistd.h>

const char *support_path(struct arena *arena, const char *name, struct error *err)
{
    char program[PATH_MAX] = "";
    (void)!readlink("/proc/self/exe", program, sizeof program - 1);
    const char *folder = path_folder(arena, program);
    const char *path = arena_printf(arena, "%s/%s", folder, name);
    if (file_exists(path))
        return path;
    const char *above = arena_printf(arena, "%s/%s", path_folder(arena, folder), name); /* test programs sit one down */
    if (file_exists(above))
        return above;
    (void)error_set(err, ERROR_WORK, "%s is missing; build or install hone again", path);
    return NULL;
}
