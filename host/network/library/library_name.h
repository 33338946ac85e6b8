#pragma once

#include "common/base/error.h"

/* What a library may be called, beside C, C++ and the standard headers of C and POSIX. */

/* How much of a name they leave to a generated header. */
enum name_freedom {
    NAME_FREE,
    NAME_FREE_IN_C,   /* "concept": only C++ takes it */
    NAME_FREE_AS_TAG, /* "exp": a function or variable, so there can be a "struct exp" */
    NAME_TAKEN,       /* "errno": a keyword, macro or type */
};

enum name_freedom name_freedom(const char *name);
/* Whether NAME.h, in a folder given with -I, is found in place of a standard header. */
bool name_hides_header(const char *name);
/* Whether libNAME.so, in a folder given with -L, is found in place of one of the system's. */
bool name_hides_library(const char *name);

MUST_USE bool check_library_name(const char *name, struct error *);
/* Refuses NAME_SUFFIX if the C library has it, since a program would get only one of the two. */
MUST_USE bool check_exported_name(const char *name, const char *suffix, struct error *);
