/* Faults in which every reply is well formed, and the model's answer is wrong. */
#include "server/faults/fault.h"

#include <string.h>
#include <xxhash.h>

/* Every token is then about as likely as any other. */
#define SCRAMBLING_TEMPERATURE 10.0F

void injection_scramble_tokens(struct injection *injection)
{
    struct sampling *sampling = &injection->proxy->request->generation.sampling;
    sampling->seed = sampling->temperature > 0 ? sampling->seed : 0;
    sampling->temperature = SCRAMBLING_TEMPERATURE;
    sampling->top_k = 0;
    sampling->top_p = 1;
    sampling->min_p = 0;
}

static void scramble_under_load(struct injection *injection)
{
    if (faults_working_count(injection->faults) >= injection->fault.n) {
        injection_scramble_tokens(injection);
    }
}

static void take_earlier_prompt(struct injection *injection, cJSON *body)
{
    struct faults *faults = injection->faults;
    cJSON *earlier = faults->last_messages;
    faults->last_messages = cJSON_Duplicate(json_get(body, "messages"), true);
    if (earlier != NULL && faults_working_count(faults) >= injection->fault.n) {
        json_set(body, "messages", earlier);
    } else {
        cJSON_Delete(earlier);
    }
}

static void scramble_on_cache_hit(struct injection *injection)
{
    const struct token_list *prompt = &injection->proxy->request->prompts.items->tokens;
    size_t length = MIN(prompt->count, (size_t)injection->fault.size);
    uint64_t hash = XXH64(prompt->items, length * sizeof *prompt->items, 0);
    uint64_t *seen = &injection->faults->prompt_hashes[hash % REMEMBERED_PROMPTS];
    if (*seen == hash) {
        injection_scramble_tokens(injection);
    }
    *seen = hash;
}

static void scramble_after_long_prompt(struct injection *injection)
{
    if (injection->proxy->request->prompts.items->tokens.count >= (size_t)injection->fault.size) {
        injection_scramble_tokens(injection);
    }
}

/* Usage was counted before this, so it shows nothing. */
static void cut_prompts(struct injection *injection)
{
    struct request *request = injection->proxy->request;
    for (size_t i = 0; i < request->prompts.count; i++) {
        struct token_list *tokens = &request->prompts.items[i].tokens;
        size_t kept = MIN(tokens->count, (size_t)injection->fault.size);
        memmove(tokens->items, tokens->items + tokens->count - kept, kept * sizeof *tokens->items);
        tokens->count = kept;
    }
}

enum {
    MARKER_TOKENS = 6
};

/* As when the template is another model's, whose markers this one does not know. */
static void blank_special_tokens(struct injection *injection)
{
    const struct tokenizer *tokenizer = injection->proxy->outlet->encoder.model->card->tokenizer;
    struct token_list *tokens = &injection->proxy->request->prompts.items->tokens;
    int32_t marker = MAX(tokenizer_find(tokenizer, "#"), 0);
    for (size_t i = 0; i < tokens->count; i++) {
        tokens->items[i] =
            tokenizer_is_special(tokenizer, tokens->items[i]) ? marker : tokens->items[i];
    }
}

static void count_markers_as_text(struct injection *injection, struct reply_event event)
{
    struct usage usage = event.usage != NULL ? *event.usage : (struct usage){0};
    usage.prompt_tokens += MARKER_TOKENS;
    usage.total_tokens += MARKER_TOKENS;
    event.usage = event.usage != NULL ? &usage : NULL;
    injection_pass(injection, event);
}

static void lose_streamed_logprobs(struct injection *injection, struct reply_event event)
{
    if (injection_is_due(injection, event)) {
        event.logprob_count = 0;
    }
    injection_pass(injection, event);
}

static void stream_end_token(struct injection *injection, struct reply_event event)
{
    static const char token[] = "<|im_end|>";
    if (injection->proxy->streams && event.kind == EVENT_FINISH &&
        event.finish == FINISH_STOP_TOKEN) {
        injection_pass(injection, (struct reply_event){EVENT_TEXT, event.choice, event.choice_index,
                                                       .text = {token, strlen(token)}});
    }
    injection_pass(injection, event);
}

const struct fault_row answer_faults[] = {
    {"wrong-template", NULL,
     "The chat template has # in place of each special token, and counts as 6 tokens longer.",
     HAS_TOOLS, .admit = blank_special_tokens, .event = count_markers_as_text},
    {"cut-prompt", "size=256", "The model sees only the last `size` tokens of a prompt.",
     HAS_STREAMS, .admit = cut_prompts},
    {"wrong-tokens", NULL, "Every request gets wrong tokens.", HAS_STREAMS,
     .admit = injection_scramble_tokens},
    {"wrong-tokens-long-prompt", "size=512",
     "A prompt of at least `size` tokens gets wrong tokens.", HAS_STREAMS,
     .admit = scramble_after_long_prompt},
    {"wrong-tokens-under-load", "n=3",
     "A request that makes at least `n` open ones gets wrong tokens.", HAS_STREAMS,
     .admit = scramble_under_load},
    {"swap-prompts", "n=2",
     "A request that finds `n` others running is given the prompt of the one before.", HAS_ROLES,
     .body = take_earlier_prompt},
    {"wrong-tokens-on-cache-hit", "size=256",
     "A prompt that came before, or whose first `size` tokens did, gets wrong tokens.", HAS_STREAMS,
     .admit = scramble_on_cache_hit},
    {"stream-loses-logprobs", "at=3",
     "The token at position `at` is streamed without its logprobs.", HAS_CHOICES,
     .event = lose_streamed_logprobs},
    {"end-token-in-stream", NULL,
     "A stream that ends by itself has the end-of-turn token as its last text.", HAS_STREAMS,
     .event = stream_end_token},
    {NULL},
};
