/* The part of Jinja that chat templates use, set up as transformers sets it up. A compiled
 * template may be rendered from any number of threads at once. */
#ifndef WEIR_TEMPLATE_TEMPLATE_H
#define WEIR_TEMPLATE_TEMPLATE_H

#include "lib/base/json.h"
#include "lib/base/quota.h"

struct template;

/* A construct that is not supported is refused by name, with its line. */
struct template *template_compile(const char *source, struct error *error);
void template_destroy(struct template *compiled);

/* Appends the text to `out`. `variables` is an object: messages, tools, add_generation_prompt,
 * bos_token and so on. `now_s`, in seconds since 1970, is the time that strftime_now shows. Fails
 * when the template raises an exception or passes its limits of work and memory. */
bool template_render(const struct template *compiled, const cJSON *variables, int64_t now_s,
                     struct buffer *out, struct error *error);

/* The same, within `quota`, where the text stays counted. It is also refused there when it takes
 * more steps than the quota's limit has bytes, so that a small limit means a short time. */
bool template_render_within(const struct template *compiled, const cJSON *variables, int64_t now_s,
                            struct quota *quota, struct buffer *out, struct error *error);

#endif
