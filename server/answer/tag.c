#include "server/answer/tag.h"

enum tag_progress tag_watch_add(struct tag_watch *watch, const char *tag, char byte)
{
    if (byte == tag[watch->matched]) {
        watch->matched++;
    } else if (watch->matched > 0 || !is_white_space(byte)) {
        return TAG_MISSED;
    }
    buffer_append_char(&watch->held, byte);
    return tag[watch->matched] == '\0' ? TAG_FOUND : TAG_POSSIBLE;
}

void tag_watch_clear(struct tag_watch *watch)
{
    buffer_truncate(&watch->held, 0);
    watch->matched = 0;
}
