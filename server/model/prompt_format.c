#include "server/model/prompt_format.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

#include <string.h>

#define FILE_SIZE_LIMIT (32 * MIB)

#define GLM_ROLE "'<|' ~ ('observation' if message.role == 'tool' else message.role) ~ '|>\n'"

static const struct prompt_format qwen1 = {
    TEXT_OF_MESSAGE_MACRO
    "{% if messages[0].role != 'system' %}"
    "{{ '<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n' }}"
    "{% endif %}"
    "{% for message in messages %}"
    "{{ '<|im_start|>' ~ message.role ~ '\n' ~ text_of(message) ~ '<|im_end|>\n' }}"
    "{% endfor %}"
    "{{ '<|im_start|>assistant\n' if add_generation_prompt }}",
    .telling_token = "<|im_start|>",
    .stop_tokens = {"<|im_end|>", "<|im_start|>", "<|endoftext|>"},
};

/* It knows no system role, so that text opens the question that follows it. */
static const struct prompt_format chatglm2 = {
    TEXT_OF_MESSAGE_MACRO
    "{% set state = namespace(round=0, system='') %}"
    "[gMASK]<sop>"
    "{% for message in messages %}"
    "{% if message.role == 'system' %}"
    "{% set state.system = state.system ~ text_of(message) %}"
    "{% elif message.role == 'user' %}"
    "{% set state.round = state.round + 1 %}"
    "{{ '[Round ' ~ state.round ~ ']\n\n问：' ~ state.system ~ text_of(message) ~ '\n\n答：' }}"
    "{% set state.system = '' %}"
    "{% elif message.role == 'assistant' %}"
    "{{ text_of(message) ~ '\n\n' }}"
    "{% else %}"
    "{{ raise_exception('ChatGLM2 has no role ' ~ message.role) }}"
    "{% endif %}"
    "{% endfor %}",
    .outranks_files = true,
    .telling_token = "<sop>",
};

/* Its code encodes each text alone, which puts a space before it. The template that later releases
 * ship spells the second token "sop", which no tokenizer can tell from those letters in a word. */
static const struct prompt_format chatglm3 = {
    TEXT_OF_MESSAGE_MACRO "[gMASK]<sop>"
                          "{% for message in messages %}"
                          "{{ " GLM_ROLE " }}{{ ' ' ~ text_of(message) if text_of(message) }}"
                          "{% endfor %}"
                          "{{ '<|assistant|>' if add_generation_prompt }}",
    .outranks_files = true,
    .telling_token = "<sop>",
    .stop_tokens = {"<|user|>", "<|observation|>"},
};

static const struct prompt_format glm4 = {
    TEXT_OF_MESSAGE_MACRO "[gMASK]<sop>"
                          "{% for message in messages %}{{ " GLM_ROLE
                          " ~ text_of(message) }}{% endfor %}"
                          "{{ '<|assistant|>' if add_generation_prompt }}",
    .telling_token = "<sop>",
    .stop_tokens = {"<|endoftext|>", "<|user|>", "<|observation|>"},
};

/* Generations and base models share a model_type, so a word in a file tells them apart. The first
 * row that matches counts. */
static const struct {
    const char *model_type;
    const char *file; /* NULL matches always */
    const char *word;
    const struct prompt_format *format;
} clues[] = {
    {"qwen", "generation_config.json", "\"raw\"", NULL},
    {"qwen", NULL, NULL, &qwen1},
    {"chatglm", "tokenizer_config.json", "ChatGLM4Tokenizer", &glm4},
    {"chatglm", "tokenization_chatglm.py", "<|user|>", &chatglm3},
    {"chatglm", "tokenization_chatglm.py", "[Round ", &chatglm2},
    {"chatglm", "tokenizer_config.json", "<|user|>", &chatglm3},
    {"chatglm", "tokenizer_config.json", "chatglm3", &chatglm3},
    {"chatglm", "tokenizer_config.json", "chatglm2", &chatglm2},
    {"chatglm", "config.json", "chatglm3", &chatglm3},
    {"chatglm", "config.json", "chatglm2", &chatglm2},
};

static bool file_has_word(const char *folder, const char *name, const char *word)
{
    char *path = text_format("%s/%s", folder, name);
    struct buffer text = {0};
    struct error absent;
    bool found = file_read(path, FILE_SIZE_LIMIT, &text, &absent) &&
                 strcasestr(buffer_text(&text), word) != NULL;
    buffer_free(&text);
    free(path);
    return found;
}

const struct prompt_format *prompt_format_find(const char *model_type, const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(clues); i++) {
        if (text_equal(model_type, clues[i].model_type) &&
            (clues[i].file == NULL || file_has_word(folder, clues[i].file, clues[i].word))) {
            return clues[i].format;
        }
    }
    return NULL;
}
