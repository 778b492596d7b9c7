#include "conformance/probes/encode.h"

#include "conformance/scenario/scenario.h"

#include <assert.h>

#define USUAL_TEMPERATURE 0.8
#define FORCING_BIAS 100 /* the most that the API allows */
#define CITY_SCHEMA                                                                                \
    "{\"type\":\"object\",\"properties\":{\"city\":{\"type\":\"string\"}},\"required\":[\"city\"]" \
    "}"

enum {
    MAX_LOGPROBS = 20 /* likewise */
};

static const struct request_tool tools[] = {{"get_weather", NULL, CITY_SCHEMA},
                                            {"get_time", NULL, CITY_SCHEMA}};

static const struct dialect *dialect_of(const struct target *target, const struct ask *ask)
{
    return ask->dialect != NULL ? ask->dialect : target->dialect;
}

static struct target addressee(const struct target *target, const struct ask *ask)
{
    static char unknown_model[] = "weir-no-such-model";
    struct target copy = *target;
    copy.model = ask->flaw == FLAW_MODEL ? unknown_model : copy.model;
    return copy;
}

static char *make_text(const struct ask *ask)
{
    struct buffer text = {0};
    scenario_append_filler(&text, ask->filler_words, ask->filler_seed);
    char *prompt = ask_prompt(ask);
    buffer_append_text(&text, prompt);
    free(prompt);
    return buffer_take(&text);
}

/* What no typed request can say, because no API allows it. NULL for most. */
static cJSON *make_members(const struct ask *ask, const struct dialect *dialect)
{
    cJSON *members = NULL;
    if (ask->flaw == FLAW_TYPES || ask->flaw == FLAW_NO_PROMPT) {
        members = cJSON_CreateObject();
        json_set(members, dialect->prompt_member,
                 ask->flaw == FLAW_TYPES ? cJSON_CreateTrue() : cJSON_CreateNull());
    } else if (ask->extra == EXTRA_UNKNOWN_MEMBER) {
        members = cJSON_CreateObject();
        cJSON_AddFalseToObject(members, "early_stopping"); /* as in the field report */
    }
    return members;
}

static struct request make_request(const struct ask *ask, const struct token_bias *bias)
{
    bool samples = ask->sampling == SAMPLING_SEEDED || ask->sampling == SAMPLING_RANDOM;
    return (struct request){
        .dialect = ask->dialect,
        .stream = ask->stream,
        .batch = ask->prompts,
        .batch_count = ask->prompts != NULL ? (size_t)ask->choices : 0,
        .max_tokens = ask->tokens,
        .other_cap_name = ask->extra == EXTRA_OTHER_CAP_NAME,
        .ignore_eos = ask->ignore_eos,
        .stops = &ask->stop,
        .stop_count = ask->stop != NULL,
        .has_temperature = true,
        .temperature = samples ? USUAL_TEMPERATURE : 0,
        .has_seed = ask->sampling == SAMPLING_SEEDED,
        .seed = ask->topic + 1,
        .choices = ask->prompts != NULL ? 0 : ask->choices,
        .logprobs = ask->extra == EXTRA_LOGPROBS ? MAX_LOGPROBS : 0,
        .biases = bias,
        .bias_count = ask->sampling == SAMPLING_FORCED,
        .thinking = ask->extra == EXTRA_REASONING,
        .tools = tools,
        .tool_count = ask->tools != TOOLS_NONE ? COUNT_OF(tools) : 0,
        .tool_choice = ask->tools == TOOLS_REQUIRED ? TOOL_CHOICE_REQUIRED : TOOL_CHOICE_DEFAULT,
        .base64 = ask->extra == EXTRA_BASE64,
    };
}

void encode_ask(const struct target *target, const struct ask *ask, struct encoded_request *encoded)
{
    const struct dialect *dialect = dialect_of(target, ask);
    struct token_bias bias = {ask->first_forced + ask->topic, FORCING_BIAS};
    struct request request = make_request(ask, &bias);
    char *text = ask->prompts == NULL ? make_text(ask) : NULL;
    cJSON *members = make_members(ask, dialect);
    request.text = text;
    request.members = members;
    if (ask->flaw == FLAW_VALUES) {
        request.temperature = -5;
        request.top_p = dialect_can(dialect, FEATURE_TOP_P) ? 7 : 0;
    }
    struct target to = addressee(target, ask);
    bool is_carried UNUSED = request_encode(&request, &to, encoded, &(struct error){0});
    assert(is_carried);
    if (ask->flaw == FLAW_JSON) {
        buffer_truncate(&encoded->body, 0);
        buffer_printf(&encoded->body, "{\"%s\": [{", dialect->prompt_member);
    }
    cJSON_Delete(members);
    free(text);
}

char *encode_url(const struct target *target, const struct ask *ask)
{
    const struct dialect *dialect = dialect_of(target, ask);
    if (ask->flaw == FLAW_PATH) {
        return target_locate(target, dialect->paths_from_root ? target->root : target->base,
                             "/weir-no-such-path");
    }
    struct target to = addressee(target, ask);
    return target_endpoint(&to, dialect, ask->stream);
}
