/* Whole files. Every error names the path. */
#ifndef WEIR_BASE_FILE_H
#define WEIR_BASE_FILE_H

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#include <stdio.h>

bool file_exists(const char *path);
bool file_is_folder(const char *path);

/* Appends the content to `out`. More than `size_limit` bytes is an error. */
bool file_read(const char *path, size_t size_limit, struct buffer *out, struct error *error);

/* Whether both paths lead, by any links, to one regular file, or to where one would be made. */
bool file_is_same(const char *first, const char *second);

/* A device, a pipe, or a stream that the shell opened, such as /dev/stdout. */
bool file_is_written_in_place(const char *path);

/* A file that replaces `path` whole or not at all: it is written beside it, synced and renamed.
 * A link is followed. It also takes the place, and the mode, of a file that was set aside. */
struct file_draft {
    FILE *stream; /* write here; file_draft_commit reports any failed write */
    char *path;
    char *draft_path; /* NULL when written in place */
};

bool file_draft_open(struct file_draft *draft, const char *path, struct error *error);
bool file_draft_commit(struct file_draft *draft, struct error *error);
void file_draft_discard(struct file_draft *draft);

bool file_replace(const char *path, const void *bytes, size_t length, struct error *error);

/* Moves a file that is about to be replaced to file_aside(path), which the caller frees; and back.
 */
bool file_set_aside(const char *path, struct error *error);
void file_put_back(const char *path);
char *file_aside(const char *path);

/* Whether file_replace could write there now. Changes nothing. */
bool file_check_writable(const char *path, struct error *error);

#endif
