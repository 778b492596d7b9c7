#include "server/model/card_template.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/utf8.h"
#include "server/model/prompt_format.h"

#include <assert.h>
#include <string.h>

#define FILE_SIZE_LIMIT MIB

static const char SYNTHETIC_TEMPLATE[] = TEXT_OF_MESSAGE_MACRO
    "{% if tools %}"
    "{{ '<|im_start|>system\n<tools>\n' }}"
    "{% for tool in tools %}{{ tool | tojson ~ '\n' }}{% endfor %}"
    "{{ '</tools><|im_end|>\n' }}"
    "{% endif %}"
    "{% for message in messages %}"
    "{{ '<|im_start|>' ~ message.role ~ '\n' }}{{ text_of(message) }}"
    "{% for call in message.tool_calls or [] %}"
    "{{ '<tool_call>\n' ~ (call.function or call) | tojson ~ '\n</tool_call>' }}"
    "{% endfor %}"
    "{{ '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}"
    "{{ '<|im_start|>assistant\n' }}{{ '<think>\n' if enable_thinking }}"
    "{% endif %}";

static enum tool_format find_tool_format(const char *source)
{
    /* Qwen3-Coder and GLM put XML, not JSON, between the same tags. */
    if (strstr(source, "<tool_call>") != NULL) {
        bool is_xml = strstr(source, "<function=") != NULL || strstr(source, "<arg_key>") != NULL;
        return is_xml ? TOOL_FORMAT_NONE : TOOL_FORMAT_QWEN;
    }
    bool is_llama3 = strstr(source, "ipython") != NULL && strstr(source, "\"parameters\"") != NULL;
    return is_llama3 ? TOOL_FORMAT_LLAMA3 : TOOL_FORMAT_NONE;
}

static bool use_template(struct model_card *card, const char *source, struct error *error)
{
    template_destroy(card->chat_template);
    card->chat_template = template_compile(source, error);
    card->tool_format = find_tool_format(source);
    card->reasons = strstr(source, "think>") != NULL;
    return card->chat_template != NULL;
}

void card_use_own_template(struct model_card *card, const char *source)
{
    struct error error;
    bool compiled = use_template(card, source, &error);
    assert(compiled);
}

void card_use_synthetic_template(struct model_card *card)
{
    card_use_own_template(card, SYNTHETIC_TEMPLATE);
}

static const char *find_in_entry(const cJSON *entry, const char *name)
{
    if (cJSON_IsString(entry)) {
        return text_equal(name, "default") ? entry->valuestring : NULL;
    }
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, entry) {
        if (text_equal(json_get_text(item, "name"), name)) {
            return json_get_text(item, "template");
        }
    }
    return NULL;
}

/* Reads the template called `name`, if there is one, and makes it the card's. */
static bool read_named(struct model_card *card, const char *folder, const char *entry_file,
                       const cJSON *entry, const char *name, struct buffer *source,
                       struct error *error)
{
    char *path = text_equal(name, "default")
                     ? text_format("%s/chat_template.jinja", folder)
                     : text_format("%s/additional_chat_templates/%s.jinja", folder, name);
    bool read = true;
    if (file_exists(path)) {
        read = file_read(path, FILE_SIZE_LIMIT, source, error);
        buffer_consume(source, utf8_bom_length(buffer_text(source), source->length));
    } else if (find_in_entry(entry, name) != NULL) {
        buffer_append_text(source, find_in_entry(entry, name));
        free(path);
        path = text_format("%s/%s: chat_template", folder, entry_file);
    }
    read = read && (source->length == 0 || use_template(card, source->data, error) ||
                    error_wrap(error, "%s", path));
    free(path);
    return read;
}

/* Appends a whole template as the body of a block, so that it renders as it would alone: the first
 * newline goes with the tag before it, and a last one is dropped. */
static void append_body(struct buffer *out, const struct buffer *source)
{
    const char *text = buffer_text(source);
    size_t last_newline = text_ends_with(text, "\r\n") ? 2 : text_ends_with(text, "\n");
    buffer_append_char(out, '\n');
    buffer_append(out, text, source->length - last_newline);
}

bool card_read_template(struct model_card *card, const char *folder, const char *entry_file,
                        const cJSON *entry, struct error *error)
{
    struct buffer usual = {0};
    struct buffer for_tools = {0};
    bool read = read_named(card, folder, entry_file, entry, "default", &usual, error) &&
                read_named(card, folder, entry_file, entry, "tool_use", &for_tools, error);
    /* transformers takes the second for a conversation with tools. */
    if (read && usual.length > 0 && for_tools.length > 0) {
        struct buffer both = {0};
        buffer_append_text(&both, "{% if tools is none %}");
        append_body(&both, &usual);
        buffer_append_text(&both, "{%+ else %}");
        append_body(&both, &for_tools);
        buffer_append_text(&both, "{%+ endif %}");
        read = use_template(card, both.data, error);
        buffer_free(&both);
    }
    buffer_free(&usual);
    buffer_free(&for_tools);
    return read;
}
