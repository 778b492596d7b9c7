/* What conformance/ask.c used before struct request. Delete this and old_prompt.c with that use. */
#ifndef WEIR_CLIENT_OLD_PROMPT_H
#define WEIR_CLIENT_OLD_PROMPT_H

#include "lib/client/target/target.h"

struct prompt {
    const char *text;
    int32_t max_tokens;
    bool stream;
    bool ignore_eos;
};

cJSON *old_prompt_encode(const struct dialect *dialect, char *model, const struct prompt *prompt);
void target_apply_extra_body(const struct target *target, cJSON *body);

/* For ask->dialect->encode(model, prompt). */
#define encode(model, prompt) name ? old_prompt_encode(ask->dialect, model, prompt) : NULL

#endif
