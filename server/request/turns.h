/* Rewrites a conversation as the `messages` and `tools` that chat templates take, for a dialect
 * that spells it otherwise. The prompt is then the same as that of the equal chat request. */
#ifndef WEIR_REQUEST_TURNS_H
#define WEIR_REQUEST_TURNS_H

#include "server/request/reader.h"

struct turns {
    struct reader *reader;
    cJSON *messages;
    /* The turn that is being built. */
    cJSON *message; /* or NULL */
    struct buffer text;
    struct buffer reasoning;
    bool has_text;
};

/* Calls `read`, and puts the turns that it has added in the body. */
bool turns_read(struct reader *reader, bool (*read)(struct turns *turns));

/* turns_continue stays in the open turn if that has the role. */
void turns_begin(struct turns *turns, const char *role);
void turns_continue(struct turns *turns, const char *role);
bool turns_ends_with(const struct turns *turns, const char *role);

/* Texts in one turn are joined with newlines. */
void turns_add_text(struct turns *turns, const char *text);

/* `content`, which is in the field `key`, is a string or a list of text parts. */
bool turns_add_content(struct turns *turns, const char *key, const cJSON *content);
bool turns_add_part(struct turns *turns, const char *key, const cJSON *part);

/* These go in the assistant's turn. `arguments` is an object, or the text of one. */
void turns_add_reasoning(struct turns *turns, const char *text);
void turns_add_call(struct turns *turns, const char *id, const char *name, const cJSON *arguments);

/* A turn for a tool's result, whose content follows. */
void turns_begin_result(struct turns *turns, const char *id);

/* Rewrites `tools`, which are flat, have the given type or none, and a schema under that key. */
bool turns_read_tools(struct reader *reader, const char *type, const char *schema_key);

#endif
