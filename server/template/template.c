/* The entry points, and the limits that they set. */
#include "server/template/template.h"

#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "server/template/interpreter.h"

#include <string.h>

#define SOURCE_LENGTH_LIMIT MIB
#define BASE_BYTES (64 * MIB)

/* A rendering's allowance grows with its variables, so that a long conversation always fits and a
 * template that runs away on a short one is stopped within a fraction of a second. */
enum {
    BASE_STEPS = 20 * 1000 * 1000,
    STEPS_PER_VALUE = 1000,
    STEPS_PER_BYTE = 8,
    BYTES_PER_VALUE = 1024,
    BYTES_PER_BYTE = 32,
};

struct compilation {
    struct template *compiled;
    const char *source;
};

struct rendering {
    struct interpreter interpreter;
    const struct template *compiled;
    const cJSON *variables;
};

static void compile(void *context)
{
    const struct compilation *compilation = context;
    template_parse(compilation->compiled, compilation->source);
}

struct template *template_compile(const char *source, struct error *error)
{
    size_t length = strlen(source);
    if (length > SOURCE_LENGTH_LIMIT) {
        error_format(error, "the template is larger than the limit of %s",
                     units_bytes(SOURCE_LENGTH_LIMIT).text);
        return NULL;
    }
    if (utf8_valid_prefix(source, length) < length) {
        error_format(error, "the template is not valid UTF-8");
        return NULL;
    }
    struct buffer strings = {0};
    struct template *compiled = MEMORY_NEW(struct template, 1);
    compiled->sandbox = (struct sandbox){BASE_STEPS, BASE_BYTES, &strings};
    if (!sandbox_run(&compiled->sandbox, compile, &(struct compilation){compiled, source}, error)) {
        template_destroy(compiled);
        compiled = NULL;
    }
    buffer_free(&strings);
    return compiled;
}

void template_destroy(struct template *compiled)
{
    if (compiled != NULL) {
        sandbox_free(&compiled->sandbox);
        free(compiled);
    }
}

static void allow_for(struct sandbox *sandbox, const cJSON *item)
{
    for (; item != NULL; item = item->next) {
        size_t length = (item->string != NULL ? strlen(item->string) : 0) +
                        (item->valuestring != NULL ? strlen(item->valuestring) : 0);
        sandbox->steps_left += STEPS_PER_VALUE + STEPS_PER_BYTE * length;
        sandbox->bytes_left += BYTES_PER_VALUE + BYTES_PER_BYTE * length;
        allow_for(sandbox, item->child);
    }
}

static void render(void *context)
{
    struct rendering *rendering = context;
    interpreter_run(&rendering->interpreter, rendering->compiled, rendering->variables);
}

bool template_render(const struct template *compiled, const cJSON *variables, int64_t now_s,
                     struct buffer *out, struct error *error)
{
    return template_render_within(compiled, variables, now_s, NULL, out, error);
}

bool template_render_within(const struct template *compiled, const cJSON *variables, int64_t now_s,
                            struct quota *quota, struct buffer *out, struct error *error)
{
    size_t start = out->length;
    struct rendering rendering = {
        {{BASE_STEPS, BASE_BYTES + start, out}, now_s}, compiled, variables};
    struct sandbox *sandbox = &rendering.interpreter.sandbox;
    allow_for(sandbox, variables != NULL ? variables->child : NULL);
    size_t quota_steps = quota != NULL ? quota->limit : SIZE_MAX;
    bool quota_binds = quota_steps < sandbox->steps_left;
    sandbox->steps_left = MIN(sandbox->steps_left, quota_steps);
    sandbox->quota = quota;
    bool rendered = sandbox_run(sandbox, render, &rendering, error);
    if (!rendered && quota_binds && sandbox->steps_left == 0) {
        quota->refusal = QUOTA_TOO_LARGE;
    }
    if (!rendered) {
        buffer_truncate(out, start);
    }
    sandbox_free(sandbox);
    free(rendering.interpreter.hidden.items);
    return rendered;
}
