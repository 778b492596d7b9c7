#include "server/grammar/compilation.h"

#include <stdarg.h>
#include <stdio.h>

bool compilation_charge(struct compilation *compilation, size_t work)
{
    if (work > compilation->work_left) {
        compilation_fail(compilation, "the schema is too large or too complex to compile");
    } else {
        compilation->work_left -= work;
    }
    return !compilation->failed;
}

void compilation_fail(struct compilation *compilation, const char *format, ...)
{
    if (!compilation->failed) {
        char message[ERROR_MESSAGE_SIZE];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(message, sizeof message, format, arguments);
        va_end(arguments);
        error_format(compilation->error, "%s", message);
        compilation->failed = true;
    }
}
