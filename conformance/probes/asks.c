#include "conformance/probes/asks.h"

#include "conformance/probes/baseline.h"
#include "conformance/probes/context.h"

#define SHORT_ANSWER_NS (500 * NS_PER_MS)
/* A target that is faster still is not asked for more. */
#define FASTEST_TOKEN_NS NS_PER_MS
#define OVERSIZE_NS (5 * NS_PER_S)

enum {
    MIN_SHORT_TOKENS = 8,
    MAX_SHORT_TOKENS = 24,
    PROMPT_ROOM_TOKENS = 160,   /* for a topic's prompt inside a chat template */
    MIN_OVERSIZE_WORDS = 8192,  /* few models take less */
    MAX_OVERSIZE_WORDS = 40000, /* over the usual 32k */
    MAX_KNOWN_CONTEXT = 1100000,
};

int32_t tokens_in(const struct check_context *check, int64_t duration_ns, int32_t least,
                  int32_t most)
{
    int64_t tokens = duration_ns / MAX(check->traits.token_ns, 1);
    return (int32_t)MIN(MAX(tokens, least), most);
}

struct ask tiny_answer(bool stream)
{
    return (struct ask){.stream = stream, .tokens = 1};
}

struct ask short_answer(const struct check_context *check, int32_t topic, bool stream)
{
    return (struct ask){
        .stream = stream,
        .topic = topic % TOPIC_COUNT,
        .tokens = tokens_in(check, SHORT_ANSWER_NS, MIN_SHORT_TOKENS, MAX_SHORT_TOKENS),
    };
}

struct ask answer_of(const struct check_context *check, int32_t tokens, bool stream)
{
    if (check->target->max_context > 0) {
        tokens = MIN(tokens, check->target->max_context - PROMPT_ROOM_TOKENS);
    }
    if (check->traits.refused_cap > 0) {
        tokens = MIN(tokens, check->traits.refused_cap / 2);
    }
    return (struct ask){.stream = stream,
                        .tokens = MAX(tokens, MIN_SHORT_TOKENS),
                        .ignore_eos = target_takes(check->target, FEATURE_IGNORE_EOS)};
}

struct ask long_answer(const struct check_context *check, int64_t duration_ns, bool stream)
{
    int64_t most = duration_ns / FASTEST_TOKEN_NS;
    return answer_of(check, tokens_in(check, duration_ns, 0, (int32_t)most), stream);
}

struct ask bad_request(enum flaw flaw, bool stream)
{
    static const char *const names[FLAW_COUNT] = {
        [FLAW_JSON] = "a body that is not JSON", [FLAW_TYPES] = "a member of the wrong type",
        [FLAW_VALUES] = "values out of range",   [FLAW_NO_PROMPT] = "a request with no prompt",
        [FLAW_MODEL] = "an unknown model",       [FLAW_PATH] = "an unknown path",
    };
    return (struct ask){.label = names[flaw], .stream = stream, .tokens = 1, .flaw = flaw};
}

struct ask oversize_request(struct check_context *check, bool stream)
{
    struct ask ask = {.label = "a very long prompt", .stream = stream, .tokens = 1};
    int32_t context = check->target->max_context;
    int32_t affordable = baseline_prompt_words(check, OVERSIZE_NS);
    if (context > 0) {
        ask.filler_words = context <= MAX_KNOWN_CONTEXT ? context + context / 4 : 0;
    } else if (affordable >= MIN_OVERSIZE_WORDS) {
        ask.filler_words = MIN(affordable, MAX_OVERSIZE_WORDS);
    }
    return ask;
}

struct ask with_purpose(struct ask ask, enum purpose purpose)
{
    ask.purpose = purpose;
    return ask;
}

const struct dialect *embeddings_route(const struct check_context *check)
{
    return check->target->dialect->generates ? &embeddings_dialect : NULL;
}

bool lower_refused_cap(struct check_context *check, const struct record *record)
{
    if (!record_was_refused(record) || record->ask.tokens <= MAX_SHORT_TOKENS) {
        return false;
    }
    check->traits.refused_cap = record->ask.tokens;
    record->probe->record->ask.purpose = PURPOSE_MEASUREMENT;
    return true;
}
