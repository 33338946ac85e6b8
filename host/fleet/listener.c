#include "host/fleet/listener.h"

#include <stdarg.h>
#include <stdio.h>

void listener_note(struct listener *listener, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    listener->note(listener, text);
}
