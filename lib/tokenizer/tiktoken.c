/* Reads a tiktoken file: a line for each token, with its bytes in base64 and its rank. */
#include "lib/base/base64.h"
#include "lib/base/utf8.h"
#include "lib/tokenizer/plain_file.h"

#include <string.h>

/* The rank is also the id. Every published file has its lines in that order. */
static bool read_line(struct plain_file *file, const char **at)
{
    size_t id = file->pieces.count;
    size_t offset = file->bytes.length;
    size_t encoded_length = strcspn(*at, " \t\r\n");
    const char *rank = *at + encoded_length + strspn(*at + encoded_length, " \t");
    size_t digits = strspn(rank, "0123456789");
    if (digits == 0 || strtoull(rank, NULL, 10) != id ||
        !base64_decode(&file->bytes, *at, encoded_length)) {
        return false;
    }
    size_t length = file->bytes.length - offset;
    *ARRAY_ADD(&file->pieces) = (struct plain_piece){offset, length, PIECE_NORMAL, -(double)id};
    *at = rank + digits;
    return length > 0 && length <= PIECE_LENGTH_LIMIT && strcspn(*at, " \t\r\n") == 0;
}

bool tiktoken_parse(struct plain_file *file, const struct buffer *content, struct error *error)
{
    const char *at = buffer_text(content);
    const char *end = at + content->length;
    at += utf8_bom_length(at, content->length);
    while ((at += strspn(at, " \t\r\n")) < end) {
        size_t id = file->pieces.count;
        if (!read_line(file, &at)) {
            return error_set(error, "token %zu must be 1 to %d bytes in base64, and the rank %zu",
                             id, PIECE_LENGTH_LIMIT, id);
        }
    }
    return true;
}
