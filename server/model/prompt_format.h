/* The prompts that some models build in their own Python code, written as chat templates. */
#ifndef WEIR_MODEL_PROMPT_FORMAT_H
#define WEIR_MODEL_PROMPT_FORMAT_H

#include <stdbool.h>

/* A message's text, whether its content is a string or a list of parts. */
#define TEXT_OF_MESSAGE_MACRO                                                                 \
    "{% macro text_of(message) %}"                                                            \
    "{% if message.content is string %}{{ message.content }}"                                 \
    "{% else %}{% for part in message.content or [] %}{{ part.text }}{% endfor %}{% endif %}" \
    "{% endmacro %}"

struct prompt_format {
    const char *source;
    bool outranks_files;       /* otherwise it serves only where the folder has no template */
    const char *telling_token; /* a tokenizer without it spells the format in another way */
    const char *stop_tokens[3];
};

/* NULL if this model has none. The folder's code is only searched, never run. */
const struct prompt_format *prompt_format_find(const char *model_type, const char *folder);

#endif
