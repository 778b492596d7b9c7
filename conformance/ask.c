/* Prompts and request bodies. No check relies on a prompt being obeyed: they only invite a long
 * answer, and differ enough for their answers to be told apart. */
#include "conformance/ask.h"

#include "conformance/probe.h"

#include <assert.h>
#include <string.h>

#define SHORT_ANSWER_NS (500 * NS_PER_MS)
/* A target that is faster still is not asked for more. */
#define FASTEST_TOKEN_NS NS_PER_MS

enum {
    SHORT_LEAST_TOKENS = 8,
    SHORT_MOST_TOKENS = 24,
    LONG_LEAST_TOKENS = 8,
    PROMPT_ROOM_TOKENS = 160, /* for a topic's prompt inside a chat template */
};

static const struct {
    const char *marker;
    const char *rest;
} topics[TOPIC_COUNT] = {
    {"Vorquil", "sails the sea. Tell the long story."},
    {"Zandrip", "🌊🦀 请用中文写故事 🎉"},
    {"Kelmuth", "bakes bread. List every step."},
    {"Bryxol", "asks how engines work. Explain."},
    {"Thunvek", "needs a long poem on winter."},
    {"Jaspriq", "wants Python code that sorts."},
    {"Moldwyx", "studies Rome. Give its history."},
    {"Fegzarn", "plans a garden. Advise at length."},
};

/* Each is one token in the common vocabularies. */
static const char *const filler[] = {"time", "year", "work", "life", "hand", "part",
                                     "case", "week", "home", "room", "fact", "book",
                                     "side", "kind", "head", "line"};

/* Tried in turn, each on top of those before it, until the target takes a request. */
static const struct {
    const char *member;
    const char *new_name; /* NULL removes it */
} concessions[] = {
    {"stream_options", NULL},
    {"temperature", NULL},
    {"max_tokens", "max_completion_tokens"},
};

static const struct {
    const char *name;
    struct ask ask;
} bad_requests[BAD_REQUEST_COUNT] = {
    [BAD_JSON] = {"a body that is not JSON",
                  {.raw_body = "{\"model\": \"weir\", \"messages\": [{"}},
    [BAD_TYPES] = {"members of the wrong type",
                   {.members = "{\"messages\":7,\"prompt\":{},\"input\":{},\"text_input\":{}}"}},
    [BAD_VALUES] = {"values out of range", {.members = "{\"temperature\":-5,\"top_p\":7}"}},
    [BAD_EMPTY] = {"a request with no prompt",
                   {.members = "{\"messages\":null,\"prompt\":null,\"input\":null,"
                               "\"text_input\":null}"}},
    [BAD_MODEL] = {"an unknown model", {.members = "{\"model\":\"weir-no-such-model\"}"}},
    [BAD_PATH] = {"an unknown path", {.path = "/weir-no-such-path"}},
};

const char *ask_marker(int32_t topic)
{
    return topics[topic].marker;
}

char *ask_prompt(const struct ask *ask)
{
    if (ask->prompt != NULL) {
        return text_copy(ask->prompt);
    }
    return text_format("%s %s", topics[ask->topic].marker, topics[ask->topic].rest);
}

static void merge_members(cJSON *body, const char *members)
{
    struct error error;
    cJSON *object = json_parse(members, strlen(members), &error);
    assert(object != NULL);
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, object) {
        if (cJSON_IsNull(member)) {
            cJSON_DeleteItemFromObjectCaseSensitive(body, member->string);
        } else {
            json_set(body, member->string, cJSON_Duplicate(member, true));
        }
    }
    cJSON_Delete(object);
}

static void make_concessions(cJSON *body, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        cJSON *value = cJSON_DetachItemFromObjectCaseSensitive(body, concessions[index].member);
        if (value != NULL && concessions[index].new_name != NULL) {
            json_set(body, concessions[index].new_name, value);
        } else {
            cJSON_Delete(value);
        }
    }
}

