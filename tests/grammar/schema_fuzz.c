/* A schema is compiled or refused. Then no walk meets a dead end, masks agree with single steps,
 * and what ends is JSON. An input that is not JSON is taken as a pattern. */
#include "tests/grammar/walker.h"

#include <assert.h>

/* With its cache of 4 MiB. */
#define LARGE_GRAMMAR (4 * MIB + 64 * KIB)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    cJSON *schema = json_parse((const char *)data, size, &error);
    if (schema == NULL) {
        schema = cJSON_CreateObject();
        json_set(schema, "type", cJSON_CreateString("string"));
        json_set(schema, "pattern", json_create_bytes((const char *)data, size));
    }
    struct grammar *grammar = walker_compile(schema, &error);
    cJSON_Delete(schema);
    struct walk walk = {random_stream(size, "walk"), 40, size % 16 == 0};
    walk.may_give_up = grammar != NULL && grammar_size(grammar) > LARGE_GRAMMAR;
    if (grammar != NULL && walker_walk(grammar, &walk)) {
        cJSON *value = json_parse(walk.text.data, walk.text.length, &error);
        assert(value != NULL);
        cJSON_Delete(value);
    }
    buffer_free(&walk.text);
    grammar_release(grammar);
    return 0;
}
