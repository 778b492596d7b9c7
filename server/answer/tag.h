/* Watches text, a byte at a time, for a tag such as </think> and the white space before it. */
#ifndef WEIR_ANSWER_TAG_H
#define WEIR_ANSWER_TAG_H

#include "lib/base/buffer.h"

/* All zero is a watch that holds nothing. */
struct tag_watch {
    struct buffer held; /* white space, then the start of the tag */
    size_t matched;     /* bytes of the tag */
};

enum tag_progress {
    TAG_POSSIBLE, /* the byte is held */
    TAG_FOUND,    /* the byte is held, and ends the tag */
    TAG_MISSED,   /* the byte is not taken, and what is held is ordinary text */
};

/* The first byte of `tag` must not occur in it again, so no tag can begin within a miss. */
enum tag_progress tag_watch_add(struct tag_watch *watch, const char *tag, char byte);
void tag_watch_clear(struct tag_watch *watch);

static inline bool is_white_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

#endif
