/* For functions that take a format and arguments, as printf does, and keep the text. */
#ifndef WEIR_REPORTS_FORMATTED_H
#define WEIR_REPORTS_FORMATTED_H

#include "lib/base/buffer.h"

/* The text made from the enclosing function's `format` and `...`. The caller frees it. */
#define FORMATTED(format)                              \
    __extension__({                                    \
        struct buffer formatted = {0};                 \
        va_list arguments;                             \
        va_start(arguments, format);                   \
        buffer_vprintf(&formatted, format, arguments); \
        va_end(arguments);                             \
        buffer_take(&formatted);                       \
    })

#endif
