/* Puts grammars within reach of the Python tests. It reads one request to a line,
 *
 *   {"schema": SCHEMA, "walks": COUNT, "texts": [TEXT, ...]}
 *
 * and answers each with {"error": "..."}, or with the random walks that ended, in base64, and
 * whether each text is accepted: {"walks": [...], "accepted": [...]} */
#include "lib/base/base64.h"
#include "tests/grammar/walker.h"

#include <stdio.h>

enum {
    TOKEN_LIMIT = 2000
};

static void try_grammar(struct grammar *grammar, const cJSON *request, cJSON *reply)
{
    cJSON *walks = cJSON_AddArrayToObject(reply, "walks");
    struct walk walk = {random_stream(1, "walks"), TOKEN_LIMIT};
    for (int64_t left = json_get_integer(request, "walks", 0); left > 0; left--) {
        if (walker_walk(grammar, &walk)) {
            struct buffer encoded = {0};
            base64_encode(&encoded, walk.text.data, walk.text.length);
            cJSON_AddItemToArray(walks, cJSON_CreateString(buffer_text(&encoded)));
            buffer_free(&encoded);
        }
    }
    buffer_free(&walk.text);
    cJSON *accepted = cJSON_AddArrayToObject(reply, "accepted");
    const cJSON *texts = json_get(request, "texts");
    const cJSON *text = NULL;
    cJSON_ArrayForEach (text, texts) {
        cJSON_AddItemToArray(accepted,
                             cJSON_CreateBool(walker_accepts(grammar, text->valuestring)));
    }
}

int main(void)
{
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        struct error error;
        cJSON *request = json_parse(line, (size_t)length, &error);
        struct grammar *grammar =
            request != NULL ? walker_compile(json_get(request, "schema"), &error) : NULL;
        cJSON *reply = cJSON_CreateObject();
        if (grammar != NULL) {
            try_grammar(grammar, request, reply);
        } else {
            cJSON_AddStringToObject(reply, "error", error.message);
        }
        struct buffer out = {0};
        json_write(&out, reply);
        puts(out.data);
        buffer_free(&out);
        grammar_release(grammar);
        cJSON_Delete(reply);
        cJSON_Delete(request);
    }
    free(line);
    return 0;
}