static void follow_body(struct ask *ask, const cJSON *body)
{
    int64_t cap = MAX(json_get_integer(body, "max_tokens", 0),
                      json_get_integer(body, "max_completion_tokens", 0));
    int64_t choices = MAX(json_get_integer(body, "n", 1), ask->choices);
    ask->tokens = (int32_t)MIN(MAX(cap, 0), INT32_MAX);
    ask->choices = (int32_t)MIN(choices, INT16_MAX);
}

char *ask_body(struct run *run, struct ask *ask)
{
    if (ask->raw_body != NULL) {
        return text_copy(ask->raw_body);
    }
    struct buffer text = {0};
    for (int32_t word = 0; word < ask->filler_words; word++) {
        buffer_printf(&text, "%s ", filler[random_next(&run->random) % COUNT_OF(filler)]);
    }
    char *prompt_text = ask_prompt(ask);
    buffer_append_text(&text, prompt_text);
    free(prompt_text);

    struct prompt prompt = {.text = buffer_text(&text),
                            .max_tokens = ask->tokens,
                            .stream = ask->stream,
                            .ignore_eos = ask->ignore_eos};
    cJSON *body = ask->dialect->encode(run->target->model, &prompt);
    if (ask->dialect != &embeddings_dialect) {
        json_set(body, "temperature", cJSON_CreateNumber(0));
    }
    make_concessions(body, run->baseline.concessions);
    target_apply_extra_body(run->target, body);
    if (ask->members != NULL) {
        merge_members(body, ask->members);
    }
    if (run->target->extra_body != NULL && ask->dialect != &embeddings_dialect) {
        follow_body(ask, body);
    }
    buffer_truncate(&text, 0);
    json_write(&text, body);
    cJSON_Delete(body);
    return buffer_take(&text);
}

bool ask_concede(struct run *run)
{
    if (run->baseline.concessions == COUNT_OF(concessions)) {
        return false;
    }
    run->baseline.concessions++;
    return true;
}

int32_t ask_tokens_in(const struct run *run, int64_t duration_ns, int32_t least, int32_t most)
{
    int64_t tokens = duration_ns / MAX(run->baseline.token_ns, 1);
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
        .tokens = ask_tokens_in(check->run, SHORT_ANSWER_NS, SHORT_LEAST_TOKENS, SHORT_MOST_TOKENS),
    };
}

struct ask answer_of(const struct check_context *check, int32_t tokens, bool stream)
{
    const struct run *run = check->run;
    if (run->target->max_context > 0) {
        tokens = MIN(tokens, run->target->max_context - PROMPT_ROOM_TOKENS);
    }
    if (run->baseline.refused_cap > 0) {
        tokens = MIN(tokens, run->baseline.refused_cap / 2);
    }
    return (struct ask){.stream = stream,
                        .tokens = MAX(tokens, LONG_LEAST_TOKENS),
                        .ignore_eos = run->baseline.takes_ignore_eos};
}

struct ask long_answer(const struct check_context *check, int64_t duration_ns, bool stream)
{
    int64_t most = duration_ns / FASTEST_TOKEN_NS;
    return answer_of(check, ask_tokens_in(check->run, duration_ns, 0, (int32_t)most), stream);
}

bool ask_shorter(const struct probe *probe)
{
    struct baseline *baseline = &probe->run->baseline;
    if (!probe_was_refused(probe) || probe->ask.tokens <= SHORT_MOST_TOKENS) {
        return false;
    }
    baseline->refused_cap = probe->ask.tokens;
    return true;
}

struct ask bad_request(const struct check_context *check, enum bad_request kind, bool stream)
{
    struct ask ask = bad_requests[kind].ask;
    if (kind == BAD_MODEL && check->run->target->dialect == &triton_dialect) {
        ask.path = "/v2/models/weir-no-such-model/generate";
    }
    ask.stream = stream;
    ask.tokens = 1;
    ask.special = true;
    return ask;
}

const char *bad_request_name(enum bad_request kind)
{
    return bad_requests[kind].name;
}
