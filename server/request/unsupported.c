/* Options that OpenAI, vLLM, SGLang, llama.cpp or TensorRT-LLM know and this server cannot honour.
 * To ignore one would give an answer other than the one asked for. */
#include "lib/base/text.h"
#include "server/request/reader.h"

#include <string.h>

static const struct unsupported foreign_options[] = {
    {"allowed_token_ids", NULL},
    {"audio", NULL},
    {"bad_words", "[]"},
    {"beam_width", "1"},
    {"best_of", "1"},
    {"chat_template", NULL},
    {"continue_final_message", "false"},
    {"documents", "[]"},
    {"dry_multiplier", "0"},
    {"function_call", "\"none\""},
    {"functions", "[]"},
    {"grammar", NULL},
    {"guided_choice", NULL},
    {"guided_grammar", NULL},
    {"guided_json", NULL},
    {"guided_regex", NULL},
    {"json_schema", NULL},
    {"length_penalty", "1"},
    {"lora_path", NULL},
    {"mirostat", "0"},
    {"modalities", "[\"text\"]"},
    {"prompt_embeds", NULL},
    {"reasoning_effort", NULL},
    {"regex", NULL},
    {"repeat_penalty", "1"},
    {"return_log_probs", "false"},
    {"return_logprobs", "false"},
    {"skip_special_tokens", "true"},
    {"structured_outputs", NULL},
    {"suffix", NULL},
    {"truncate_prompt_tokens", NULL},
    {"typical_p", "1"},
    {"use_beam_search", "false"},
    {"verbosity", "\"medium\""},
    {"web_search_options", NULL},
    {NULL},
};

static const cJSON *find_option(const cJSON *body, const char *name)
{
    const char *dot = strchr(name, '.');
    if (dot == NULL) {
        return json_get(body, name);
    }
    char *outer = text_copy_bytes(name, (size_t)(dot - name));
    const cJSON *found = json_get(json_get(body, outer), dot + 1);
    free(outer);
    return found;
}

bool refuse_options(struct reader *reader, const struct unsupported *options)
{
    for (const struct unsupported *option = options; option->name != NULL; option++) {
        const cJSON *given = find_option(reader->body, option->name);
        /* TensorRT-LLM's examples give "" for what is not wanted. */
        if (given == NULL || text_equal(cJSON_GetStringValue(given), "")) {
            continue;
        }
        cJSON *harmless = option->harmless != NULL ? cJSON_Parse(option->harmless) : NULL;
        bool asks_nothing = cJSON_Compare(harmless, given, true);
        cJSON_Delete(harmless);
        if (!asks_nothing) {
            reader->problem->code = "unsupported_parameter";
            return refuse_field(reader, option->name,
                                "this server does not support it; leave it out");
        }
    }
    return true;
}

bool refuse_unsupported(struct reader *reader)
{
    return refuse_options(reader, foreign_options);
}

bool refuse_openai_extras(struct reader *reader)
{
    static const struct unsupported options[] = {
        {"prompt_logprobs", NULL},
        {"response_format", "{\"type\":\"text\"}"},
        {"return_token_ids", "false"},
        {NULL},
    };
    return refuse_options(reader, options);
}
