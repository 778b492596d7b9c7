/* The memory and the limits of one compilation or one rendering, which one thread owns. Memory is
 * released only all at once, so a failure can jump straight back to sandbox_run. */
#ifndef WEIR_TEMPLATE_SANDBOX_H
#define WEIR_TEMPLATE_SANDBOX_H

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/quota.h"

#include <setjmp.h>
#include <stdint.h>

enum {
    SANDBOX_DEPTH_LIMIT = 600
};

struct sandbox_block;

struct sandbox {
    size_t steps_left;
    size_t bytes_left;
    struct buffer *out;  /* the text so far; its end also serves for building strings */
    int line;            /* of the template, for messages */
    struct quota *quota; /* or NULL */
    /* The rest starts as zero. */
    size_t block_bytes; /* these two are counted in the quota */
    size_t out_bytes;
    int depth;
    struct sandbox_block *blocks;
    char *free_bytes;
    size_t free_length;
    struct error *error;
    jmp_buf escape;
};

/* False when `task` called sandbox_fail or sandbox_raise. */
bool sandbox_run(struct sandbox *sandbox, void (*task)(void *context), void *context,
                 struct error *error);
void sandbox_free(struct sandbox *sandbox);

/* sandbox_fail names the line; sandbox_raise passes on the template's own words. */
PRINTF_LIKE(2, 3) _Noreturn void sandbox_fail(struct sandbox *sandbox, const char *format, ...);
_Noreturn void sandbox_raise(struct sandbox *sandbox, const char *message, size_t length);

/* Not zeroed. */
NEVER_NULL void *sandbox_allocate(struct sandbox *sandbox, size_t count, size_t item_size);
#define SANDBOX_NEW(sandbox, type, count) \
    ((type *)sandbox_allocate((sandbox), (count), sizeof(type)))

/* Each fails once its limit is passed. Whatever takes time in proportion to a length pays for it.
 */
void sandbox_spend(struct sandbox *sandbox, size_t steps);
void sandbox_spend_on_bytes(struct sandbox *sandbox, size_t length);
void sandbox_enter(struct sandbox *sandbox);
void sandbox_leave(struct sandbox *sandbox);

void sandbox_write(struct sandbox *sandbox, const char *bytes, size_t length);
void sandbox_write_text(struct sandbox *sandbox, const char *text);

#endif
