#include "server/template/sandbox.h"

#include <stdalign.h>
#include <stdio.h>
#include <string.h>

enum {
    BLOCK_SIZE = 32 * 1024,
    BYTES_PER_STEP = 16,
};

struct sandbox_block {
    struct sandbox_block *next;
    alignas(int64_t) char bytes[];
};

bool sandbox_run(struct sandbox *sandbox, void (*task)(void *context), void *context,
                 struct error *error)
{
    sandbox->error = error;
    if (setjmp(sandbox->escape) != 0) {
        return false;
    }
    task(context);
    return true;
}

void sandbox_free(struct sandbox *sandbox)
{
    while (sandbox->blocks != NULL) {
        struct sandbox_block *next = sandbox->blocks->next;
        free(sandbox->blocks);
        sandbox->blocks = next;
    }
    quota_give_back(sandbox->quota, sandbox->block_bytes);
}

void sandbox_fail(struct sandbox *sandbox, const char *format, ...)
{
    struct buffer cause = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&cause, format, arguments);
    va_end(arguments);
    error_format(sandbox->error, "line %d: %s", sandbox->line, buffer_text(&cause));
    buffer_free(&cause);
    longjmp(sandbox->escape, 1);
}

void sandbox_raise(struct sandbox *sandbox, const char *message, size_t length)
{
    error_format(sandbox->error, "%.*s", (int)MIN(length, ERROR_MESSAGE_SIZE), message);
    longjmp(sandbox->escape, 1);
}

static void require_room(struct sandbox *sandbox, size_t count, size_t item_size)
{
    size_t size = 0;
    if (__builtin_mul_overflow(count, item_size, &size) || size > sandbox->bytes_left) {
        sandbox_fail(sandbox, "the template passed its limit of memory");
    }
}

static void take_from_quota(struct sandbox *sandbox, size_t size, size_t *counted)
{
    if (!quota_take(sandbox->quota, size)) {
        sandbox_fail(sandbox, "the template needs more memory than is allowed");
    }
    *counted += size;
}

static char *add_block(struct sandbox *sandbox, size_t size)
{
    require_room(sandbox, size, 1);
    take_from_quota(sandbox, size, &sandbox->block_bytes);
    sandbox->bytes_left -= size;
    struct sandbox_block *block = memory_resize(NULL, 1, sizeof *block + size);
    block->next = sandbox->blocks;
    sandbox->blocks = block;
    return block->bytes;
}

void *sandbox_allocate(struct sandbox *sandbox, size_t count, size_t item_size)
{
    require_room(sandbox, count, item_size);
    size_t size = roundup(MAX(count * item_size, 1), alignof(int64_t));
    if (size > BLOCK_SIZE / 4) {
        return add_block(sandbox, size);
    }
    if (size > sandbox->free_length) {
        sandbox->free_bytes = add_block(sandbox, BLOCK_SIZE);
        sandbox->free_length = BLOCK_SIZE;
    }
    sandbox->free_length -= size;
    return sandbox->free_bytes + sandbox->free_length;
}

void sandbox_spend(struct sandbox *sandbox, size_t steps)
{
    if (steps > sandbox->steps_left) {
        sandbox->steps_left = 0;
        sandbox_fail(sandbox, "the template passed its limit of work");
    }
    sandbox->steps_left -= steps;
}

void sandbox_spend_on_bytes(struct sandbox *sandbox, size_t length)
{
    sandbox_spend(sandbox, 1 + length / BYTES_PER_STEP);
}

void sandbox_enter(struct sandbox *sandbox)
{
    sandbox_spend(sandbox, 1);
    if (++sandbox->depth > SANDBOX_DEPTH_LIMIT) {
        sandbox_fail(sandbox, "the template nests more than %d deep", SANDBOX_DEPTH_LIMIT);
    }
}

void sandbox_leave(struct sandbox *sandbox)
{
    sandbox->depth--;
}

void sandbox_write(struct sandbox *sandbox, const char *bytes, size_t length)
{
    sandbox_spend_on_bytes(sandbox, length);
    require_room(sandbox, sandbox->out->length + length, 1);
    if (sandbox->out->length + length > sandbox->out_bytes) {
        size_t missing = sandbox->out->length + length - sandbox->out_bytes;
        take_from_quota(sandbox, MAX(missing, BLOCK_SIZE / 4), &sandbox->out_bytes);
    }
    buffer_append(sandbox->out, bytes, length);
}

void sandbox_write_text(struct sandbox *sandbox, const char *text)
{
    sandbox_write(sandbox, text, strlen(text));
}
