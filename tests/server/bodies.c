#include "tests/server/bodies.h"

#include "lib/base/text.h"

static struct text_list kept;

static const char *keep(struct buffer *text)
{
    return *ARRAY_ADD(&kept) = buffer_take(text);
}

const char *repeated(const char *text, size_t count)
{
    struct buffer out = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_append_text(&out, text);
    }
    return keep(&out);
}

const char *numbers(int first, int count, const char *between)
{
    struct buffer out = {0};
    for (int i = 0; i < count; i++) {
        buffer_printf(&out, "%s%d", i > 0 ? between : "", first + i);
    }
    return keep(&out);
}
