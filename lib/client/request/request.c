/* What a request holds. */
#include "lib/client/request/request.h"

#include "lib/client/target/profile.h"

const char *feature_name(enum feature feature)
{
    static const char *const names[FEATURE_COUNT] = {
        [FEATURE_IGNORE_EOS] = "ignore_eos",
        [FEATURE_CAP] = "max_tokens",
        [FEATURE_STREAM_USAGE] = "stream_options",
        [FEATURE_TEMPERATURE] = "temperature",
        [FEATURE_NO_ECHO] = "exclude_input_in_output",
        [FEATURE_NO_STORE] = "store",
        [FEATURE_SMALL_CAP] = "a small cap",
        [FEATURE_THINKING] = "enable_thinking",
        [FEATURE_OTHER_CAP] = "max_completion_tokens",
        [FEATURE_TOP_P] = "top_p",
        [FEATURE_SEED] = "seed",
        [FEATURE_STOPS] = "stop",
        [FEATURE_CHOICES] = "n",
        [FEATURE_LOGPROBS] = "logprobs",
        [FEATURE_LOGIT_BIAS] = "logit_bias",
        [FEATURE_TOOL_CHOICE] = "tool_choice",
        [FEATURE_TOOLS] = "tools",
        [FEATURE_JSON_OBJECT] = "json_object",
        [FEATURE_JSON_SCHEMA] = "json_schema",
        [FEATURE_BASE64] = "encoding_format",
        [FEATURE_IMAGES] = "image_url",
        [FEATURE_TOOL_CALLS] = "tool_calls",
        [FEATURE_BATCH] = "a list of prompts",
    };
    return names[feature];
}

static unsigned message_features(const struct request_message *message)
{
    unsigned features = message->call_count > 0 ? FEATURE_BIT(FEATURE_TOOL_CALLS) : 0;
    for (size_t i = 0; i < message->part_count; i++) {
        features |= message->parts[i].image_url != NULL ? FEATURE_BIT(FEATURE_IMAGES) : 0;
    }
    return features;
}

unsigned request_features(const struct request *request, const struct dialect *dialect)
{
    bool has_cap = request->max_tokens > 0;
    const bool uses[FEATURE_COUNT] = {
        [FEATURE_IGNORE_EOS] = request->ignore_eos,
        [FEATURE_CAP] = (has_cap || dialect->default_cap > 0) && !request->other_cap_name,
        [FEATURE_STREAM_USAGE] = request->stream && dialect->stream_path != NULL,
        [FEATURE_TEMPERATURE] = request->has_temperature,
        [FEATURE_NO_ECHO] = true,
        [FEATURE_NO_STORE] = true,
        [FEATURE_SMALL_CAP] = has_cap && request->max_tokens < PROFILE_USUAL_MIN_CAP,
        [FEATURE_THINKING] = request->thinking,
        [FEATURE_OTHER_CAP] = has_cap && request->other_cap_name,
        [FEATURE_TOP_P] = request->top_p > 0,
        [FEATURE_SEED] = request->has_seed,
        [FEATURE_STOPS] = request->stop_count > 0,
        [FEATURE_CHOICES] = request->choices > 1,
        [FEATURE_LOGPROBS] = request->logprobs > 0,
        [FEATURE_LOGIT_BIAS] = request->bias_count > 0,
        [FEATURE_TOOL_CHOICE] = request->tool_choice != TOOL_CHOICE_DEFAULT,
        [FEATURE_TOOLS] = request->tool_count > 0,
        [FEATURE_JSON_OBJECT] = request->format == ANSWER_JSON_OBJECT,
        [FEATURE_JSON_SCHEMA] = request->format == ANSWER_JSON_SCHEMA,
        [FEATURE_BASE64] = request->base64,
        [FEATURE_BATCH] = request->batch_count > 0,
    };
    unsigned features = 0;
    for (int i = 0; i < FEATURE_COUNT; i++) {
        features |= uses[i] ? FEATURE_BIT(i) : 0;
    }
    for (size_t i = 0; i < request->message_count; i++) {
        features |= message_features(&request->messages[i]);
    }
    return features;
}

static void remove_option(struct request *request, enum feature feature)
{
    switch (feature) {
    case FEATURE_OTHER_CAP:
        request->other_cap_name = false;
        break;
    case FEATURE_TOP_P:
        request->top_p = 0;
        break;
    case FEATURE_SEED:
        request->has_seed = false;
        break;
    case FEATURE_STOPS:
        request->stop_count = 0;
        break;
    case FEATURE_CHOICES:
        request->choices = 0;
        break;
    case FEATURE_LOGPROBS:
        request->logprobs = 0;
        break;
    case FEATURE_LOGIT_BIAS:
        request->bias_count = 0;
        break;
    case FEATURE_TOOLS:
        request->tool_count = 0;
        request->tool_choice = TOOL_CHOICE_DEFAULT;
        break;
    case FEATURE_TOOL_CHOICE:
        request->tool_choice = TOOL_CHOICE_DEFAULT;
        break;
    case FEATURE_JSON_OBJECT:
        request->format = request->format == ANSWER_JSON_OBJECT ? ANSWER_TEXT : request->format;
        break;
    case FEATURE_JSON_SCHEMA:
        request->format = request->format == ANSWER_JSON_SCHEMA ? ANSWER_TEXT : request->format;
        break;
    case FEATURE_BASE64:
        request->base64 = false;
        break;
    default:
        break;
    }
}

struct request request_without(const struct request *request, unsigned features)
{
    struct request rest = *request;
    for (int i = 0; i < FEATURE_COUNT; i++) {
        if ((features & FEATURE_BIT(i)) != 0) {
            remove_option(&rest, (enum feature)i);
        }
    }
    return rest;
}

void request_message_append_text(struct buffer *out, const struct request_message *message)
{
    buffer_append_text(out, message->text != NULL ? message->text : "");
    for (size_t i = 0; i < message->part_count; i++) {
        buffer_append_text(out, message->parts[i].text != NULL ? message->parts[i].text : "");
    }
}

void request_append_text(struct buffer *out, const struct request *request)
{
    size_t start = out->length;
    buffer_append_text(out, request->text != NULL ? request->text : "");
    for (size_t i = 0; i < request->message_count; i++) {
        buffer_append_text(out, out->length > start ? "\n" : "");
        request_message_append_text(out, &request->messages[i]);
    }
}
