#include "host/network/library/library_name.h"

#include "common/base/text.h"

#include <stdio.h>
#include <string.h>

enum { MAX_LIBRARY_NAME = 64 };

/* Each list has a space on both sides of every word. These come from toolchains/standard_names.sh. */
extern const char standard_values[], standard_words[], standard_headers[];

static const char reserved_words[] =
    " alignas alignof and asm auto bool break case catch char class const constexpr continue default"
    " delete do double else enum explicit export extern false float for friend goto if inline int"
    " linux long mutable namespace new not nullptr operator or private protected public register"
    " restrict return short signed sizeof static struct switch template this throw true try typedef"
    " typeid typename typeof union unix unsigned using virtual void volatile while xor"
    " int8_t int16_t int32_t int64_t uint8_t uint16_t ";

/* Those that C23 or C++ adds to all the above. */
static const char c23_words[] = " char8_t nullptr_t typeof_unqual ";
static const char cpp_words[] =
    " co_await co_return co_yield concept const_cast consteval constinit decltype dynamic_cast"
    " noexcept reinterpret_cast requires static_cast std ";

static const char system_libraries[] = " c dl gcc gcc_eh gcc_s m pthread rt ";

static bool is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *found = list; (found = strstr(found + 1, name));)
        if (found[-1] == ' ' && found[length] == ' ')
            return true;
    return false;
}

enum name_freedom name_freedom(const char *name)
{
    if (is_listed(reserved_words, name) || is_listed(c23_words, name) || is_listed(standard_words, name))
        return NAME_TAKEN;
    if (is_listed(standard_values, name) || text_equal(name, "main"))
        return NAME_FREE_AS_TAG;
    return is_listed(cpp_words, name) ? NAME_FREE_IN_C : NAME_FREE;
}

bool name_hides_header(const char *name)
{
    return is_listed(standard_headers, name);
}

bool name_hides_library(const char *name)
{
    return is_listed(system_libraries, name);
}

bool check_library_name(const char *name, struct error *err)
{
    if (!text_is_identifier(name) || *name == '_' || strlen(name) > MAX_LIBRARY_NAME)
        return error_input(err,
                           "--name '%s' must begin with a letter, and have at most %d letters, digits and underscores",
                           name, MAX_LIBRARY_NAME);
    return (!is_listed(reserved_words, name) && !text_equal(name, "pthread") && !text_starts(name, "hone_")) ||
           error_input(err, "--name '%s' is taken by C, C++ or hone itself; choose another", name);
}

bool check_exported_name(const char *name, const char *suffix, struct error *err)
{
    char exported[2 * MAX_LIBRARY_NAME];
    snprintf(exported, sizeof exported, "%s_%s", name, suffix);
    return name_freedom(exported) == NAME_FREE ||
           error_input(err, "--name '%s' would define %s, which the C library has too; choose another", name, exported);
}
